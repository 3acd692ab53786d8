// The first screen: is anything being lost, where, since when, and what should change?

import { get, records } from "./api.js";
import { byId, el, empty, meter, show, table, tag } from "./dom.js";
import { link, place, rangeLink } from "./place.js";
import { rangeOf, showRanges } from "./ranges.js";
import * as words from "./words.js";

/** @typedef {import("./types").Scene} Scene */
/** @typedef {import("./types").Alert} Alert */
/** @typedef {import("./types").Stream} Stream */
/** @typedef {import("./types").Range} Range */

const BUCKETS = 90;
const STREAMS_MAX = 64;
const ALERTS_MAX = 12;
const LOSS_RULES = ["events_lost", "loss_sustained", "loss_unrecovered"];
const BLIND_RULES = ["host_silent", "stream_stalled", "relay_gone", "session_held"];
/** @type {Record<string, string>} */
const DOUBTS = {
  no_events: "The trace has no events.",
  input_unread: "Some of it could not be read.",
  cpu_unobserved: "It has nothing from a CPU that threads ran on.",
  ended_full: "A stream ended with a full packet, so its last loss was never counted.",
  time_backwards: "Its time runs backwards.",
  switches_absent: "sched_switch is enabled, and never occurs.",
  processes_unread: "The relay may have withheld the end of a process's trace.",
  loss_uncounted: "Its tracer does not count lost events.",
  counter_narrow: "Its counter of lost events can wrap unseen.",
  events_skipped: "gapwatch fell behind and skipped some events.",
  counters_only: "Only the session daemon's counters were read.",
};

/** @param {string} id @param {bigint} at */
function gapLink(id, at) {
  return link({ view: "timeline", pick: "loss", id, at });
}

/** @param {Array<number | null>} cpus */
function onCpus(cpus) {
  const known = [...new Set(cpus)].flatMap((cpu) => (cpu === null ? [] : [cpu])).sort((a, b) => a - b);
  return known.length ? ` on CPU${known.length > 1 ? "s" : ""} ${words.list(known)}` : "";
}

/**
 * @param {Scene} scene @param {Alert[]} alerts @param {Stream[]} streams Over all of the source's time.
 * @param {Array<import("./types").Gap | undefined>} ends The first gap and the latest.
 * @returns {[string, string, string]} A tone, a headline and a sentence.
 */
function judge({ source, isLive, now }, alerts, streams, [first, latest]) {
  const firing = alerts.filter((alert) => alert.status === "firing");
  const losing = isLive ? firing.filter((alert) => LOSS_RULES.includes(alert.rule)) : [];
  const lossy = streams.filter((stream) => stream.gaps).map((stream) => stream.cpu);
  const lost = words.lost(source);
  const age = latest && isLive ? words.floorTo(now - latest.end_ns, words.SECOND) : 0n;
  const ago = age > 0n ? `, ${words.duration(age)} ago` : "";
  const since = losing.map((alert) => alert.begin_ns).find(Boolean) || (first && first.begin_ns);
  const when =
    since && latest
      ? `The loss began at ${words.moment(since)}. The latest gap was at ${words.clock(latest.end_ns, 0)}${ago}.`
      : "";
  const doubts = source.doubts.map((name) => DOUBTS[name] || `${name}.`).join(" ");
  const past = lost ? `Before that, ${lost} were lost.` : "Nothing was lost before that.";
  const blind = firing.find((alert) => BLIND_RULES.includes(alert.rule));
  if ((blind && (source.state === "live" || blind.rule === "session_held")) || source.silent) {
    return ["bad", "Nothing is coming in, so loss cannot be ruled out", `${blind ? `${blind.message}. ` : ""}${past}`];
  }
  if (words.unwatched(source)) return ["warn", words.unwatched(source), `Loss since then is unknown. ${past}`];
  const cpus = [...losing.flatMap((alert) => alert.cpus || []), ...(latest ? [latest.cpu] : [])];
  if (words.isWhollyRecovered(source) && source.complete && !doubts)
    return [firing.length ? "warn" : "good", `${lost} lost, and all recovered`, when];
  if (source.losing || losing.length) return ["bad", `Losing events${onCpus(cpus)}`, when];
  if (lost && isLive) return ["warn", `${lost} lost earlier`, when];
  if (lost) return ["bad", `${lost} lost${onCpus(lossy)}`, `${when} ${doubts}`.trim()];
  if (source.gaps) return ["warn", `${words.counted(source.gaps, "gap")}, of unknown size`, when];
  if (!source.complete) return ["warn", "No loss found, but not everything could be read", "See gapwatch's own log."];
  if (doubts) return ["warn", "No loss was seen, but it cannot be ruled out", doubts];
  if (firing.length) return ["warn", `No loss, but ${words.counted(firing.length, "alert")} firing`, firing[0].message];
  if (source.begin_ns === null || source.end_ns === null) return ["", "No events yet", "The session is being watched."];
  const span = `From ${words.moment(source.begin_ns)} to ${words.moment(source.end_ns)}.`;
  if (source.incoherences)
    return ["warn", `No loss, but ${words.counted(source.incoherences, "incoherence")}`, span];
  return ["good", isLive ? "No loss so far" : "Nothing was lost", span];
}

