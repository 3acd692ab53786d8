// The timeline: its range, the rows in sight, and what is selected. Only those rows are fetched.

import { get, oneAtATime, records } from "./api.js";
import { explain, placeOfClick, placeOfLoss, placeOfThread } from "./details.js";
import { byId, el, show, tag } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { RECOVERED, ROW_HEIGHT, forgetStyles, groupByLook, hasArrows, setStates, xOf } from "./paint.js";
import { paintAxis, paintRows, paintSwatch } from "./paint.js";
import { gapPlace, jump, move, place, repairPlace } from "./place.js";
import * as words from "./words.js";

/** @typedef {import("./paint.js").View} View */

const SPAN_MIN = 100n;
const FOLLOW_SPAN = 10n * words.SECOND;
const ROWS_MAX = 128;
const LISTED_ROWS = 600;
const COLUMNS_MAX = 4096;
const LATE_MS = 100;
const REACH_PIXELS = 6;
const SHORT_NAME_LETTERS = 16;
const END_LETTERS = 10;
const STEP_RECORDS_MAX = 1000;
const FURTHER_MODELS = ["syscall", "irq", "softirq"];

/** @type {import("./types").Scene} */
let scene;
/** @type {import("./types").Api["rows"] & {offset: number, key: string, freshUntil: number}} */
let listing = { total: 0, found: null, models: [], states: [], rows: [], offset: 0, key: "", freshUntil: 0 };
/** @type {import("./types").Picture | null} */
let picture = null;
/** @type {import("./paint.js").Highlight | null} */
let highlight = null;
/** @type {View | null} */
let brushed = null;
let explained = "";
let notice = "";
let frame = 0;
let lateTimer = 0;
/** @type {(error: unknown) => void} */
let onError;

const scroller = byId("scroller");
const plotWidth = () => Math.max(1, scroller.clientWidth - byId("names").offsetWidth);
const firstRow = () => Math.max(0, Number(place.top));
const canvas = (/** @type {string} */ id) => /** @type {HTMLCanvasElement} */ (byId(id));
const isFollowing = () => scene.isLive && !(place.from && place.to);

/** @returns {View} */
function whole() {
  return { from: scene.source.begin_ns || 0n, to: (scene.source.end_ns || 0n) + 1n };
}

/** @returns {View} */
function view() {
  const all = whole();
  if (place.from && place.to && BigInt(place.from) < BigInt(place.to))
    return { from: BigInt(place.from), to: BigInt(place.to) };
  const span = BigInt(place.follow) > 0n ? BigInt(place.follow) : FOLLOW_SPAN;
  return scene.isLive && all.to - span > all.from ? { from: all.to - span, to: all.to } : all;
}

/** @param {number} share */
function timeAt(share) {
  const { from, to } = view();
  return from + BigInt(Math.round(Number(to - from) * share));
}

/**
 * Keeps some of the trace in sight.
 * @param {bigint} from @param {bigint} to
 */
function setRange(from, to) {
  const all = whole();
  const most = 2n * (all.to - all.from) + SPAN_MIN;
  const span = to - from < SPAN_MIN ? SPAN_MIN : to - from > most ? most : to - from;
  const middle = (from + to) / 2n;
  const start = (middle < all.from ? all.from : middle > all.to ? all.to : middle) - span / 2n;
  move({ from: String(start), to: String(start + span), follow: "" });
}

function rowsInSight() {
  const start = firstRow() - listing.offset;
  return start < 0
    ? []
    : listing.rows.slice(start, start + Math.min(ROWS_MAX, Math.ceil(scroller.clientHeight / ROW_HEIGHT)));
}

function shownModels() {
  return place.models ? place.models.split(",") : listing.models.filter((model) => !FURTHER_MODELS.includes(model));
}

function noteText() {
  const { detail_from_ns: kept } = scene.source;
  const nothing =
    scene.source.state === "importing"
      ? "The timeline comes when the import has finished."
      : scene.source.events
        ? "The store has only this source's totals."
        : "No events have come yet.";
  if (notice) return notice;
  if (!picture) return "Loading…";
  if (!listing.total) return listing.models.length ? "No rows. Choose a model above." : nothing;
  if (
    place.filter &&
    listing.rows.every((row) => words.CPU_MODELS.includes(row.model)) &&
    listing.total <= LISTED_ROWS
  ) {
    return `No thread matches “${place.filter}”.`;
  }
  if (picture.rows.some((row) => !row.inferred || !row.incoherences))
    return "There are too many markers to draw. Zoom in to see them all.";
  return kept && picture.from_ns < kept ? `Detail from before ${words.moment(kept)} is no longer kept.` : "";
}

