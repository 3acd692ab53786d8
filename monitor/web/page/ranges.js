// The stretch of time that the overview and the latency view are about.

import { show, tag } from "./dom.js";
import { link, place } from "./place.js";

/** @typedef {import("./types").Scene} Scene */

const RANGES = [
  ["1m", "1 min"],
  ["15m", "15 min"],
  ["6h", "6 h"],
  ["all", "All"],
];

/** @param {Scene} scene */
const chosen = (scene) => place.last || (scene.isLive ? "15m" : "all");

/**
 * As parameters of the API.
 * @param {Scene} scene
 */
export function rangeOf(scene) {
  const last = chosen(scene) === "all" ? "" : chosen(scene);
  // A session that is being watched goes on while it is idle. Its own clock may be ahead of the server's.
  const to = last && scene.isLive && scene.now > (scene.source.end_ns || 0n) ? scene.now : "";
  return { source: scene.source.source, last, to };
}

/** @param {string} id @param {Scene} scene @param {Partial<typeof place>} kept */
export function showRanges(id, scene, kept = {}) {
  show(
    id,
    RANGES.map(([last, name]) =>
      tag("a", { href: link({ ...kept, last }), "aria-current": String(last === chosen(scene)) }, name)
    )
  );
}
