// A card for each profile. They are radio buttons, so arrow keys move between them.

import { el } from "./dom.js";
import { sparkline, tinted, wrapped } from "./figures.js";
import { counted, percent } from "./format.js";
import { shownSlices } from "./series.js";

export const cards = (profiles, chosen) => profiles.map((profile) => card(profile, chosen));

function card(profile, chosen) {
  const { id, label, share, sessions, activity } = profile;
  return el(
    "label.card",
    { "data-key": id, style: tinted(id) },
    el("input", { type: "radio", name: "profile", value: id, checked: id === chosen.id }),
    el("span.title", wrapped(label)),
    el("strong", percent(share)),
    el("span.size", counted(sessions, "session"), surge(profile)),
    sparkline(shownSlices(activity)),
  );
}

/** Point out a profile whose share of the last half hour is far above its usual one. */
function surge({ share, recent_share: recent, activity }) {
  const enough = recent > 0.05 && activity.at(-1) >= 10; // On a quiet site, one visit is 100%.
  return enough && recent > 3 * share && el("span.surge", `↑ ${percent(recent)} now`);
}