function showLegend() {
  const rows = picture ? picture.rows : [];
  const states = [...new Set(rows.flatMap((row) => row.states))].sort().slice(0, 12);
  const entries = [
    ...groupByLook(states).map((alike) => ["state", alike.join(", "), alike[0]]),
    ...(rows.some((row) => row.events.length) ? [["events", "events read"]] : []),
    ...(rows.some((row) => row.recovered.length || row.spans.some((span) => span[2] === RECOVERED))
      ? [["recovered", "recovered"]]
      : []),
    ["hatch", "inferred"],
    ["dots", "unknown"],
    ["gap", "gap"],
    ["incoherences", "incoherence"],
    ["inferred", "inferred event"],
    ...(picture && hasArrows(picture) ? [["wakeup", "wake-up"]] : []),
  ];
  const key = `${document.documentElement.dataset.theme} ${entries}`;
  if (byId("legend").dataset.key === key) return;
  byId("legend").dataset.key = key;
  byId("legend").replaceChildren(
    ...entries.map(([kind, name, state]) => {
      const swatch = document.createElement("canvas");
      paintSwatch(swatch, kind, state);
      return el("span", swatch, name);
    })
  );
}

/**
 * Long names mostly differ at their end, so it is their middle that gives way.
 * @param {string} name
 */
function withEnd(name) {
  const letters = Array.from(name);
  if (letters.length <= SHORT_NAME_LETTERS) return name;
  return [el("span.start", letters.slice(0, -END_LETTERS).join("")), el("span", letters.slice(-END_LETTERS).join(""))];
}

/** @param {import("./types").Row} row */
function rowName(row) {
  const isThread = row.tid !== null && (row.key === null || row.key === String(row.tid));
  const hasTwin = row.model === "cpu" && listing.rows.some((each) => each.model === "cpu" && each.trace !== row.trace);
  const kind = `${row.model === "cpu" ? "cpu" : ""}.${highlight && highlight.row === row.id ? "picked" : ""}`;
  return tag(
    `div.${kind}`,
    { title: `${words.subjectName(row)}, in trace ${row.trace}` },
    el("span.who", withEnd(isThread ? row.comm || row.model : words.subjectName(row))),
    !["cpu", "thread"].includes(row.model) &&
      (row.comm || words.CPU_MODELS.includes(row.model)) &&
      el("span.badge", row.model),
    (isThread || hasTwin) && el("span.quiet.small", isThread ? String(row.tid) : `trace ${row.trace}`)
  );
}

function paint() {
  cancelAnimationFrame(frame);
  clearTimeout(lateTimer);
  lateTimer = 0;
  if (!scene || byId("timeline").hidden) return;
  const [range, width, height, rows] = [view(), plotWidth(), scroller.clientHeight, rowsInSight()];
  byId("extent").style.height = `${(listing.total + 1) * ROW_HEIGHT}px`;
  byId("viewport").style.height = `${height}px`;
  if (Math.round(scroller.scrollTop / ROW_HEIGHT) !== firstRow()) scroller.scrollTop = firstRow() * ROW_HEIGHT;
  show("names", rows.map(rowName));
  show(
    "span",
    el("div", `${words.day(range.from)} `, el("span.quiet", words.zone())),
    el("div.quiet", `${words.duration(range.to - range.from)} in view`)
  );
  show("note", noteText());
  show("follow", isFollowing() ? "Pause" : "Follow");
  byId("follow").hidden = !scene.isLive;
  byId("follow").setAttribute("aria-pressed", String(isFollowing()));
  const on = shownModels();
  show(
    "models",
    listing.models.map((model) =>
      tag("button", { "data-model": model, "aria-pressed": String(on.includes(model)) }, model)
    )
  );
  paintAxis(canvas("axis"), range, width, brushed || highlight);
  paintRows(canvas("plot"), {
    view: range,
    width,
    height,
    ids: rows.map((row) => row.id),
    picture,
    highlight: brushed || highlight,
  });
  showLegend();
}

