// How long things took: the slowest of them, and the figures of each thread, call or interrupt.

import { get } from "./api.js";
import { el, empty, show, table, tag } from "./dom.js";
import { link, place, spanPlace } from "./place.js";
import { rangeOf, showRanges } from "./ranges.js";
import { certaintyBadge } from "./why.js";
import * as words from "./words.js";

/** @typedef {import("./types").Bounds} Bounds */
/** @typedef {import("./types").Stats} Stats */

const SLOWEST = 10;
const ROUNDING = 0.02; // The bounds of a percentile are never quite closed, since lengths are counted in bins.
const GROUPS_MAX = 50;
const REST_FACTOR = 10; // A live view waits this many times as long as its last answer took.

/** @type {Record<string, [string, string, string]>} Its button, what is measured, and the events that it takes. */
const KINDS = {
  wakeup: ["Wake-ups", "From a sleeper's wake-up until it ran.", "sched_switch and sched_wakeup"],
  first_run: ["First runs", "From a new thread's first wake-up until it ran.", "sched_switch and sched_wakeup_new"],
  syscall: ["System calls", "From entry to return.", "system calls"],
  irq: ["Interrupts", "From a handler's entry to its exit.", "irq_handler_entry and irq_handler_exit"],
  softirq: ["Soft interrupts", "From entry to exit.", "irq_softirq_entry and irq_softirq_exit"],
};

/** @param {string} kind */
function describe(kind) {
  return Object.hasOwn(KINDS, kind) ? KINDS[kind] : [kind, `Each stay in a state of ${kind}.`, "that model's events"];
}

/** @param {Bounds} bounds @param {(value: number) => string} inWords */
function boundsInWords({ min, max }, inWords) {
  if (max === null) return `${inWords(min)} or more`;
  const isClose = inWords === words.duration && max - min <= ROUNDING * min;
  return isClose || inWords(min) === inWords(max) ? "" : `${inWords(min)} to ${inWords(max)}`;
}

/**
 * One figure if the bounds meet, and else the estimate above them.
 * @param {Bounds} bounds @param {(value: number) => string} inWords
 */
function figure(bounds, inWords = words.duration) {
  const range = boundsInWords(bounds, inWords);
  return el("td.number", (range ? "≈ " : "") + inWords(bounds.estimate), range && el("div.quiet.small", range));
}

/** @param {import("./types").Measured} it */
function nameOf({ of, tid, comm, name, key, state, number, cpu }) {
  const isInterrupt = of === "irq" || of === "softirq";
  const parts = [
    tid !== null ? `${comm || "thread"} (${tid})` : comm,
    name || (isInterrupt ? number !== null && `${of} ${number}` : key !== String(tid) && key),
    isInterrupt ? cpu !== null && `CPU ${cpu}` : !Object.hasOwn(KINDS, of) && state,
  ];
  return parts.filter(Boolean).join(" · ") || "any";
}

/** @param {import("./types").Slow} slow */
function slowRow(slow) {
  const isPossible = slow.certainty === "possible";
  const { min, max } = slow.duration_ns;
  const most = words.duration(max || slow.end_ns - slow.begin_ns);
  const isRange = !isPossible && words.duration(min) !== most;
  const took = isPossible ? `up to ${most}` : isRange ? `≥ ${words.duration(min)}` : most;
  const to = slow.row && link({ view: "timeline", ...spanPlace(slow.row.id, slow.begin_ns, slow.end_ns) });
  return el(
    "tr",
    el("td.number", el(isPossible ? "span" : "b", took), isRange && el("div.quiet.small", `at most ${most}`)),
    el("td.name", to ? tag("a", { href: to }, nameOf(slow)) : nameOf(slow)),
    el("td", words.moment(slow.begin_ns, 6)),
    el("td", !isPossible && !isRange && certaintyBadge(slow.certainty))
  );
}

/**
 * All rows share one logarithmic axis. Heights are logarithmic too, so that a rare slow one shows.
 * @param {Stats} stats @param {number} least @param {number} most
 */
