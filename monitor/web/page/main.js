// The frame: which source and view are shown, and whether the server is there.

import { Refusal, Silence, follow, get, oneAtATime } from "./api.js";
import { byId, el, show, tag } from "./dom.js";
import { showHosts, startHosts } from "./hosts.js";
import { showLatency } from "./latency.js";
import { showOverview, startOverview } from "./overview.js";
import { link, move, place, readPlace } from "./place.js";
import { repaint, showTimeline, startTimeline } from "./timeline.js";
import { capital, clock, setZone, zone } from "./words.js";

const VIEWS = ["overview", "timeline", "latency", "hosts"];
const MENU_SOURCES_MAX = 50;
const LIVE_REST_MS = 700;

/** @type {Error | null} Of the latest question, and of the stream of events. */
let askingFault = null;
/** @type {Error | null} */
let streamFault = null;
let answeredAt = 0n;
/** @type {[string, string]} */
let mode = ["Connecting", ""];

/** @returns {[string, string]} A badge, or nothing if the mode stands, and a sentence. */
function trouble() {
  const age = answeredAt ? ` What you see is from ${clock(answeredAt, 0)}.` : "";
  const refusal = [askingFault, streamFault].find((fault) => fault instanceof Refusal);
  if (refusal instanceof Refusal && refusal.status === 401) return ["No access", `Refused: ${refusal.message}.${age}`];
  if (askingFault instanceof Refusal) return ["Error", `The server could not answer: ${askingFault.message}.${age}`];
  if (askingFault || streamFault instanceof Silence)
    return ["Disconnected", `gapwatch does not answer.${age} Trying again every few seconds.`];
  return ["", streamFault ? `This page is updated only every few seconds: ${streamFault.message}.` : ""];
}

function showLink() {
  const [badge, sentence] = trouble();
  const [text, tone] = badge ? [badge, "bad"] : mode;
  show("link", el(`span.badge.${tone}`, text));
  show("trouble", sentence);
  document.body.classList.toggle("stale", Boolean(badge));
}

/** @param {unknown} error */
function onError(error) {
  if (error instanceof Refusal && error.status === 400) {
    const wayOut = tag("a", { href: "#" }, "Start over");
    show("waiting", el("h1", "This address is damaged"), el("p", `${error.message}. `, wayOut));
    reveal("waiting");
  } else if (error instanceof Refusal || error instanceof Silence) {
    askingFault = error;
  } else {
    console.error(error);
  }
  showLink();
}

/** @param {string} id */
function reveal(id) {
  for (const view of [...VIEWS, "waiting"]) byId(view).hidden = view !== id;
}

/** @param {string} heading @param {string} text */
function showWaiting(heading, text) {
  show("waiting", el("h1", heading), el("p", text));
  reveal("waiting");
}

/** @param {import("./types").Sources} all */
function showFrame(all) {
  const views = VIEWS.filter((view) => view !== "hosts" || all.total > 1 || place.view === view);
  const troubles = all.alerting + all.general_alerts.length;
  const alerting = troubles > 0 && el("span.badge.bad", String(troubles));
  show(
    "tabs",
    views.map((view) => {
      const isCurrent = view === place.view;
      const name = capital(view);
      return tag("a", { href: link({ view }), "aria-current": String(isCurrent) }, name, view === "hosts" && alerting);
    })
  );
  const menu = /** @type {HTMLSelectElement} */ (byId("source"));
  const names = [...new Set([place.source, ...all.sources.map((each) => each.source)])].filter(Boolean).sort();
  show(
    "source",
    names.map((name) => tag("option", { value: name }, name))
  );
  menu.value = menu.title = place.source;
  show("zone", zone());
  menu.hidden = !names.length || place.view === "hosts";
  document.title = [troubles && "⚠", place.view !== "hosts" && place.source, "gapwatch"].filter(Boolean).join(" ");
}

let isSourceChosen = false;
let shownSource = "";

/**
 * Until the reader chooses a source, the worst is shown. One that is in trouble gives way only to one that is losing
 * events when it is not.
 * @param {import("./types").Source[]} sources Worst first.
 */
