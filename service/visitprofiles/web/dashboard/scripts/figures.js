// The small figures that every part of the page is made of.

import { el } from "./dom.js";
import { readable } from "./format.js";
import { colourOf } from "./theme.js";

export const tinted = (id) => ({ "--tint": colourOf(id) });

export const hint = (text) => el("p.hint", text);

export const heading = (title, caption, ...beside) =>
  el("header", el("div", el("h2", title), el("p", caption)), beside);

export const part = (title, caption, ...body) =>
  el("section.part", el("h3", title, caption && el("small", caption)), body);

/** A URL or label. It is isolated, so that right-to-left text in it can't reorder its neighbours. */
export const named = (text) => el("bdi.name", { title: readable(text) }, readable(text));

/** The same, for where it may take several lines. They break before a step of the path. */
export const wrapped = (text) =>
  el(
    "bdi.name.wrapped",
    { title: readable(text) },
    text.split(/(?=\/[^*])/).map((step) => [readable(step), el("wbr")]),
  );

export const profileName = (id, label) =>
  el("span.profile-name", { style: tinted(id) }, named(label ?? `Profile ${id}`));

/** Rows of `{name, size, values, depth}`, each over a bar whose `size` runs from 0 to 1. */
export function bars(rows, whenEmpty) {
  if (!rows.length) return hint(whenEmpty);
  const bar = ({ name, size, values, depth = 0 }) =>
    el(
      "li",
      { style: { "--size": size, "--depth": depth } },
      el("span.bar", name),
      values.map((value) => el("span.value", value)),
    );
  return el("ol.bars", rows.map(bar));
}

/** Pairs of a term and its value, with an optional line that explains it. */
export function facts(entries) {
  const fact = ([term, value, note]) =>
    el("div", el("dt", term), el("dd", value), note && el("dd.note", note));
  return el("dl.facts", entries.map(fact));
}

export function sparkline(values) {
  const highest = Math.max(1, ...values);
  const points = values.map((value, at) => `${at} ${(1 - value / highest).toFixed(3)}`).join("L");
  const last = values.length - 1;
  return el(
    "svg.sparkline",
    { viewBox: `0 -0.05 ${last} 1.05`, preserveAspectRatio: "none", "aria-hidden": true },
    el("path.area", { d: `M0 1L${points}L${last} 1Z` }),
    el("path.line", { d: `M${points}` }),
  );
}

/** A table that scrolls sideways, by keyboard too, where the screen is narrow. */
export const scrollingTable = (label, table) =>
  el("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, table);

/**
 * A heat map as a table, so that it can be read aloud and copied. A row is `{name, cells}`, and a
 * cell `{text, heat}` with heat from -1 to 1.
 */
export function heatMap(label, columns, rows) {
  const cell = ({ text, heat }) =>
    el(heat < 0 ? "td.cold" : "td", { style: { "--heat": Math.abs(heat).toFixed(2) } }, text);
  const row = ({ name, cells }) => el("tr", el("th", { scope: "row" }, name), cells.map(cell));
  const header = columns.map((name) => el("th", { scope: "col" }, named(name)));
  return scrollingTable(
    label,
    el(
      "table.heat-map",
      {
        style: {
          "--columns": columns.length,
          "--longest": Math.max(...columns.map((name) => readable(name).length)),
        },
      },
      el("thead", el("tr", el("td"), header)),
      el("tbody", rows.map(row)),
    ),
  );
}
