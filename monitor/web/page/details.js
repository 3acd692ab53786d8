// Explains what is selected: a gap, a repair or an interval.

import { get, records } from "./api.js";
import { definitions, el, empty, tag } from "./dom.js";
import { gapPlace, jump, place, repairPlace, spanPlace } from "./place.js";
import { confidenceLine, explainRepair, gapSize } from "./repair.js";
import { explanationBody } from "./why.js";
import * as words from "./words.js";

/** @typedef {import("./types").Gap} Gap */
/** @typedef {import("./types").Incoherence} Incoherence */
/** @typedef {import("./types").Inferred} Inferred */
/** @typedef {import("./types").Interval} Interval */
/** @typedef {import("./types").Details} Details */

const FINDINGS_MAX = 200;
const AROUND = 500000n;

/** @type {Record<string, string>} */
const CAUSES = {
  discarded: "The buffer was full, so the tracer discarded events.",
  packets_missing: "Whole packets were overwritten or removed before they were read.",
  detached: "gapwatch was not reading at the time.",
  undecodable: "A part of the trace could not be decoded.",
  skipped: "gapwatch was too far behind, and skipped these events to catch up.",
  cleared: "The session was cleared with lttng clear.",
};

/** @type {Record<string, string>} */
const RECOVERIES = {
  whole: "Every lost event came back from the flight recorder.",
  partial: "The events that the flight recorder records came back. It does not record the other kinds.",
  not_spanned: "Nothing came back: the flight recorder does not reach there.",
  mismatched: "Nothing came back: the flight recorder's events do not agree with the trace.",
  late: "Nothing came back: the flight recorder's snapshot came too late.",
  stopped: "Nothing came back: gapwatch was stopped first.",
  not_recorded: "Nothing came back: the flight recorder does not record this channel.",
};

/** @type {Record<string, string>} */
const CERTAINTIES = {
  certain: "Certain: true whatever was lost.",
  recovered: "Recovered: as true as certain, from the flight recorder's events.",
  inferred: "Inferred: the best guess.",
  unknown: "Unknown: there is no evidence.",
};

const { exact } = words;

/** @param {string} id @param {bigint} near A time that is in the gap or after it. */
async function findGap(id, near) {
  const { source } = place;
  const [close] = await records("gap", { source, gap: id, from: near - words.SECOND, to: near + words.SECOND });
  return close || (await records("gap", { source, gap: id }))[0];
}

/**
 * One rise of the tracer's counter can have two gaps, and only the longer has the count.
 * @param {Gap} gap
 */
async function findCounted(gap) {
  if (!gap.rise || words.lost(gap)) return gap;
  const { source } = place;
  const near = await Promise.all([
    records("gap", { source, from: gap.begin_ns, limit: FINDINGS_MAX }),
    records("gap", { source, from: gap.begin_ns - words.SECOND, to: gap.begin_ns }),
  ]);
  return near.flat().find((each) => each.rise === gap.rise && words.lost(each)) || gap;
}

/** A link from the overview picks a "loss", which becomes the gap that has its count. */
export async function placeOfLoss() {
  const gap = await findGap(place.id, BigInt(place.at));
  return gap ? gapPlace(await findCounted(gap)) : { pick: "gap" };
}

/** An alert about a late thread knows only its id, so it picks a "thread", which becomes that thread's row. */
export async function placeOfThread() {
  const at = BigInt(place.at);
  const found = await records("interval", { source: place.source, tid: place.id, from: at, to: at + 1n });
  const own = found.find((each) => each.row.model === "thread") || found[0];
  return own ? { pick: "interval", id: own.row.id } : { pick: "", id: "", at: "", until: "" };
}

/** @param {string} id @param {bigint} at @returns {Promise<Details | null>} */
async function explainGap(id, at) {
  const gap = await findGap(id, at);
  if (!gap) return null;
  // A thread that sleeps through a gap shows its contradiction only when it next runs.
  const about = { source: place.source, gap: id, from: gap.outer_begin_ns, limit: FINDINGS_MAX };
  const [contradictions, guesses, [recovery]] = await Promise.all([
    get("records", { ...about, types: "incoherence" }),
    get("records", { ...about, to: gap.outer_end_ns + words.SECOND, types: "inferred" }),
    records("recovery", { ...about, to: gap.outer_end_ns + 1n }),
  ]);
  const incoherences = /** @type {Incoherence[]} */ (contradictions.records);
  const inferred = /** @type {Inferred[]} */ (guesses.records);
  const rows = new Set(incoherences.map((each) => each.row.id));
  const findings = [...incoherences, ...inferred.filter((each) => !rows.has(each.row.id) && rows.add(each.row.id))];
  const items = findings.map((finding) =>
    tag(
      "a",
      { href: jump(repairPlace(finding)) },
      el("b", words.subjectName(finding.row)),
      el(
        "div.small.quiet",
        finding.type === "inferred" ? `inferred ${finding.name}` : finding.words
      )
    )
  );
  const counted = await findCounted(gap);
  const facts = [
    ["Cause", CAUSES[gap.cause] || gap.cause],
    ["Loss", counted === gap ? gapSize(gap) : tag("a", { href: jump(gapPlace(counted)) }, gapSize(gap))],
    ...(recovery ? [["Recovery", RECOVERIES[recovery.result] || recovery.result]] : []),
    ["Channel", gap.channel || "unknown"],
    ["From", exact(gap.begin_ns)],
    ["To", `${exact(gap.end_ns)} (${words.duration(gap.end_ns - gap.begin_ns)})`],
    ["Inferred", (guesses.cut ? "over " : "") + words.counted(inferred.length, "event")],
    ["Id", gap.id],
  ];
  return {
    title: gap.cpu === null ? "Gap" : `Gap on CPU ${gap.cpu}`,
    highlight: { from: gap.begin_ns, to: gap.end_ns },
    body: [
      definitions(facts),
      el("h3", "Repairs"),
      items.length ? el("div.findings", items) : empty("None. This gap has caused no incoherence so far."),
      (contradictions.cut || guesses.cut) && el("p.quiet.small", "There are more. gapwatch query lists them all."),
    ],
  };
}