function chooseSource(sources) {
  const shown = sources.find((each) => each.source === place.source);
  const stays = shown && (shown.losing || (shown.alerts_firing && !sources.some((each) => each.losing)));
  const worst = shown && shown.alerts_firing ? sources.find((each) => each.losing) : sources[0];
  if (!stays && worst) place.source = worst.source;
}

/**
 * @param {import("./types").Sources} all @param {import("./types").Source | undefined} source
 * @returns {[string, string]}
 */
function modeOf(all, source) {
  if (!source || place.view === "hosts")
    return all.live || all.sources.some((each) => each.watched) ? ["Live", "good"] : ["Recorded", ""];
  if (source.watched) return ["Live", "good"];
  if (source.state === "live") return [source.watched === null ? "Unknown" : "Not watched", "warn"];
  return [all.live ? "Session ended" : "Recorded", ""];
}

async function load() {
  const all = await get("sources", { limit: MENU_SOURCES_MAX });
  if (!VIEWS.includes(place.view)) place.view = VIEWS[0];
  if (!place.source || !isSourceChosen) chooseSource(all.sources);
  isSourceChosen = isSourceChosen || place.view === "timeline" || place.view === "latency";
  const source =
    all.sources.find((each) => each.source === place.source) ||
    (all.total ? (await get("sources", { source: place.source })).sources[0] : undefined);
  const isLive = Boolean(source && source.watched);
  mode = modeOf(all, source);
  setZone(source && place.view !== "hosts" ? source.utc_offset_s : all.utc_offset_s);
  showFrame(all);
  showLink();

  if (!all.total) {
    const { alerts } = await get("alerts", { limit: 1 });
    const why = alerts.length && alerts[0].status === "firing" ? alerts[0].message : "";
    if (all.live) showWaiting("Waiting for a session", why || "It will appear here as soon as its first events come.");
    else showWaiting("This store is empty", "Fill it with --store, from gapwatch watch or gapwatch analyze.");
  } else if (place.view === "hosts") {
    reveal("hosts");
    await showHosts();
  } else if (!source) {
    showWaiting("No such source", `The store has nothing from ${place.source}. Choose another at the top.`);
  } else {
    shownSource = source.source;
    reveal(place.view);
    const showView = place.view === "timeline" ? showTimeline : place.view === "latency" ? showLatency : showOverview;
    await showView({ source, isLive, now: all.now_ns });
  }
  answeredAt = BigInt(Date.now()) * 1000000n;
  askingFault = null;
  showLink();
}

const refresh = oneAtATime(load, onError);
const refreshCalmly = oneAtATime(refresh, onError, LIVE_REST_MS);

function navigate() {
  readPlace();
  isSourceChosen = place.source !== "";
  // One source's figures must never stand under another's name.
  if (place.source && place.source !== shownSource && place.view !== "hosts") showWaiting("Loading…", place.source);
  refresh();
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
  repaint();
}

function startTheme() {
  const wantsDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => setTheme(localStorage.getItem("theme") || (wantsDark.matches ? "dark" : "light"));
  wantsDark.addEventListener("change", apply);
  byId("theme").addEventListener("click", () => {
    const isDark = document.documentElement.dataset.theme !== "dark";
    if (isDark === wantsDark.matches) localStorage.removeItem("theme");
    else localStorage.setItem("theme", isDark ? "dark" : "light");
    apply();
  });
  apply();
}

function startHelp() {
  const manual = /** @type {HTMLDialogElement} */ (byId("manual"));
  byId("help").addEventListener("click", () => manual.showModal());
  byId("manual-close").addEventListener("click", () => manual.close());
  document.addEventListener("keydown", (event) => {
    if (event.key === "?" && !manual.open && !(event.target instanceof HTMLInputElement)) manual.showModal();
  });
}

startTheme();
startHelp();
startOverview();
startHosts((changes) => {
  move(changes);
  refresh();
});
startTimeline(onError);
byId("source").addEventListener("change", (event) => {
  location.hash = link({ view: place.view, source: /** @type {HTMLSelectElement} */ (event.target).value });
});
window.addEventListener("hashchange", navigate);
navigate();
follow(refreshCalmly, (fault) => {
  streamFault = fault;
  showLink();
});
