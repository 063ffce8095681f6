// Starts the live page, and keeps it up to date.

import { call, hasToken, keepToken } from "./api.js";
import { byId, el, render } from "./dom.js";
import { ago } from "./format.js";
import { startLookups } from "./lookup.js";
import { showIngest, showModel } from "./view.js";

const REFRESH_MS = 3000;

let timer;
let latest;

/** 503 means that there is nothing to give just now: no model yet, or the store is away. */
function nullIfUnavailable(error) {
  if (error.status === 503) return null;
  throw error;
}

async function load() {
  const model = await call("v1/profiles").catch(nullIfUnavailable);
  if (latest === undefined || (model && model.version !== latest?.version)) {
    showModel(model, model ? await call("v1/history") : undefined);
    latest = model;
  }
  const ingest = await call("v1/ingest").catch(nullIfUnavailable);
  showIngest(ingest);
  if (!ingest)
    showStatus("unsure", "Degraded", "The store does not answer, so no new model can arrive.");
  else showStatus("good", latest ? `Live · model of ${ago(latest.created_at)}` : "Live");
}

async function refresh() {
  try {
    if (!document.hidden) await load();
  } catch (error) {
    if (error.status === 401) return askForToken();
    const cause = error.status ? error.message : "The service does not answer.";
    showStatus(
      "bad",
      "Offline",
      `${cause} Trying again.${latest ? " This is the last model seen." : ""}`,
    );
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

function showStatus(tone, text, trouble) {
  render(byId("status"), el(`i.${tone}`), text);
  render(byId("trouble"), trouble && el("p.notice", trouble));
}

function askForToken() {
  showStatus("unsure", "Locked");
  byId("sign-in").hidden = false;
  render(byId("sign-in-error"), hasToken() && "The service refused that token.");
  byId("sign-in").elements.token.focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(event.target.elements.token.value.trim());
  event.target.reset();
  event.target.hidden = true;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
startLookups();
refresh();
