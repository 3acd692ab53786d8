// Tells the story of one repair. The server says which inferred events and which gap belong to it.

import { get } from "./api.js";
import { el, meter, tag } from "./dom.js";
import { gapPlace, jump, place } from "./place.js";
import * as words from "./words.js";

/** @typedef {import("./types").Gap} Gap */
/** @typedef {import("./types").Inferred} Inferred */

/** @type {Record<string, string>} */
const EVIDENCE = {
  contradiction: "a later event cannot have happened without it",
  frequency: "it is on the model's most travelled path",
  habit: "it followed the same events before",
  count: "it makes up the number of events lost",
  other_cpu: "another CPU recorded its cause or effect",
  period: "the thread runs at regular times",
};

/** @param {number} confidence */
export function confidenceLine(confidence) {
  return el("div.confidence", `Confidence ${words.percent(confidence)}`, meter([1, "track"], [confidence, "guess"]));
}

/** @param {Gap} gap */
export function gapSize(gap) {
  if (words.lost(gap)) return `${words.lost(gap)} lost`;
  return gap.rise ? "Shares its count with a nearby gap" : "An unknown number of events lost";
}

/** @param {Inferred} event */
function inferredStep(event) {
  const fields = Object.entries(event.fields)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${value}`);
  return el(
    "li.step-inferred",
    el("h3", `Inferred at ${words.exact(event.time_ns)}`),
    el("p", el("b", event.name), event.cpu !== null && ` on CPU ${event.cpu}`),
    fields.length > 0 && el("p", el("code", fields.join(" "))),
    confidenceLine(event.confidence),
    el("p.small.quiet", `Evidence: ${event.evidence.map((name) => EVIDENCE[name] || name).join("; ")}.`),
    el("p.small.quiet", `It can be anywhere from ${words.exact(event.earliest_ns)} to ${words.exact(event.latest_ns)}.`)
  );
}

/** @param {Gap | null} gap @param {bigint} first The repair's earliest time. */
function gapStep(gap, first) {
  if (!gap) {
    return el(
      "li.step-gap",
      el("h3", "No gap explains this"),
      el("p", "The session may filter its events, or the model may not fit the program.")
    );
  }
  // A buffer that is nearly full drops large events before it drops the scheduler's, which the gap's own ends are for.
  const isOuter = first < gap.begin_ns && gap.outer_begin_ns < gap.begin_ns;
  const [begin, end] = isOuter ? [gap.outer_begin_ns, gap.outer_end_ns] : [gap.begin_ns, gap.end_ns];
  return el(
    "li.step-gap",
    el("h3", `Gap on ${words.cpuName(gap.cpu)} at ${words.exact(begin)}`),
    el("p", tag("a", { href: jump(gapPlace(gap)) }, gapSize(gap)), ` in ${words.duration(end - begin)}`),
    isOuter && el("p.small.quiet", `Until ${words.exact(gap.begin_ns)}, only large events can be missing.`)
  );
}

/** @param {string} row @param {bigint} at @returns {Promise<import("./types").Details | null>} */
export async function explainRepair(row, at) {
  const { incoherence, inferred, gap } = await get("repair", { source: place.source, row, at });
  const finding = incoherence || inferred[0];
  if (!finding) return null;
  const times = [finding.time_ns, ...inferred.map((event) => event.time_ns)].sort((a, b) => Number(a - b));
  const story = el(
    "ol.steps",
    incoherence && el("li.step-before", el("h3", "Last known state"), el("p", el("b", incoherence.state_words))),
    gapStep(gap, times[0]),
    inferred.length ? inferred.map(inferredStep) : el("li.step-none", el("h3", "No event was inferred")),
    incoherence &&
      el(
        "li.step-contradiction",
        el("h3", `Incoherence at ${words.exact(incoherence.time_ns)}`),
        el("p", el("b", incoherence.event), incoherence.cpu !== null && ` on CPU ${incoherence.cpu}`),
        el("p.small.quiet", `This recorded event cannot follow “${incoherence.state_words}”.`)
      )
  );
  const name = words.subjectName(finding.row);
  const lead = incoherence
    ? `${words.capital(incoherence.words)}.`
    : "This is the likeliest filling of the gap. No incoherence of this row rests on it.";
  return {
    title: incoherence ? `Repair of ${name}` : `Inferred ${finding.type === "inferred" ? finding.name : ""}`,
    model: incoherence ? incoherence.row.model : row.split(".").slice(2).join("."),
    highlight: {
      row: incoherence ? incoherence.row.id : row,
      from: gap && gap.begin_ns < times[0] && gap.end_ns >= times[0] ? gap.begin_ns : times[0],
      to: times[times.length - 1],
    },
    body: [el("p.lead", lead), story],
  };
}
