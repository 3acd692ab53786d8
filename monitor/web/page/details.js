// Explains what is selected: a gap, a repair or an interval.

import { get, records } from "./api.js";
import { definitions, el, empty, meter, tag } from "./dom.js";
import { link, place } from "./place.js";
import * as words from "./words.js";

/** @typedef {import("./types").Gap} Gap */
/** @typedef {import("./types").Incoherence} Incoherence */
/** @typedef {import("./types").Inferred} Inferred */
/** @typedef {import("./types").Interval} Interval */
/** @typedef {import("./paint.js").Highlight} Highlight */
/** @typedef {{title: string, body: import("./dom.js").Child[], highlight: Highlight | null, model?: string}} Details */

const FINDINGS_MAX = 200;
const STEPS_MAX = 12;
const AROUND = 500000n;

/** @type {Record<string, string>} */
const CAUSES = {
  discarded: "The buffer was full, so the tracer discarded events.",
  packets_missing: "Whole packets were overwritten or removed before they were read.",
  detached: "gapwatch was not reading at the time.",
  undecodable: "A part of the trace could not be decoded.",
  cleared: "The session was cleared with lttng clear.",
};

/** @type {Record<string, string>} */
const EVIDENCE = {
  contradiction: "a later event cannot have happened without it",
  frequency: "it is on the model's most travelled path",
  habit: "it followed the same events before",
  count: "it makes up the number of events lost",
  other_cpu: "another CPU recorded its cause or effect",
  period: "the thread runs at regular times",
};

/** @type {Record<string, string>} */
const CERTAINTIES = {
  certain: "Certain: true whatever was lost.",
  inferred: "Inferred: the best guess.",
  unknown: "Unknown: there is no evidence.",
};

/** @param {bigint} time */
const exact = (time) => words.clock(time, 9);

/** @param {Incoherence | Inferred} finding */
export function repairPlace(finding) {
  return { pick: "repair", id: finding.row.id, at: String(finding.time_ns) };
}

/**
 * A link that keeps the rows as they are, and lets the range fit what it leads to.
 * @param {Partial<typeof place>} to
 */
export function jump(to) {
  return link({ ...place, from: "", to: "", follow: "", ...to });
}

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

/** @param {Gap} gap */
export function gapPlace(gap) {
  return { pick: "gap", id: gap.id, at: String(gap.begin_ns) };
}

/** A link from the overview picks a "loss", which becomes the gap that has its count. */
export async function placeOfLoss() {
  const gap = await findGap(place.id, BigInt(place.at));
  return gap ? gapPlace(await findCounted(gap)) : { pick: "gap" };
}

/** @param {Gap} gap */
function gapSize(gap) {
  if (words.lost(gap)) return `${words.lost(gap)} lost`;
  return gap.rise ? "Shares its count with a nearby gap" : "An unknown number of events lost";
}

/** @param {string} id @param {bigint} at @returns {Promise<Details | null>} */
async function explainGap(id, at) {
  const gap = await findGap(id, at);
  if (!gap) return null;
  // A thread that sleeps through a gap shows its contradiction only when it next runs.
  const about = { source: place.source, gap: id, from: gap.outer_begin_ns, limit: FINDINGS_MAX };
  const [contradictions, guesses] = await Promise.all([
    get("records", { ...about, types: "incoherence" }),
    get("records", { ...about, to: gap.outer_end_ns + words.SECOND, types: "inferred" }),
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
      items.length ? el("div.findings", items) : empty("None so far. No recorded event contradicts what was known."),
      (contradictions.cut || guesses.cut) && el("p.quiet.small", "There are more. gapwatch query lists them all."),
    ],
  };
}

/** @param {number} confidence */
function confidenceLine(confidence) {
  return el("div.confidence", `Confidence ${words.percent(confidence)}`, meter([1, "track"], [confidence, "guess"]));
}

