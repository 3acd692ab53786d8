// The frame: which source and view are shown, and whether the server is there.

import { Refusal, follow, get, oneAtATime } from "./api.js";
import { byId, el, show, tag } from "./dom.js";
import { showHosts, startHosts } from "./hosts.js";
import { showOverview, startOverview } from "./overview.js";
import { link, move, place, readPlace } from "./place.js";
import { repaint, showTimeline, startTimeline } from "./timeline.js";
import { SECOND, clock } from "./words.js";

const VIEWS = ["overview", "timeline", "hosts"];
const MENU_SOURCES_MAX = 50;
const LIVE_REST_MS = 700;

let isConnected = true;
let answeredAt = 0n;
let refusal = "";
/** @type {[string, string]} */
let mode = ["Connecting", ""];

function showLink() {
  const [text, tone] = isConnected ? mode : ["Disconnected", "bad"];
  show("link", el(`span.badge.${tone}`, text));
  const age = answeredAt ? ` What you see is from ${clock(answeredAt, 0)}.` : "";
  show("trouble", isConnected ? refusal : `gapwatch does not answer.${age} Trying again every few seconds.`);
  document.body.classList.toggle("stale", !isConnected);
}

/** @param {unknown} error */
function onError(error) {
  if (error instanceof Refusal) refusal = `The server could not answer: ${error.message}`;
  else if (error instanceof TypeError && /fetch|network|load failed/i.test(error.message)) isConnected = false;
  else console.error(error);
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
  const alerting = all.alerting > 0 && el("span.badge.bad", String(all.alerting));
  show(
    "tabs",
    views.map((view) => {
      const isCurrent = view === place.view;
      const name = view[0].toUpperCase() + view.slice(1);
      return tag("a", { href: link({ view }), "aria-current": String(isCurrent) }, name, view === "hosts" && alerting);
    })
  );
  const menu = /** @type {HTMLSelectElement} */ (byId("source"));
  const names = [...new Set([place.source, ...all.sources.map((each) => each.source)])].filter(Boolean).sort();
  show(
    "source",
    names.map((name) => tag("option", { value: name }, name))
  );
  menu.value = place.source;
  menu.hidden = !names.length || place.view === "hosts";
  document.title = [all.alerting && "⚠", place.view !== "hosts" && place.source, "gapwatch"].filter(Boolean).join(" ");
}

// Until the reader chooses a source, or one has trouble, the worst is shown.
let isSourceChosen = false;

async function load() {
  const all = await get("sources", { limit: MENU_SOURCES_MAX });
  if (!VIEWS.includes(place.view)) place.view = VIEWS[0];
  if (all.total && (!place.source || !isSourceChosen)) place.source = all.sources[0].source;
  isSourceChosen = isSourceChosen || all.alerting > 0 || place.view === "timeline";
  const source =
    all.sources.find((each) => each.source === place.source) ||
    (all.total ? (await get("sources", { source: place.source })).sources[0] : undefined);
  const isWritten = Boolean(source && source.updated_ns && all.now_ns - source.updated_ns < 15n * SECOND);
  const isLive = Boolean(source && source.state === "live" && (all.live || isWritten));
  const isOver = all.live && source && place.view !== "hosts";
  mode = isLive || (all.live && !isOver) ? ["Live", "good"] : [isOver ? "Session ended" : "Recorded", ""];
  showFrame(all);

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
    reveal(place.view);
    await (place.view === "timeline" ? showTimeline : showOverview)({ source, isLive, now: all.now_ns });
  }
  answeredAt = BigInt(Date.now()) * 1000000n;
  refusal = "";
  showLink();
}

const refresh = oneAtATime(load, onError);
const refreshCalmly = oneAtATime(refresh, onError, LIVE_REST_MS);

function navigate() {
  readPlace();
  isSourceChosen = place.source !== "";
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
follow(refreshCalmly, (isThere) => {
  isConnected = isThere;
  showLink();
});