export function repaint() {
  forgetStyles();
  paint();
}

function rowChoice() {
  const { source, filter, models, sort, busy_from: from, busy_to: to } = place;
  return { source, filter, models, sort, busy_from: from, busy_to: to };
}

const busyInView = () => ({ busy_from: String(view().from), busy_to: String(view().to) });

function showChoices() {
  const isHere = place.busy_from === place.from && place.busy_to === place.to;
  const order = place.sort || (place.busy_from && (isHere ? "view" : "near"));
  /** @type {HTMLSelectElement} */ (byId("sort")).value = order;
  if (document.activeElement !== byId("filter")) /** @type {HTMLInputElement} */ (byId("filter")).value = place.filter;
}

async function loadRows() {
  const key = JSON.stringify(rowChoice());
  const isInside =
    firstRow() >= listing.offset && Math.min(listing.total, firstRow() + ROWS_MAX) <= listing.offset + LISTED_ROWS;
  if (key === listing.key && isInside && performance.now() < listing.freshUntil) return;
  const [offset, began] = [Math.max(0, firstRow() - LISTED_ROWS / 3), performance.now()];
  const fresh = await get("rows", { ...rowChoice(), offset, limit: LISTED_ROWS });
  const freshUntil = scene.source.state === "ended" ? Infinity : began + 20 * (performance.now() - began);
  listing = { ...fresh, offset, key, freshUntil };
  setStates(fresh.states);
  if (firstRow() < fresh.total || !firstRow()) return;
  move({ top: "" });
  await loadRows();
}

/**
 * Scrolls to a row, and first lifts whatever hides it.
 * @param {string} row @param {string} model
 */
async function reveal(row, model) {
  await loadRows();
  if (rowsInSight().some(({ id }, i, all) => id === row && i + 1 < all.length)) return;
  if (!shownModels().includes(model)) move({ models: [...shownModels(), model].join(",") });
  const find = async () => (await get("rows", { ...rowChoice(), find: row, limit: 1 })).found;
  let index = await find();
  if (index === null && place.filter) {
    move({ filter: "" });
    index = await find();
  }
  const room = Math.floor(scroller.clientHeight / ROW_HEIGHT);
  if (index !== null) move({ top: index < room ? "" : String(index - Math.floor(room / 3)) });
}

const picked = () => place.pick && place.id && [place.source, place.pick, place.id, place.at, place.until].join();

/** The selection can change during any wait. Another load then follows this one. */
async function loadDetails() {
  if (place.pick === "loss" || place.pick === "thread") {
    const [asked, found] = [picked(), await (place.pick === "loss" ? placeOfLoss() : placeOfThread())];
    if (picked() !== asked) return;
    move(found);
  }
  const key = picked();
  const isNew = key !== explained;
  byId("details").hidden = !key;
  if (!key) [highlight, explained] = [null, ""];
  const needsRange = !place.from && !place.follow;
  if (!key || (!isNew && !needsRange && !scene.isLive)) return;
  const details = await explain(scene.source);
  if (picked() !== key) return;
  [highlight, explained] = [details.highlight, key];
  const close = tag("button", { "data-act": "close", title: "Close (Esc)" }, "Close");
  show("details", el("div.title", el("h2", details.title), close), ...details.body);
  if (isNew) byId("details").scrollTop = 0;
  if (!highlight) return;
  const margin = highlight.to - highlight.from + 2000n;
  if (needsRange) setRange(highlight.from - margin, highlight.to + margin);
  if (!isNew || !needsRange) return;
  move({ ...busyInView(), top: "" });
  if (highlight.row && details.model) await reveal(highlight.row, details.model);
}

async function load() {
  if (byId("timeline").hidden) return;
  await loadDetails();
  await loadRows();
  showChoices();
  const { from, to } = view();
  const rows = rowsInSight()
    .map((row) => row.id)
    .join(",");
  picture = await get("timeline", { source: place.source, from, to, rows, width: Math.min(COLUMNS_MAX, plotWidth()) });
  paint();
  // A script can watch this to know when the view is complete.
  byId("plot").dataset.range = `${picture.from_ns} ${picture.to_ns}`;
}

