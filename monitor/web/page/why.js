// Why a thread took so long: the server's explanation of a stretch of its time.

import { el, empty, meter, tag } from "./dom.js";
import { gapPlace, jump, spanPlace } from "./place.js";
import * as words from "./words.js";

/** @typedef {import("./types").Explanation} Explanation */

const PARTS_MAX = 8;
const SHARE_MIN = 0.02; // Shorter parts are told as one.
const GAPS_MAX = 3;

/**
 * What is certain needs no word.
 * @param {string} certainty
 */
export function certaintyBadge(certainty) {
  return certainty !== "certain" && el(`span.badge.${certainty === "recovered" ? "recovered" : "guess"}`, certainty);
}

/** @param {import("./types").Part[]} parts @param {bigint} whole @returns {Element} */
function partList(parts, whole) {
  const least = SHARE_MIN * Number(whole);
  const long = parts.filter((part, i) => !i || (i < PARTS_MAX && Number(part.duration_ns) >= least));
  const count = parts.length === long.length + 1 ? parts.length : long.length;
  const rest = parts.slice(count).reduce((sum, part) => sum + part.duration_ns, 0n);
  const items = parts.slice(0, count).map((part) => {
    const share = Number(part.duration_ns) / Number(whole || 1n);
    const isKnown = part.certainty === "certain" || part.certainty === "recovered";
    const text = el("span", part.text, " ", certaintyBadge(part.certainty));
    return el(
      "li",
      el("div.part", el("b", words.duration(part.duration_ns)), text),
      meter([1, "track"], [share, isKnown ? "sure" : "doubt"]),
      part.path && part.path.some((step) => step.text !== part.text) && partList(part.path, whole)
    );
  });
  const more = `${words.duration(rest)} in ${words.counted(parts.length - count, "shorter part")}`;
  return el("ul.parts", items, parts.length > count && el("li.quiet", more));
}

/** @param {import("./types").Why["waker"]} waker */
function wakerLine(waker) {
  if (!waker) return null;
  const name = tag("a", { href: jump(spanPlace(waker.row.id, waker.time_ns)) }, waker.words);
  return el("p.waker", "Woken by ", name, ` at ${words.exact(waker.time_ns)}. `, certaintyBadge(waker.certainty));
}

/** @param {import("./types").Why} why @returns {import("./dom.js").Child[]} */
export function explanationBody({ explanation, waker }) {
  const { parts, gaps, gap_count: count, begin_ns: begin, end_ns: end } = explanation;
  const links = gaps.slice(0, GAPS_MAX).map((gap) => {
    const name = `Gap on ${words.cpuName(gap.cpu)} at ${words.exact(gap.begin_ns)}`;
    return el("p", tag("a", { href: jump(gapPlace(gap)) }, name));
  });
  return [
    wakerLine(waker),
    el("h3", "Where the time went"),
    parts.length ? partList(parts, end - begin) : empty("The store has nothing of this thread then."),
    gaps.length > 0 && el("h3", `${words.counted(count, "gap")} on the way`),
    links,
    count > GAPS_MAX && el("p.quiet.small", `And ${words.count(count - GAPS_MAX)} more.`),
  ];
}