/** @type {(...facts: Parameters<typeof judge>) => void} */
const showVerdict = (scene, alerts, streams, ends) => {
  const [tone, headline, sentence] = judge(scene, alerts, streams, ends);
  const { source } = scene;
  const latest = ends[1];
  const figures = [
    [words.count(source.events), "events read"],
    source.events_lost || !source.packets_lost
      ? [words.count(source.events_lost), `lost (${words.lostShare(source)})`]
      : [words.count(source.packets_lost), "packets lost"],
    ...(source.events_recovered ? [[words.count(source.events_recovered), "recovered"]] : []),
    [words.count(source.gaps), "gaps"],
    [words.count(source.inferred), "events inferred"],
  ];
  show(
    "verdict",
    el(
      `div.verdict.${tone}`,
      el(
        "div",
        el("h1", headline),
        el("p", sentence, " ", latest && tag("a", { href: gapLink(latest.id, latest.begin_ns) }, "Show it"))
      ),
      el(
        "div.figures",
        figures.map(([figure, name]) => el("div", el("b", figure), name))
      )
    )
  );
};

/**
 * Events from below and lost ones on top of them, over a band wherever there is a gap.
 * @param {Stream} stream @param {number} peak
 */
function chart({ series }, peak) {
  const paths = { lossy: "", events: "", lost: "" };
  series.events.forEach((events, x) => {
    const kept = (100 * events) / peak;
    const missing = series.events_lost[x] ? Math.max(5, (100 * series.events_lost[x]) / peak) : 0;
    const isLossy = missing || series.packets_lost[x] || series.gaps[x];
    if (isLossy) paths.lossy += `M${x} 0h1v105h-1z`;
    if (events) paths.events += `M${x + 0.1} 105h.8v${-Math.max(2, kept).toFixed(1)}h-.8z`;
    if (isLossy) paths.lost += `M${x + 0.1} ${(105 - kept).toFixed(1)}h.8v${-(missing || 5).toFixed(1)}h-.8z`;
  });
  return tag(
    "svg.chart",
    { viewBox: `0 0 ${series.events.length} 105`, preserveAspectRatio: "none", role: "img" },
    el("title", "Events read, averaged over each packet, and in red those lost. Click to go to that moment."),
    Object.entries(paths).map(([kind, d]) => tag(`path.${kind}`, { d }))
  );
}

/**
 * A session has a trace for each user or process, and each has its own stream on every CPU.
 * @param {Stream[]} streams In the server's order, which keeps those together.
 */
function mergeTraces(streams) {
  /** @type {Stream[]} */
  const merged = [];
  for (const stream of streams) {
    const sum = merged[merged.length - 1];
    if (!sum || sum.cpu !== stream.cpu || sum.channel !== stream.channel) {
      merged.push({ ...stream, series: { ...stream.series } });
      continue;
    }
    for (const key of /** @type {const} */ (["events", "events_lost", "packets_lost", "gaps"])) {
      if (stream[key] !== null) sum[key] = Number(sum[key]) + Number(stream[key]);
      sum.series[key] = sum.series[key].map((count, x) => count + stream.series[key][x]);
    }
  }
  return merged;
}

/** @type {Range} */
let charted = { from_ns: 0n, to_ns: 1n };