/** @param {Inferred} event @param {Interval[]} intervals */
function inferredStep(event, intervals) {
  const after = intervals.find((interval) => interval.begin_ns === event.time_ns);
  const fields = Object.entries(event.fields)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${value}`);
  return el(
    "li.step-inferred",
    el("h3", `Inferred at ${exact(event.time_ns)}`),
    el("p", el("b", event.name), after && ` → ${after.state_words}`),
    fields.length > 0 && el("p", el("code", fields.join(" "))),
    confidenceLine(event.confidence),
    el("p.small.quiet", `Evidence: ${event.evidence.map((name) => EVIDENCE[name] || name).join("; ")}.`),
    el("p.small.quiet", `It can be anywhere from ${exact(event.earliest_ns)} to ${exact(event.latest_ns)}.`)
  );
}

/**
 * The findings of one row that one gap accounts for.
 * @param {string} row @param {bigint} at
 */
async function findRepair(row, at) {
  const about = { source: place.source, row };
  const isOwn = (/** @type {Incoherence | Inferred} */ finding) => finding.row.id === row;
  const [later, here] = await Promise.all([
    records("incoherence", { ...about, from: at, limit: 20 }),
    records("inferred", { ...about, from: at, to: at + 1n }),
  ]);
  const next = later.find(isOwn);
  const anchor = next && next.time_ns === at ? next : here.find((each) => isOwn(each) && each.time_ns === at);
  if (!anchor) return null;
  const isNear = next && (anchor.type === "incoherence" || anchor.gap || next.time_ns <= anchor.latest_ns);
  const incoherence = next && isNear && next.gap === anchor.gap ? next : null;
  const gap = anchor.gap ? await findGap(anchor.gap, at) : null;
  const last = incoherence ? incoherence.time_ns : gap && gap.outer_end_ns > at ? gap.outer_end_ns : at;
  const from = gap && gap.outer_begin_ns < at ? gap.outer_begin_ns : at;
  const path = (await records("inferred", { ...about, gap: anchor.gap, from, to: last + 1n }))
    .filter(
      (each) => (isOwn(each) || each.row.model === anchor.row.model) && each.gap === anchor.gap && each.time_ns <= last
    )
    .sort((a, b) => Number(a.time_ns - b.time_ns));
  return { subject: anchor.row, incoherence, gap, path, last };
}

/** @param {string} row @param {bigint} at @returns {Promise<Details | null>} */
async function explainRepair(row, at) {
  const repair = await findRepair(row, at);
  if (!repair) return null;
  const { subject, incoherence, gap, path, last } = repair;
  const first = [at, ...path.map((event) => event.time_ns), ...(gap ? [gap.begin_ns] : [])].reduce((a, b) =>
    a < b ? a : b
  );
  const intervals = await records("interval", { source: place.source, row, from: first - 1n, to: last + 1n });
  const before = intervals.find((interval) => interval.begin_ns < first);
  const believed = incoherence || before;
  const steps = path.map((event) => inferredStep(event, intervals));
  if (steps.length > STEPS_MAX) {
    const skipped = steps.length - STEPS_MAX;
    steps.splice(
      STEPS_MAX / 2,
      skipped,
      el("li.step-inferred", el("h3", `${words.counted(skipped, "more inferred event")}`))
    );
  }
  const story = el(
    "ol.steps",
    el(
      "li.step-before",
      el("h3", incoherence ? "Last coherent state" : `State before${before ? ` (${before.certainty})` : ""}`),
      el("p", el("b", believed ? believed.state_words : "unknown"))
    ),
    el(
      "li.step-gap",
      el("h3", gap ? `Gap on ${words.cpuName(gap.cpu)} at ${exact(gap.begin_ns)}` : "No gap explains this"),
      gap
        ? el(
            "p",
            tag("a", { href: jump(gapPlace(gap)) }, gapSize(gap)),
            ` in ${words.duration(gap.end_ns - gap.begin_ns)}`
          )
        : el("p", "The session may filter its events, or the model may not fit the program.")
    ),
    steps.length ? steps : el("li.step-inferred", el("h3", "No event was inferred")),
    incoherence &&
      el(
        "li.step-contradiction",
        el("h3", `Contradicted at ${exact(incoherence.time_ns)}`),
        el("p", el("b", incoherence.event), incoherence.cpu !== null && ` on CPU ${incoherence.cpu}`),
        el("p.small.quiet", `This recorded event cannot happen in the state “${incoherence.state_words}”.`)
      )
  );
  return {
    title: `Repair of ${words.subjectName(subject)}`,
    model: subject.model,
    highlight: { row, from: first, to: last },
    body: [el("p.quiet", "Model ", el("code", subject.model)), story],
  };
}

/** @param {string} row @param {bigint} at @returns {Promise<Details | null>} */
async function explainInterval(row, at) {
  const [interval] = await records("interval", { source: place.source, row, from: at, to: at + 1n });
  if (!interval) return null;
  const facts = [
    [
      "State",
      interval.state_words + (interval.state === "running" && interval.cpu !== null ? ` on CPU ${interval.cpu}` : ""),
    ],
    ["From", exact(interval.begin_ns)],
    ["To", exact(interval.end_ns)],
    ["Length", words.duration(interval.end_ns - interval.begin_ns)],
    ["Model", interval.row.model],
  ];
  return {
    title: words.subjectName(interval.row),
    model: interval.row.model,
    highlight: { row, from: interval.begin_ns, to: interval.end_ns },
    body: [
      definitions(facts),
      el("p", CERTAINTIES[interval.certainty]),
      interval.certainty === "inferred" && confidenceLine(interval.confidence || 0),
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
    if (nearest && distance(nearest.time_ns) <= reach) return repairPlace(nearest);
  }
  const away = (/** @type {Gap} */ gap) => Math.max(0, Number(gap.begin_ns - at), Number(at - gap.end_ns));
  const [gap] = hasGap ? (await records("gap", about)).sort((a, b) => away(a) - away(b)) : [];
  return gap ? gapPlace(gap) : { pick: "interval", id: row, at: String(at) };
}
