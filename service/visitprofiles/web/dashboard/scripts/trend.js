// The chart of profiles over time.

import { byId, el, render } from "./dom.js";
import { notice, profileName } from "./figures.js";
import {
  activityTraces,
  changeTrace,
  dailyGoalTraces,
  dailyShareTraces,
  historyTraces,
  wallClock,
} from "./series.js";
import { cssValue } from "./theme.js";

const windowTraces = (asShares) => (model, history) => [
  ...activityTraces(model, asShares),
  changeTrace(history, "window_end", model.window.start),
];

/** Left to itself, plotly would shift the bars whenever a mark appears. */
const windowAxis = ({ window: { start, end } }) =>
  start === end ? {} : { range: [start, end].map(wallClock) };

const TREND_VIEWS = {
  views: {
    caption: "Page views by the sessions of each profile.",
    traces: windowTraces(false),
    xAxis: windowAxis,
  },
  shares: {
    caption: "Each profile’s share of those page views.",
    traces: windowTraces(true),
    xAxis: windowAxis,
  },
  models: {
    caption: "Shares of the last half hour’s sessions, as each model saw them.",
    traces: (_, history) => [...historyTraces(history), changeTrace(history, "created_at")],
  },
  days: {
    caption: "Shares of each day’s sessions (UTC), for up to 90 days.",
    traces: (_, history) => dailyShareTraces(history),
    xAxis: dayAxis,
    hasData: ({ days }) => days.length > 0,
  },
  goals: {
    caption: "Each day’s goal rates (UTC), with 95% intervals.",
    traces: (_, history) => dailyGoalTraces(history),
    xAxis: dayAxis,
    hasData: ({ days }) => days.some(({ goals }) => Object.keys(goals).length),
  },
};

let libraryLoading = null;
let latestDrawing = 0;

const nextPaint = () =>
  new Promise((resolve) =>
    document.hidden ? resolve() : requestAnimationFrame(() => setTimeout(resolve)),
  );

/** The library takes longer to start than all else, which is shown first. A report holds its text. */
function loadChartLibrary() {
  const held = byId("chart-library");
  if (held) {
    libraryLoading ??= nextPaint().then(() => document.head.append(el("script", held.text)));
  }
  libraryLoading ??= new Promise((resolve, reject) => {
    const script = el("script", { src: "static/plotly.js" });
    script.addEventListener("load", resolve);
    script.addEventListener("error", () => {
      libraryLoading = null; // The next model tries again.
      script.remove();
      reject(new Error("The chart library did not load."));
    });
    document.head.append(script);
  });
  return libraryLoading;
}

/** The view that the reader chose, of those that have data. */
function trendView(history) {
  const choices = [...byId("trend-views").querySelectorAll("input")];
  for (const choice of choices) {
    choice.parentElement.hidden = TREND_VIEWS[choice.value].hasData?.(history) === false;
  }
  const chosen = choices.find((it) => it.checked && !it.parentElement.hidden) ?? choices[0];
  chosen.checked = true;
  return chosen.value;
}

/** Input without times has no chart. */
export async function drawTrend(model, history, onPick) {
  byId("trend").hidden = !model?.profiles[0]?.view_activity.length;
  if (byId("trend").hidden) return;
  const [view, drawing] = [trendView(history), ++latestDrawing];
  const traces = TREND_VIEWS[view].traces(model, history);
  const entry = ({ meta: id, name }) => name && el("li", profileName(id, name));
  render(byId("trend-caption"), TREND_VIEWS[view].caption);
  render(byId("trend-legend"), traces.map(entry));
  try {
    if (!window.Plotly) await loadChartLibrary();
    if (drawing !== latestDrawing) return;
    const options = { displayModeBar: false, responsive: true };
    const layout = trendLayout(view, TREND_VIEWS[view].xAxis?.(model, traces[0]?.x ?? []));
    const chart = await Plotly.react(byId("trend-chart"), traces, layout, options);
    chart.removeAllListeners("plotly_click");
    chart.on("plotly_click", ({ points }) => onPick(points[0].data.meta));
    render(byId("trend-trouble"));
  } catch {
    render(
      byId("trend-trouble"),
      notice("The chart could not be loaded. Reload the page to try again."),
    );
  }
}

// plotly draws at the screen's width. With a view box, print styles can scale that to the paper.
addEventListener("beforeprint", () => {
  for (const svg of byId("trend-chart").querySelectorAll("svg.main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});
addEventListener("afterprint", () => {
  for (const svg of byId("trend-chart").querySelectorAll("svg.main-svg"))
    svg.removeAttribute("viewBox");
});

/** plotly would label a few days by their hours, and stretch one day over the whole chart. */
function dayAxis(_, dates) {
  if (dates.length > 14) return {};
  const [last, day] = [Date.parse(dates.at(-1)), 86400000];
  const range = [last - 13.5 * day, last + 0.5 * day].map((time) => new Date(time).toISOString());
  return { range, tickformat: "%e %b" };
}

function trendLayout(view, xAxis) {
  const font = { family: cssValue("font-family"), size: 12, color: cssValue("--muted") };
  const axis = {
    fixedrange: true,
    automargin: true,
    zeroline: false,
    gridcolor: cssValue("--line"),
  };
  return {
    font,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 0, r: 14, t: 4, b: 0, pad: 6 },
    barmode: "stack",
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: {
      bgcolor: cssValue("--text"),
      bordercolor: cssValue("--text"),
      font: { ...font, color: cssValue("--panel") },
    },
    xaxis: {
      ...axis,
      type: "date",
      showgrid: false,
      tickangle: 0,
      ...xAxis,
    },
    yaxis: {
      ...axis,
      domain: [0, 0.93],
      rangemode: "tozero",
      nticks: 5,
      tickformat: view === "views" ? "," : ".1~%",
    },
    yaxis2: { domain: [0.94, 1], visible: false, fixedrange: true },
  };
}
