// What became of the log's lines and sessions.

import { el } from "./dom.js";
import { bars, facts, heading, part } from "./figures.js";
import { ago, count, counted, percent, sum, words } from "./format.js";

const SESSION_RULES = {
  kept: "Kept",
  read_robots_txt: "Robots: read robots.txt",
  too_fast: "Robots: too fast for a person",
  too_many_views: "Robots: too many views",
  too_long: "Robots: went on too long",
};

export function inputPanel(model, ingest) {
  if (!model && !ingest) return [];
  return [
    heading("Input", "What was read, and what was left out."),
    ingest && lineHealth(ingest),
    model?.window.sessions > 0 &&
      part("Sessions", "in this model’s window", sessionOutcomes(model.window)),
  ];
}

function lineHealth(ingest) {
  const { outcomes, descriptions, newest_view: newest } = ingest;
  const outcomeName = (name) =>
    el(
      "span.name",
      el("span", words(name)),
      el("small", { title: descriptions[name] }, descriptions[name]),
    );
  return [
    warnings(ingest).map((sentence) => el("p.notice", sentence)),
    facts([
      ["Lines read", count(ingest.lines)],
      ["Newest view", newest ? ago(newest) : "–"],
      ["Waiting", count(ingest.lag), ingest.catching_up && "catching up"],
      ["Partitions read", count(ingest.partitions)],
    ]),
    part("Lines", "by outcome", tally(outcomes, outcomeName, "No line has arrived yet.")),
  ];
}

function warnings({ advice, partitions, lines, lost_records: lost }) {
  return [
    lines > 0 &&
      !partitions &&
      "Nothing has read the log for a minute. Is an ingest process running?",
    lost > 0 && `Kafka deleted ${counted(lost, "record")} before ingest got to them.`,
    ...advice,
  ].filter(Boolean);
}

const sessionOutcomes = ({ sessions, dropped_sessions: dropped }) =>
  tally({ kept: sessions, ...dropped }, (rule) => SESSION_RULES[rule] ?? words(rule));

function tally(counts, nameOf, whenEmpty) {
  const total = sum(Object.values(counts));
  const rows = Object.entries(counts)
    .filter(([, number]) => number)
    .sort(([, a], [, b]) => b - a)
    .map(([key, number]) => ({
      name: nameOf(key),
      size: number / total,
      values: [count(number), percent(number / total)],
    }));
  return el("div.tally", bars(rows, whenEmpty));
}
