// What is being looked at. All of it is in the address, so a view can be shared, and the Back button works.

const DEFAULTS = {
  view: "overview",
  source: "",
  last: "", // The overview's range.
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
  pick: "", // What is selected: "gap", "loss", "repair" or "interval".
  id: "", // Its gap or row.
  at: "",
};

/** @typedef {typeof DEFAULTS} Place */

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
  for (const key of /** @type {const} */ (["from", "to", "busy_from", "busy_to", "follow", "at", "top", "page"])) {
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
