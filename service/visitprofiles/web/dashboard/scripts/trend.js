// The chart of profiles over time.

import { byId, el, render } from "./dom.js";
import { profileName } from "./figures.js";
import { activityTraces, changeTrace, historyTraces } from "./series.js";
import { cssValue } from "./theme.js";

const LEGEND_ENTRIES = 12;
const TREND_CAPTIONS = {
  sessions: "Sessions in each profile, by when they began.",
  shares: "Each profile’s share of the sessions in a profile, by when they began.",
  models: "Each profile’s share of the last half hour, as each model saw it. ▲ born, ▼ died.",
};

// The library is large, so the live page shows everything else while it loads.
const chartLibrary = new Promise((resolve) => {
  if (window.Plotly) resolve();
  else byId("chart-library").addEventListener("load", resolve);
});

export async function drawTrend(model, history, onPick) {
  const view = byId("trend-views").querySelector(":checked").value;
  render(byId("trend-caption"), TREND_CAPTIONS[view]);
  render(byId("trend-legend"), legend(model.profiles));
  await chartLibrary;
  const traces =
    view === "models"
      ? [...historyTraces(history), changeTrace(history, "created_at")]
      : [
          ...activityTraces(model, view === "shares"),
          changeTrace(history, "window_end", model.window.start),
        ];
  const options = { displayModeBar: false, responsive: true };
  const chart = await Plotly.react(byId("trend-chart"), traces, trendLayout(view), options);
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", ({ points }) => onPick(points[0].data.meta));
}

function legend(profiles) {
  const more = profiles.length - LEGEND_ENTRIES;
  return [
    profiles.slice(0, LEGEND_ENTRIES).map(({ id, label }) => el("li", profileName(id, label))),
    more > 0 && el("li", `and ${more} more`),
  ];
}

function trendLayout(view) {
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
    margin: { l: 0, r: 8, t: 4, b: 0, pad: 6 },
    barmode: "stack",
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: {
      bgcolor: cssValue("--text"),
      bordercolor: cssValue("--text"),
      font: { ...font, color: cssValue("--panel") },
    },
    xaxis: { ...axis, type: "date", showgrid: false, tickangle: 0 },
    yaxis: {
      ...axis,
      domain: [0, 0.93],
      rangemode: "tozero",
      nticks: 5,
      tickformat: view === "sessions" ? "," : ".0%",
    },
    yaxis2: { domain: [0.94, 1], visible: false, fixedrange: true },
  };
}
