// Births, deaths, splits and merges.

import { el } from "./dom.js";
import { hint, profileName } from "./figures.js";
import { ago, counted } from "./format.js";

const SHOWN_CHANGES = 30;

export const CHANGE_WORDS = {
  born: "Born",
  returned: "Returned",
  died: "Died",
  split: "Split",
  merged: "Merged",
};

export function changeList({ snapshots, labels }) {
  const [first, ...later] = snapshots;
  const entry = (key, title, time, body) =>
    el("li", { "data-key": key }, el("b", title), el("time", { datetime: time }, ago(time)), body);
  const entries = later.flatMap(({ version, created_at: time, changes }) =>
    changes.map(({ kind, profiles }, at) =>
      entry(
        `${version}.${at}`,
        CHANGE_WORDS[kind],
        time,
        profiles.map((id) => profileName(id, labels[id])),
      ),
    ),
  );
  if (first) {
    const size = hint(counted(Object.keys(first.shares).length, "profile"));
    entries.unshift(entry("first", "History begins", first.created_at, size));
  }
  return [
    el("h3", "Changes"),
    el(
      "ol.changes",
      { tabindex: 0, "aria-label": "Changes" },
      entries.slice(-SHOWN_CHANGES).reverse(),
    ),
  ];
}