/** @param {Interval} interval @param {bigint} from @param {bigint} to */
function whyOf({ row, state }, from, to) {
  const isWaiting = row.model === "thread" ? state !== "running" : state !== "none";
  if ((row.tid === null && words.CPU_MODELS.includes(row.model)) || (!isWaiting && !place.until)) return null;
  return get("why", { source: place.source, trace: row.trace, model: row.model, tid: row.tid, from, to });
}

/** @param {string} row @param {bigint} at @returns {Promise<Details | null>} */
async function explainInterval(row, at) {
  const [interval] = await records("interval", { source: place.source, row, from: at, to: at + 1n });
  if (!interval) return null;
  const isStretch = Boolean(place.until) && BigInt(place.until) > at;
  const [from, to] = isStretch ? [at, BigInt(place.until)] : [interval.begin_ns, interval.end_ns];
  const isWhole = from === interval.begin_ns && to === interval.end_ns;
  const why = await whyOf(interval, from, to);
  const onCpu = interval.state === "running" && interval.cpu !== null ? ` on CPU ${interval.cpu}` : "";
  const facts = [
    ...(isWhole ? [["State", interval.state_words + onCpu]] : []),
    ["From", exact(from)],
    ["To", exact(to)],
    ["Length", words.duration(to - from)],
    ...(["thread", "cpu"].includes(interval.row.model) ? [] : [["Model", interval.row.model]]),
  ];
  return {
    title: words.subjectName(interval.row),
    model: interval.row.model,
    highlight: { row, from, to },
    body: [
      why && (isStretch || why.explanation.trace) && el("p.lead", `${words.capital(why.explanation.summary)}.`),
      definitions(facts),
      isWhole && el("p", CERTAINTIES[interval.certainty]),
      isWhole && interval.certainty === "inferred" && confidenceLine(interval.confidence || 0),
      ...(why && why.explanation.trace ? explanationBody(why) : []),
    ],
  };
}

/**
 * @param {import("./types").Source} source @param {string} row Empty unless an interval was sought. @param {bigint} at
 * @returns {Promise<Details>}
 */
async function explainNothing(source, row, at) {
  const say = (/** @type {string} */ text) => ({ title: "Nothing here", body: [empty(text)], highlight: null });
  if (source.detail_from_ns && at < source.detail_from_ns) return say("Detail from this time is no longer kept.");
  if (source.begin_ns === null || at < source.begin_ns) return say("This is before the trace's first event.");
  if (source.end_ns === null || at > source.end_ns)
    return say(source.watched ? "This has not been analysed yet." : "This is after the trace's last event.");
  if (!row) return say("The store has no such record.");
  const [from, to] = [at - AROUND, at + AROUND];
  const [drawn] = (await get("timeline", { source: source.source, rows: row, from, to, width: 1 })).rows;
  if (drawn && drawn.events.length) {
    const events = words.counted(Math.round(drawn.events[0]), "event");
    const body = [
      el("p", `About ${events} read in the ${words.duration(to - from)} around ${words.clock(at, 6)}.`),
      el("p.quiet", "The trace does not say what this CPU ran."),
    ];
    return { title: "Events", body, highlight: { row, from, to } };
  }
  const pending = source.watched ? " Its latest state is stored when that ends, or at the next reporting period." : "";
  return say(`This row has no state at ${exact(at)}: it had not been seen yet, or had ended.${pending}`);
}

/** @param {import("./types").Source} source @returns {Promise<Details>} */
export async function explain(source) {
  const how = place.pick === "gap" ? explainGap : place.pick === "repair" ? explainRepair : explainInterval;
  const at = BigInt(place.at);
  return (await how(place.id, at)) || explainNothing(source, place.pick === "interval" ? place.id : "", at);
}

/**
 * What a click on a row means: the nearest marker, or else a gap, or else the interval.
 * @param {string} row @param {bigint} at @param {bigint} reach @param {{hasMarker: boolean, hasGap: boolean}} near
 */
export async function placeOfClick(row, at, reach, { hasMarker, hasGap }) {
  const about = { source: place.source, row, from: at - reach, to: at + reach + 1n };
  const distance = (/** @type {bigint} */ time) => Math.abs(Number(time - at));
  if (hasMarker) {
    const findings = (await Promise.all([records("incoherence", about), records("inferred", about)])).flat();
    const [nearest] = findings.sort((a, b) => distance(a.time_ns) - distance(b.time_ns));
    // One switch is drawn on the rows of a CPU and of two threads, and each has its own repair.
    if (nearest && distance(nearest.time_ns) <= reach) return { ...repairPlace(nearest), id: row };
  }
  const away = (/** @type {Gap} */ gap) => Math.max(0, Number(gap.begin_ns - at), Number(at - gap.end_ns));
  const [gap] = hasGap ? (await records("gap", about)).sort((a, b) => away(a) - away(b)) : [];
  return gap ? gapPlace(gap) : spanPlace(row, at);
}