/** @param {Range & {streams: Stream[]}} rates */
function showRates(rates) {
  charted = rates;
  if (!rates.streams.length) return show("rates", empty("This range has no loss, and no counts of events."));
  const seconds = Number(rates.to_ns - rates.from_ns) / 1e9;
  const byLoss = (/** @type {Stream} */ a, /** @type {Stream} */ b) => b.events_lost - a.events_lost || b.gaps - a.gaps;
  const streams = rates.streams.length > 8 ? [...rates.streams].sort(byLoss).slice(0, STREAMS_MAX) : rates.streams;
  const peak = Math.max(
    1,
    ...streams.flatMap(({ series }) => series.events.map((n, x) => n + Number(series.events_lost[x])))
  );
  const hasChannels = new Set(streams.map((stream) => stream.channel)).size > 1;
  const rows = streams.map((stream) => {
    const tone = stream.gaps ? "bad" : "quiet";
    const missing = stream.events_lost || !stream.packets_lost ? words.count(stream.events_lost) : words.lost(stream);
    return el(
      "tr",
      el("td.name", words.cpuName(stream.cpu), hasChannels && el("span.quiet", ` ${stream.channel || ""}`)),
      el("td.number", stream.events === null ? "unknown" : words.brief(stream.events / seconds)),
      el(
        `td.number.${tone}`,
        stream.packets_lost && !stream.events_lost ? "unknown" : words.brief(stream.events_lost / seconds)
      ),
      el(`td.number.${tone}`, missing),
      el(`td.number.${tone}`, words.lostShare(stream)),
      el("td.wide", chart(stream, peak))
    );
  });
  const grid = table(
    [hasChannels ? "" : streams[0].channel || "", ">Events/s", ">Lost/s", ">Lost", ">Share", ""],
    rows
  );
  const ends = [
    words.clock(rates.from_ns, 0),
    words.duration(rates.to_ns - rates.from_ns),
    words.clock(rates.to_ns, 0),
  ];
  grid.querySelectorAll("th")[5].append(
    el(
      "div.ends",
      ends.map((text) => el("span", text))
    )
  );
  const hidden = rates.streams.length - streams.length;
  show(
    "rates",
    el("div.scroll", grid),
    el("p.quiet.small", "Each packet's events are spread evenly over its time, so a short burst may not show."),
    hidden > 0 && el("p.quiet.small", `${words.counted(hidden, "stream")} with less loss are not shown.`)
  );
}

/** @param {Alert} alert */
function alertLink({ gaps, begin_ns: begin, end_ns: end, tids, explanation }) {
  if (begin === null || end === null) return null;
  if (explanation && tids && tids.length) {
    const href = link({ view: "timeline", pick: "thread", id: tids[0], at: begin, until: end });
    return tag("a.button", { href }, "Show why");
  }
  if (gaps && gaps.length) return tag("a.button", { href: gapLink(gaps[0], begin) }, "Show gap");
  return tag("a.button", { href: rangeLink(begin - 1000000n, end + 1000000n) }, "Show");
}

/** @param {{alerts: Alert[], total: number}} all */
function showAlerts({ alerts, total }) {
  const rows = alerts.map((alert) => {
    const isFiring = alert.status === "firing";
    const raised = words.moment(BigInt(Date.parse(alert.time) || 0) * 1000000n);
    const about = [alert.severity, alert.source !== place.source && alert.source, `raised ${raised}`].filter(Boolean);
    return el(
      "div.alert",
      el(`span.badge.${isFiring ? "bad" : ""}`, alert.status),
      el("div", el("b", alert.rule), el("span.quiet.small", ` · ${about.join(" · ")}`), el("p", alert.message)),
      alertLink(alert)
    );
  });
  const older = total - alerts.length;
  show(
    "alerts",
    rows.length ? rows : empty("No alert has been raised."),
    older > 0 && el("p.quiet.small", `And ${words.count(older)} older. gapwatch query lists them all.`)
  );
}

/** @param {string} commands @param {string} note */
function recipe(commands, note) {
  return el(
    "div.recipe",
    el("pre", commands),
    el("div.title", el("span.quiet.small", note), tag("button", { "data-copy": "" }, "Copy"))
  );
}

/**
 * Sets command-line options apart, and keeps each on one line.
 * @param {string} sentence
 */
function withOptions(sentence) {
  const parts = sentence.split(/(?<= )(--recover \w+|--[a-z-]+(?:=\w+)?)/);
  return parts.map((part, i) => (i % 2 ? el("code.option", part) : part));
}