const reload = oneAtATime(load, (error) => onError(error));

/** The old picture is stretched until the new one comes. That is at once for a gesture, and else only if it is late. */
function update(isGesture = true) {
  if (!scene) return;
  notice = "";
  cancelAnimationFrame(frame);
  if (isGesture) frame = requestAnimationFrame(paint);
  else lateTimer = lateTimer || window.setTimeout(paint, LATE_MS);
  reload();
}

/** @param {import("./types").Scene} fresh */
export async function showTimeline(fresh) {
  if (scene && scene.source.source !== fresh.source.source)
    [picture, listing] = [null, { ...listing, total: 0, rows: [] }];
  if (scene && scene.source.state !== fresh.source.state) listing.freshUntil = 0;
  scene = fresh;
  if (!picture) paint();
  await reload();
}

/** @param {number} factor @param {number} around */
function zoom(factor, around, isGesture = true) {
  const { from, to } = view();
  if (factor < 1 && to - from <= SPAN_MIN) return;
  if (isFollowing() && around === 1) move({ follow: String(BigInt(Math.ceil(Number(to - from) * factor))) });
  else setRange(timeAt(around * (1 - factor)), timeAt(around + (1 - around) * factor));
  update(isGesture);
}

/** @param {number} by */
function pan(by, isGesture = true) {
  setRange(timeAt(by), timeAt(by) + view().to - view().from);
  update(isGesture);
}

/** @param {number} share @param {number} y */
async function pick(share, y) {
  const row = rowsInSight()[Math.floor(y / ROW_HEIGHT)];
  const drawn = row && picture && picture.rows.find(({ id }) => id === row.id);
  if (!drawn || !picture) return;
  const [at, reach] = [timeAt(share), timeAt(REACH_PIXELS / plotWidth()) - view().from];
  const column = xOf({ from: picture.from_ns, to: picture.to_ns }, picture.width, at);
  const isNear = (/** @type {import("./types").Runs | null} */ runs, slack = REACH_PIXELS) =>
    (runs || []).some(([first, end]) => column >= first - slack && column <= end + slack);
  setRange(view().from, view().to);
  move(
    await placeOfClick(row.id, at, reach, {
      hasMarker: isNear(drawn.incoherences) || isNear(drawn.inferred),
      hasGap: isNear(drawn.gaps, 2),
    })
  );
  update();
}

/** @typedef {{pick: string, id: string, at: string}} Pick */

/**
 * By time, and then by id, since several can have one time.
 * @param {Pick} a @param {Pick} b
 */
function comparePicks(a, b) {
  return Math.sign(Number(BigInt(a.at) - BigInt(b.at))) || Number(a.id > b.id) - Number(a.id < b.id);
}

/**
 * Those that begin at a time or after it, or with `latest` the last before it, and any others of that time.
 * @param {"gap" | "repair"} kind @param {{from?: bigint, to?: bigint, latest?: number}} range
 * @returns {Promise<Pick[]>}
 */
async function stops(kind, range) {
  const about = { source: place.source, limit: STEP_RECORDS_MAX, ...range };
  const found =
    kind === "gap"
      ? (await records("gap", about)).map(gapPlace)
      : (await records("incoherence", { ...about, filter: place.filter })).map(repairPlace);
  if (!range.latest || !found.length) return found;
  return stops(kind, { from: BigInt(found[0].at), to: BigInt(found[0].at) + 1n });
}

/** @param {"gap" | "repair"} kind @param {boolean} isForward */
async function step(kind, isForward) {
  const isPicked = Boolean(place.pick && place.at);
  const at = isPicked ? BigInt(place.at) : isForward ? view().from : view().to;
  const here = { pick: kind, at: String(at), id: isPicked && place.pick === kind ? place.id : "" };
  const found = isForward
    ? await stops(kind, { from: at })
    : (await Promise.all([stops(kind, { from: at, to: at + 1n }), stops(kind, { to: at, latest: 1 })])).flat();
  const beyond = found.filter((each) => comparePicks(each, here) === (isForward ? 1 : -1)).sort(comparePicks);
  const next = isForward ? beyond.shift() : beyond.pop();
  const within = kind === "repair" && place.filter ? ` of “${place.filter}”` : "";
  notice = next ? "" : `There is no ${isForward ? "later" : "earlier"} ${kind}${within}.`;
  if (next) location.hash = jump(next);
  else paint();
}

