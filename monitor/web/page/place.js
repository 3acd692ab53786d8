// What is being looked at. All of it is in the address, so a view can be shared, and the Back button works.

const DEFAULTS = {
  view: "overview",
  source: "",
  last: "", // The range of the overview and of the latency view.
  of: "", // What the latency view measures. The next three narrow that to one thread, call or state, and instance.
  tid: "",
  name: "",
  instance: "",
  page: "", // Of the hosts.
  from: "",
  to: "",
  follow: "", // The width of a range that keeps up with the latest time.
  filter: "",
  models: "",
  sort: "",
  busy_from: "", // The range by which the busiest rows are chosen. It stays put, so rows do not move during a zoom.
  busy_to: "",
  top: "", // The first row in sight.
  pick: "", // What is selected: "gap", "repair" or "interval", or "loss" or "thread" until that is found.
  id: "", // Its gap or row.
  at: "",
  until: "", // The end of a stretch that may have several intervals.
};

/** @typedef {typeof DEFAULTS} Place */

/** @type {Array<keyof Place>} */
const NUMBERS = ["from", "to", "busy_from", "busy_to", "follow", "at", "until", "top", "page", "tid"];

export const place = { ...DEFAULTS };
let timer = 0;
let knownHash = "";

export function readPlace() {
  clearTimeout(timer);
  knownHash = location.hash;
  const query = new URLSearchParams(location.hash.slice(1));
  for (const key of /** @type {Array<keyof Place>} */ (Object.keys(DEFAULTS))) {
    place[key] = query.get(key) || DEFAULTS[key];
  }
  for (const key of NUMBERS) {
    if (!/^-?\d{1,19}$/.test(place[key])) place[key] = "";
  }
  if (place.pick && !place.at) place.pick = place.id = "";
}

/**
 * The address of a fresh view of the same source.
 * @param {Partial<Record<keyof Place, string | number | bigint>>} to
 */
export function link(to) {
  const members = Object.entries({ source: place.source, ...to }).filter(([, value]) => value !== "");
  return `#${new URLSearchParams(members.map(([key, value]) => [key, String(value)]))}`;
}

/**
 * A link that keeps the rows as they are, and lets the range fit what it leads to.
 * @param {Partial<Place>} to
 */
export function jump(to) {
  return link({ ...place, from: "", to: "", follow: "", ...to });
}

/** @param {{id: string, begin_ns: bigint}} gap */
export function gapPlace(gap) {
  return { pick: "gap", id: gap.id, at: String(gap.begin_ns), until: "" };
}

/** @param {{row: {id: string}, time_ns: bigint}} finding */
export function repairPlace(finding) {
  return { pick: "repair", id: finding.row.id, at: String(finding.time_ns), until: "" };
}

/**
 * The interval of a row at a time, or the stretch from then until another.
 * @param {string} row @param {bigint} at @param {bigint | ""} until
 */
export function spanPlace(row, at, until = "") {
  return { pick: "interval", id: row, at: String(at), until: String(until) };
}

/**
 * The address of a stretch of the timeline, with the rows that are busy in it first.
 * @param {bigint} from @param {bigint} to
 */
export function rangeLink(from, to) {
  return link({ view: "timeline", from, to, busy_from: from, busy_to: to });
}

/**
 * Moves within a view, with no new entry in the history.
 * @param {Partial<Place>} changes
 */
export function move(changes) {
  Object.assign(place, changes);
  // Browsers limit how often the address can change.
  clearTimeout(timer);
  timer = window.setTimeout(writePlace, 300);
}

function writePlace() {
  // A link has been followed, and its event is still on the way.
  if (location.hash !== knownHash) return;
  history.replaceState(null, "", link(place));
  knownHash = location.hash;
}