function histogram({ histogram: buckets }, least, most) {
  const scale = 100 / Math.log(most / least);
  const x = (/** @type {bigint} */ ns) => scale * Math.log(Math.max(least, Number(ns)) / least);
  const peak = Math.max(1, ...buckets.map((bucket) => bucket.count.estimate));
  const bars = buckets.flatMap(({ from_ns: from, to_ns: to, count: { min, estimate } }) => {
    const about = `${min < estimate ? "About " : ""}${words.count(estimate)}`;
    const bar = (/** @type {string} */ kind, /** @type {number} */ count) => {
      const height = (100 * Math.log(1 + count)) / Math.log(1 + peak);
      return tag(
        `rect.${kind}`,
        { x: x(from), y: 100 - height, width: 0.9 * (x(to) - x(from)), height },
        el("title", `${about} from ${words.duration(from)} to ${words.duration(to)}`)
      );
    };
    return [...(min < estimate ? [bar("doubt", estimate)] : []), bar("events", min)];
  });
  return tag("svg.histogram", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" }, bars);
}

/**
 * What chooses the members of one group.
 * @param {Stats} stats
 */
function narrowing({ of, tid, name, key, state, number }) {
  if (!Object.hasOwn(KINDS, of)) return { name: state || "", instance: name || key || "" };
  return { tid: tid === null ? place.tid : String(tid), name: name || (number === null ? "" : String(number)) };
}

/** @param {Stats[]} groups @param {boolean} isCut */
function showGroups(groups, isCut) {
  const buckets = groups.flatMap((stats) => stats.histogram).filter((bucket) => bucket.count.estimate);
  const least = Math.max(1, Math.min(...buckets.map((bucket) => Number(bucket.from_ns))));
  const most = Math.max(2 * least, ...buckets.map((bucket) => Number(bucket.to_ns)));
  const rows = groups.map((stats) => {
    const only = link({ view: "latency", of: place.of, last: place.last, ...narrowing(stats) });
    return el(
      "tr",
      el("td.name", groups.length === 1 ? nameOf(stats) : tag("a", { href: only }, nameOf(stats))),
      figure(stats.count, (count) => words.count(Math.round(count))),
      [stats.p50_ns, stats.p90_ns, stats.p99_ns, stats.max_ns].map((bounds) => figure(bounds)),
      el("td.wide", buckets.length > 0 && histogram(stats, least, most))
    );
  });
  const grid = table(["", ">Count", ">Median", ">p90", ">p99", ">Longest", ""], rows);
  const ends = buckets.length ? [least, Math.sqrt(least * most), most].map((ns) => el("span", words.duration(ns))) : [];
  grid.querySelectorAll("th")[6].append(el("div.ends", ends));
  show(
    "figures",
    el("h2", "All of them"),
    grid,
    isCut && el("p.quiet.small", `These are the ${GROUPS_MAX} with the longest. gapwatch stats lists them all.`),
    grid.querySelector("td .small") &&
      el("p.quiet.small", "≈ and violet mark an estimate. The truth is in the range below it, whatever was lost.")
  );
}

/** @param {string} of @param {string[]} models */
function showKinds(of, models) {
  const kinds = [...new Set([...Object.keys(KINDS), ...models.filter((model) => !["thread", "cpu"].includes(model))])];
  const hasKind = (/** @type {string} */ kind) =>
    kind === of || models.includes(["wakeup", "first_run"].includes(kind) ? "thread" : kind);
  show(
    "kinds",
    kinds.filter(hasKind).map((kind) => {
      const tid = ["wakeup", "first_run", "syscall"].includes(kind) ? place.tid : "";
      const href = link({ view: "latency", of: kind, last: place.last, tid });
      return tag("a", { href, "aria-current": String(kind === of) }, describe(kind)[0]);
    })
  );
}

/** @param {string} of @param {import("./types").Api["stats"]} found */
function showSlowest(of, { slowest, stats, notes }) {
  const [, measure, needs] = describe(of);
  const seen = slowest.filter((slow) => slow.certainty !== "possible");
  seen.sort((a, b) => b.duration_ns.min - a.duration_ns.min);
  const hidden = slowest.filter((slow) => slow.certainty === "possible");
  const only = [place.tid && `thread ${place.tid}`, place.instance, place.name].filter(Boolean).join(", ");
  const all = tag("a", { href: link({ view: "latency", of: place.of, last: place.last }) }, "Show all.");
  const headings = [">Took", "What", "From", ""];
  show(
    "slowest",
    el("h2", "The slowest"),
    el("p.quiet", measure, seen.length > 0 && " Choose one to see why."),
    only && el("p", `Only ${only}. `, all),
    seen.length ? table(headings, seen.map(slowRow)) : empty("None was seen in this range."),
    !stats.length && !only && empty(`The session must record ${needs}.`),
    notes.map((note) => el("p.quiet.small", words.capital(note)))
  );
  show(
    "hidden",
    hidden.length > 0 && [
      el("h2", "What the gaps may hide"),
      el("p.quiet", "These may not have happened. The lost events leave room for them."),
      table([">Could take", ...headings.slice(1)], hidden.map(slowRow)),
    ]
  );
}

let shown = { key: "", freshUntil: 0 };

/** @param {import("./types").Scene} scene */
export async function showLatency(scene) {
  const { source, state } = scene.source;
  const only = { tid: place.tid, name: place.name, instance: place.instance };
  const key = JSON.stringify([source, state, place.of, place.last, only]);
  if (key === shown.key && performance.now() < shown.freshUntil) return;
  showRanges("latency-ranges", scene, { view: "latency", of: place.of, ...only });
  if (key !== shown.key) {
    shown.key = "";
    show("slowest", empty("Loading…"));
    for (const id of ["hidden", "figures"]) show(id);
  }
  const began = performance.now();
  const { models } = await get("rows", { source, limit: 1 });
  const of = place.of || (models.includes("thread") ? "wakeup" : models.find((model) => model !== "cpu") || "wakeup");
  showKinds(of, models);
  const found = await get("stats", { ...rangeOf(scene), of, ...only, slowest: SLOWEST, limit: GROUPS_MAX });
  shown = { key, freshUntil: state === "ended" ? Infinity : began + REST_FACTOR * (performance.now() - began) };
  showSlowest(of, found);
  if (found.stats.length) showGroups(found.stats, found.cut);
  else show("figures");
}
