// The figures at the top of the page, and what stands there while there are no profiles.

import { el } from "./dom.js";
import { facts } from "./figures.js";
import { count, counted, decimal, duration, moment, percent } from "./format.js";
import { verdictOf } from "./validity.js";

export function overview(model) {
  if (!model) {
    return welcome(
      "Waiting for the first model",
      "Profiles appear here once the service has read some page views and clustered them.",
    );
  }
  if (!model.profiles.length) {
    const title = model.window.sessions ? "No profiles yet" : "No sessions yet";
    return welcome(title, model.notes.join(" "));
  }
  return [headlines(model), model.notes.map((note) => el("p.notice.calm", note))];
}

function headlines({ window: { start, end, ...size }, profiles, validity, ...model }) {
  const verdict = verdictOf(validity);
  const span = duration((new Date(end) - new Date(start)) / 1000);
  const alike =
    model.hierarchy === "learned" ? "pages grouped by co-visits" : "pages grouped by path";
  const perSession = decimal(size.page_views / size.sessions, 1);
  return el(
    "div.headlines",
    facts([
      ["Sessions", count(size.sessions), `${span} to ${moment(end)}`],
      [
        "Page views",
        count(size.page_views),
        `${perSession} a session, ${counted(size.pages, "page")}`,
      ],
      ["Profiles", count(profiles.length), alike],
      ["In a profile", percent(1 - model.unassigned_share), "of sessions"],
      ["Verdict", el(`span.${verdict.tone}`, verdict.word), verdict.gist],
    ]),
  );
}

function welcome(title, text) {
  return el(
    "section.panel.welcome",
    el("h2", title),
    el("p", text),
    el(
      "p",
      el("code", "visitprofiles check"),
      " shows which lines of a log count, and why others don’t.",
    ),
  );
}