/** @param {import("./types").Advice | null} advice @param {import("./types").Source} source */
function showAdvice(advice, source) {
  const nothing = source.gaps ? "There is no advice for this loss." : "Nothing. The buffers have kept up.";
  const isRunning = source.state === "live";
  const effect =
    advice && advice.interrupts_tracing ? "This interrupts tracing for a moment." : "This does not interrupt tracing.";
  show(
    "advice",
    advice && advice.message ? el("p", withOptions(advice.message)) : empty(nothing),
    !isRunning && advice && advice.recipe && el("p.quiet.small", "This session has ended. Use this next time."),
    isRunning && advice && advice.priority && recipe(advice.priority, "Try this first. It costs no memory."),
    isRunning &&
      advice &&
      advice.recipe &&
      recipe(advice.recipe, words.unwatched(source) ? "Use this if the session still runs." : effect),
    advice && advice.enable && recipe(advice.enable, "With these events, more could be checked.")
  );
  /** @param {string} heading @param {import("./types").Busy[]} busy */
  const ranking = (heading, busy) =>
    busy.length > 0 &&
    table(
      [heading, "", ">Bytes"],
      busy.map(({ name, share }) =>
        el(
          "tr",
          el("td.name", el("code", name)),
          el("td.wide", meter([1, "track"], [share, "events"])),
          el("td.number", words.percent(share))
        )
      )
    );
  show(
    "noisiest",
    advice && advice.events.length
      ? [
          ranking("Event", advice.events),
          ranking("Program", advice.programs),
          el("p.quiet.small", "Shares of the packets that were sampled."),
        ]
      : empty(source.gaps ? "No packets have been sampled." : "They are counted around a loss.")
  );
}

/** @param {import("./types").Api["threads"]} all */
function showThreads({ threads, from_ns: from, to_ns: to }) {
  if (!threads.length) return show("threads");
  const peak = Math.max(1, ...threads.map(({ cpu_ns: cpu }) => cpu.max));
  const rows = threads.map(({ tid, comm, presumed_gone: isGone, cpu_ns: cpu }) =>
    el(
      "tr",
      el(
        "td.name",
        tag("a", { href: link({ view: "timeline", filter: tid }) }, comm || "thread"),
        el("span.quiet.small", ` ${tid}`)
      ),
      el("td.wide", meter([cpu.max / peak, "doubt"], [cpu.min / peak, "sure"])),
      el("td.number", (cpu.min === cpu.max && !isGone ? "" : "≈ ") + words.duration(cpu.estimate)),
      el(
        "td.number.quiet.small",
        isGone
          ? `${words.duration(cpu.min)} or more: its end was lost`
          : cpu.min === cpu.max
          ? "exact"
          : `${words.duration(cpu.min)} to ${words.duration(cpu.max)}`
      )
    )
  );
  show(
    "threads",
    el("h2", "Busiest threads"),
    table([`Over ${words.duration(to - from)}`, "", ">CPU time", ">Bounds"], rows)
  );
}

let shownSource = "";

/** @param {Scene} scene */
export async function showOverview(scene) {
  const { source } = scene.source;
  const range = rangeOf(scene);
  showRanges("ranges", scene);
  if (source !== shownSource) {
    for (const id of ["rates", "alerts", "advice", "noisiest"]) show(id, empty("Loading…"));
    for (const id of ["verdict", "threads"]) show(id);
  }
  shownSource = source;
  const headline = async () => {
    const [rates, whole, alerts, [first], [latest]] = await Promise.all([
      get("rates", { ...range, buckets: BUCKETS }),
      range.last && !scene.isLive ? get("rates", { source, buckets: 1 }) : null,
      get("alerts", { source, limit: ALERTS_MAX }),
      records("gap", { source, limit: 1 }),
      records("gap", { source, latest: 1 }),
    ]);
    showVerdict(scene, alerts.alerts, (whole || rates).streams, [first, latest]);
    showRates({ ...rates, streams: mergeTraces(rates.streams) });
    showAlerts(alerts);
    showThreads(await get("threads", { ...range, limit: 6 }));
  };
  const advice = get("advice", { source }).then(({ advice: [one] }) =>
    showAdvice(one ? one.advice : null, scene.source)
  );
  await Promise.all([headline(), advice]);
}

/** @param {HTMLElement} button */
async function copy(button) {
  const commands = /** @type {Element} */ (button.closest(".recipe")).children[0];
  /** @type {Selection} */ (getSelection()).selectAllChildren(commands);
  try {
    await navigator.clipboard.writeText(commands.textContent || "");
    button.textContent = "Copied";
  } catch {
    // Only a page on loopback or HTTPS may write to the clipboard.
    button.textContent = "Press Ctrl+C";
  }
}

export function startOverview() {
  byId("overview").addEventListener("click", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    const clicked = target.closest(".chart");
    if (target.hasAttribute("data-copy")) copy(target);
    if (!clicked) return;
    const box = clicked.getBoundingClientRect();
    const bucket = BigInt(Math.floor(((event.clientX - box.left) / box.width) * BUCKETS));
    const edge = (/** @type {bigint} */ n) =>
      charted.from_ns + ((charted.to_ns - charted.from_ns) * n) / BigInt(BUCKETS);
    location.hash = rangeLink(edge(bucket - 1n), edge(bucket + 2n));
  });
}