/**
 * Selects the interval of a neighbouring row at the selected time, or else of the first row in the middle of the view.
 * @param {number} by
 */
async function selectRow(by) {
  const at = place.pick && place.at ? place.at : String(timeAt(0.5));
  const index = place.pick ? listing.rows.findIndex((row) => row.id === place.id) : -1;
  const row = index < 0 ? rowsInSight()[0] : listing.rows[index + by];
  if (!row) return;
  setRange(view().from, view().to);
  move({ pick: "interval", id: row.id, at, until: "" });
  await reveal(row.id, row.model);
  update();
}

/** @param {boolean} isForward */
function selectInterval(isForward) {
  if (place.pick !== "interval" || !highlight || picked() !== explained) return;
  const at = isForward ? highlight.to : highlight.from - 1n;
  const { from, to } = view();
  if (at < from || at >= to) setRange(at - (to - from) / 2n, at + (to - from) / 2n);
  change({ at: String(at), until: "" });
}

/** Zooms around what is selected, if it is in sight. */
function focus() {
  const share = highlight ? xOf(view(), 1, (highlight.from + highlight.to) / 2n) : -1;
  return isFollowing() ? 1 : share > 0 && share < 1 ? share : 0.5;
}

/** @param {Partial<typeof place>} changes */
function change(changes, isGesture = true) {
  move(changes);
  update(isGesture);
}

/** @type {Record<string, () => unknown>} */
const ACTS = {
  in: () => zoom(0.5, focus(), false),
  out: () => zoom(2, focus(), false),
  left: () => pan(-0.2, false),
  right: () => pan(0.2, false),
  up: () => scroller.scrollBy(0, -3 * ROW_HEIGHT),
  down: () => scroller.scrollBy(0, 3 * ROW_HEIGHT),
  all: () => change({ from: String(whole().from), to: String(whole().to), follow: "" }, false),
  follow: () =>
    isFollowing() ? pan(0) : scene.isLive && change({ from: "", to: "", follow: "", pick: "", id: "", at: "" }),
  filter: () => byId("filter").focus(),
  close: () => {
    if (byId("details").contains(document.activeElement)) scroller.focus();
    change({ pick: "", id: "", at: "" });
  },
  "row-below": () => selectRow(1).catch(onError),
  "row-above": () => selectRow(-1).catch(onError),
  "next-interval": () => selectInterval(true),
  "previous-interval": () => selectInterval(false),
  "next-gap": () => step("gap", true).catch(onError),
  "previous-gap": () => step("gap", false).catch(onError),
  "next-repair": () => step("repair", true).catch(onError),
  "previous-repair": () => step("repair", false).catch(onError),
};

/** @param {number} from @param {number} to @param {boolean} isDone */
function brush(from, to, isDone) {
  brushed = isDone ? null : { from: timeAt(from), to: timeAt(to) };
  if (!isDone) return paint();
  setRange(timeAt(from), timeAt(to));
  update();
}

/** @param {(error: unknown) => void} report */
export function startTimeline(report) {
  onError = report;
  watchGestures({ zoom, pan, brush, pick: (share, y) => pick(share, y).catch(onError), act: (name) => ACTS[name]() });
  new ResizeObserver(() => update()).observe(scroller);
  scroller.addEventListener("scroll", () => {
    const top = Math.round(scroller.scrollTop / ROW_HEIGHT);
    if (top !== firstRow() && !byId("timeline").hidden) change({ top: top ? String(top) : "" });
  });
  const valueOf = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id)).value;
  byId("filter").addEventListener("input", () => change({ filter: valueOf("filter"), top: "" }));
  byId("sort").addEventListener("input", () => {
    const sort = valueOf("sort");
    change({ top: "", ...(sort === "view" ? { sort: "", ...busyInView() } : { sort, busy_from: "", busy_to: "" }) });
  });
  byId("models").addEventListener("click", (event) => {
    const { model } = /** @type {HTMLElement} */ (event.target).dataset;
    const others = shownModels().filter((each) => each !== model && each !== "-");
    if (model) change({ models: (shownModels().includes(model) ? others : [...others, model]).join(",") || "-" });
  });
}
