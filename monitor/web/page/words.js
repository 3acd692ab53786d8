// Numbers and times in words. A time is a BigInt of nanoseconds: a double would be up to 128 ns out.

export const SECOND = 1000000000n;
export const CPU_MODELS = ["cpu", "irq", "softirq"];

/** @param {number | string} value */
export function count(value) {
  return BigInt(value).toLocaleString("en-US");
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
function threeDigits(value) {
  return String(Number(value.toPrecision(3)));
}

/**
 * 1.2k, 35M.
 * @param {number} value
 */
export function brief(value) {
  if (value >= 999500) return `${threeDigits(value / 1e6)}M`;
  return value >= 999.5 ? `${threeDigits(value / 1e3)}k` : threeDigits(value);
}

/**
 * Reads 0% or 100% only if it is exactly that.
 * @param {number} share
 */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

/** @type {Array<[number, string]>} */
const UNITS = [
  [86400e9, "d"],
  [3600e9, "h"],
  [60e9, "min"],
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** @param {bigint | number} ns */
export function duration(ns) {
  const [size, unit] = UNITS.find(([least]) => Number(ns) >= least * 0.9995) || [1, "ns"];
  return `${threeDigits(Number(ns) / size)}\u00a0${unit}`;
}

/** @param {bigint} value @param {bigint} step */
export function floorTo(value, step) {
  return value - (((value % step) + step) % step);
}

let offsetSeconds = 0;

/**
 * All times are shown in the server's zone, which the text of its alerts has too.
 * @param {number} seconds East of UTC.
 */
export function setZone(seconds) {
  offsetSeconds = seconds;
}

export function zoneOffset() {
  return BigInt(offsetSeconds) * SECOND;
}

/**
 * A date whose UTC fields are the time in that zone.
 * @param {bigint} ns
 */
function toDate(ns) {
  return new Date(Number(floorTo(ns + zoneOffset(), SECOND) / 1000000n));
}

/** @param {number[]} parts @param {string} separator */
function twoDigits(parts, separator) {
  return parts.map((part) => String(part).padStart(2, "0")).join(separator);
}

/**
 * The time of day.
 * @param {bigint} ns @param {number} decimals
 */
export function clock(ns, decimals = 3) {
  const at = toDate(ns);
  const fraction = String(ns - floorTo(ns, SECOND))
    .padStart(9, "0")
    .slice(0, decimals);
  return twoDigits([at.getUTCHours(), at.getUTCMinutes(), at.getUTCSeconds()], ":") + (decimals ? `.${fraction}` : "");
}

/** @param {bigint} ns */
export function exact(ns) {
  return clock(ns, 9);
}

/** @param {string} text */
export function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/** @param {bigint} ns */
export function day(ns) {
  const at = toDate(ns);
  return twoDigits([at.getUTCFullYear(), at.getUTCMonth() + 1, at.getUTCDate()], "-");
}

/**
 * The time of day, after its date unless that is today.
 * @param {bigint} ns
 */
export function moment(ns, decimals = 0) {
  const isToday = day(ns) === day(BigInt(Date.now()) * 1000000n);
  return isToday ? clock(ns, decimals) : `${day(ns)} ${clock(ns, decimals)}`;
}

export function zone() {
  const east = Math.round(offsetSeconds / 60);
  const offset = twoDigits([Math.floor(Math.abs(east) / 60), Math.abs(east) % 60], ":");
  return east ? `UTC${east > 0 ? "+" : "−"}${offset}` : "UTC";
}

/**
 * "0, 1 and 3", or the first few of a long list.
 * @param {Array<string | number>} items
 */
export function list(items, most = 6) {
  if (items.length > most) return `${items.slice(0, most - 1).join(", ")} and ${items.length - most + 1} more`;
  return items.length > 1 ? `${items.slice(0, -1).join(", ")} and ${items[items.length - 1]}` : items.join("");
}

/** @param {{events_lost: number | null, packets_lost: number | null}} loss */
export function lost({ events_lost: events, packets_lost: packets }) {
  return [events && counted(events, "event"), packets && counted(packets, "packet")].filter(Boolean).join(" and ");
}

/**
 * Missing packets hold events that nobody counted.
 * @param {import("./types").Counts | import("./types").Stream} counts
 */
export function lostShare({ events, events_lost: missing, packets_lost: packets }) {
  if (!missing) return packets ? "unknown" : "0%";
  if (events === null) return "unknown";
  return (packets ? "over " : "") + percent(missing / (Number(missing) + Number(events)));
}

/** @param {import("./types").Source} source */
export function isWhollyRecovered({ gaps, gaps_recovered: recovered }) {
  return gaps > 0 && recovered === gaps;
}

/**
 * Why what is shown of a session that has not ended may be out of date, or nothing if it is being watched.
 * @param {import("./types").Source} source
 */
export function unwatched({ state, watched, updated_ns: updated }) {
  if (state !== "live" || watched) return "";
  if (watched === null) return `Not known to be watched${updated ? `; last heard at ${moment(updated)}` : ""}`;
  return `Not watched${updated ? ` since ${moment(updated)}` : ""}`;
}

/** @param {number | null} cpu */
export function cpuName(cpu) {
  return cpu === null ? "All CPUs" : `CPU ${cpu}`;
}

/** @param {import("./types").Subject} subject */
export function subjectName({ model, tid, comm, key }) {
  if (CPU_MODELS.includes(model)) return key === null ? "All CPUs" : `CPU ${key}`;
  if (tid === null || (key !== null && key !== String(tid))) return `${model} ${key}`;
  return `${comm || (model === "syscall" ? "thread" : model)} (${tid})`;
}
