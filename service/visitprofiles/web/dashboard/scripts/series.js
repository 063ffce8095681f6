// What the chart over time draws, as plotly traces.

import { CHANGE_WORDS } from "./changes.js";
import { readable, sum } from "./format.js";
import { colourOf, cssValue } from "./theme.js";

/** plotly reads tags and entities in its text. The policy refuses those tags that set a style. */
const plain = (text) =>
  readable(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** plotly has no time zones: it is given the reader's wall clock. */
function wallClock(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
}

function profileTrace(id, label, x, y, valueFormat) {
  return {
    uid: `profile${id}`,
    meta: id,
    x,
    y,
    customdata: x.map(() => plain(label ?? `Profile ${id}`)),
    hovertemplate: `%{customdata}<br>${valueFormat} · %{x|%e %b %H:%M}<extra></extra>`,
  };
}

/** A live window's first slice is left out: sessions already under way all seem to begin there. */
export const shownSlices = (values) => values.slice(document.body.matches(".live") ? 1 : 0);

/** Stacked bars of the sessions that began in each slice of the window. */
export function activityTraces({ window: { start, end }, profiles }, asShares) {
  const slices = profiles[0].activity;
  const width = Math.max(new Date(end) - new Date(start), 1000) / slices.length;
  const x = shownSlices(slices.map((_, at) => wallClock(Date.parse(start) + (at + 0.5) * width)));
  const totals = slices.map((_, at) => sum(profiles.map((profile) => profile.activity[at])));
  const heights = (activity) =>
    shownSlices(activity.map((n, at) => (asShares ? n / (totals[at] || 1) : n)));
  return profiles.map(({ id, label, activity }) => ({
    ...profileTrace(id, label, x, heights(activity), asShares ? "%{y:.1%}" : "%{y:,} sessions"),
    type: "bar",
    width: width * 0.86,
    marker: { color: colourOf(id), line: { width: 0 } },
  }));
}

/** A line for each profile: its share of the last half hour, as each model saw it. */
export function historyTraces({ snapshots, labels }) {
  const x = snapshots.map((snapshot) => wallClock(snapshot.created_at));
  const ids = new Set(snapshots.flatMap((snapshot) => Object.keys(snapshot.shares).map(Number)));
  return [...ids].map((id) => ({
    ...profileTrace(
      id,
      labels[id],
      x,
      snapshots.map((at) => at.recent_shares[id] ?? null),
      "%{y:.1%}",
    ),
    type: "scatter",
    mode: "lines+markers",
    line: { color: colourOf(id), width: 2 },
    marker: { size: snapshots.length > 30 ? 2 : 5 },
  }));
}

const CHANGE_SYMBOLS = {
  born: "triangle-up",
  returned: "triangle-up",
  died: "triangle-down",
  split: "diamond",
  merged: "square",
};

/** Marks above the chart. `clock` names the snapshot's time that the axis shows. */
export function changeTrace({ snapshots, labels }, clock, since = null) {
  const marks = snapshots
    .slice(1)
    .filter((snapshot) => snapshot[clock] && new Date(snapshot[clock]) >= new Date(since))
    .flatMap((snapshot) =>
      snapshot.changes.map((change) => ({ time: snapshot[clock], ...change })),
    );
  const describe = ({ kind, profiles }) =>
    `${CHANGE_WORDS[kind]}<br>${profiles.map((id) => plain(labels[id] ?? `Profile ${id}`)).join("<br>")}`;
  return {
    uid: "changes",
    type: "scatter",
    mode: "markers",
    yaxis: "y2",
    cliponaxis: false,
    x: marks.map(({ time }) => wallClock(time)),
    y: marks.map(() => 0),
    customdata: marks.map(describe),
    hovertemplate: "%{customdata}<extra></extra>",
    marker: {
      size: 12,
      symbol: marks.map(({ kind }) => CHANGE_SYMBOLS[kind]),
      color: marks.map(({ kind, profiles }) => colourOf(profiles.at(kind === "split" ? -1 : 0))),
      line: { width: 1, color: cssValue("--panel") },
    },
  };
}
