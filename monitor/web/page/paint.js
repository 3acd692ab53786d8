// Draws the timeline, its axis and its legend.

import { SECOND, clock, day, floorTo, zoneOffset } from "./words.js";

/** @typedef {{from: bigint, to: bigint}} View */
/** @typedef {{row?: string, from: bigint, to: bigint}} Highlight */
/** @typedef {CanvasRenderingContext2D} Pen */

export const ROW_HEIGHT = 28;
const BAR_TOP = 9;
const BAR_HEIGHT = 16;
const RESTING_HEIGHT = 3;
const DOUBT_HEIGHT = 5;
const MARKER_SPACING = 9;
const STAMP_SIDE = 13;
const RESTING = ["blocked", "idle", "none"];
const CERTAIN = 0;
const INFERRED = 1;
export const RECOVERED = 3;
const RECOVERED_HEIGHT = 2;
const ARROWS_MAX = 60;

/** @type {Record<string, string>} */
const STATE_COLOURS = {
  running: "active",
  busy: "active",
  runnable: "waiting",
  syscall: "other-1",
  irq: "other-2",
  softirq: "other-3",
};
const SPARE_COLOURS = ["active", "waiting", "other-1", "other-2", "other-3", "other-4"];
/** @type {string[]} */
let spareStates = [];

/**
 * Colours go by all of a source's states, so they are the same for every reader and in every view.
 * @param {string[]} states
 */
export function setStates(states) {
  spareStates = states.filter((state) => !RESTING.includes(state) && !Object.hasOwn(STATE_COLOURS, state)).sort();
}

/** @param {string} state */
function colourName(state) {
  if (RESTING.includes(state)) return "resting";
  if (Object.hasOwn(STATE_COLOURS, state)) return STATE_COLOURS[state];
  const place = spareStates.includes(state) ? spareStates.indexOf(state) : spareStates.length;
  return SPARE_COLOURS[place % SPARE_COLOURS.length];
}

/** @param {string[]} states */
export function groupByLook(states) {
  return [...new Set(states.map(colourName))].map((name) => states.filter((state) => colourName(state) === name));
}

/** @type {Map<string, string | CanvasPattern>} */
const styles = new Map();
/** @type {Map<string, HTMLCanvasElement>} */
const stamps = new Map();

export function forgetStyles() {
  styles.clear();
  stamps.clear();
}

/**
 * @param {string} name A colour of the theme, "hatch" or "dots".
 * @returns {string | CanvasPattern}
 */
function styleOf(name) {
  let found = styles.get(name);
  if (!found) {
    const isPattern = name === "hatch" || name === "dots";
    found = isPattern ? pattern(name) : getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    styles.set(name, found);
  }
  return found;
}

/** @param {string} name */
function pattern(name) {
  const tile = document.createElement("canvas");
  const side = name === "hatch" ? 6 : 4;
  const pen = prepare(tile, side, side);
  pen.fillStyle = pen.strokeStyle = styleOf(name === "hatch" ? "inferred" : "unknown");
  pen.lineWidth = 1.1;
  if (name === "hatch") pen.stroke(new Path2D("M-1 7L7-1M-1 1L1-1M5 7L7 5"));
  else pen.fillRect(1, 1, 1.5, 1.5);
  const made = /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
  made.setTransform(new DOMMatrix().scale(side / tile.width));
  return made;
}

/**
 * Clears a canvas, at the screen's own resolution.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function prepare(canvas, width, height) {
  const [wide, tall] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== tall) {
    Object.assign(canvas, { width: wide, height: tall });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.setTransform(wide / width, 0, 0, tall / height, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  return pen;
}

/** @param {Pen} pen @param {string} name @param {number[]} box */
function fill(pen, name, [x, y, width, height], alpha = 1) {
  pen.globalAlpha = alpha;
  pen.fillStyle = styleOf(name);
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

/** @param {string} kind */
function makeStamp(kind) {
  const stamp = document.createElement("canvas");
  const pen = prepare(stamp, STAMP_SIDE, STAMP_SIDE);
  const isInferred = kind === "inferred";
  const shape = new Path2D(isInferred ? "M6.5 1l4 4.5l-4 4.5l-4-4.5z" : "M2 2h9l-4.5 8z");
  pen.strokeStyle = styleOf("card");
  pen.fillStyle = styleOf(isInferred ? "inferred" : "bad");
  pen.lineWidth = 1.5;
  pen.stroke(shape);
  pen.fill(shape);
  stamps.set(kind, stamp);
  return stamp;
}

/**
 * Copying a picture is much faster than drawing the shape, and there can be thousands.
 * @param {Pen} pen @param {string} kind @param {number} x @param {number} y
 */
function marker(pen, kind, x, y) {
  pen.drawImage(stamps.get(kind) || makeStamp(kind), x - 6, y - 1, STAMP_SIDE, STAMP_SIDE);
}

/** @param {View} view @param {number} width @param {bigint} time */
export function xOf(view, width, time) {
  return (Number(time - view.from) / Number(view.to - view.from)) * width;
}

const STEPS = [
  ...Array.from({ length: 10 }, (_, power) => [1n, 2n, 5n].map((digit) => digit * 10n ** BigInt(power))).flat(),
  ...[10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].map((s) => BigInt(s) * SECOND),
  ...[1, 2, 7, 14, 30, 90, 365, 3650].map((days) => BigInt(days * 86400) * SECOND),
];

/**
 * Round local times, far enough apart for their labels.
 * @param {View} view @param {number} width
 */
function ticks(view, width) {
  const least = ((view.to - view.from) * 96n) / BigInt(Math.max(1, Math.round(width)));
  const step = STEPS.find((each) => each >= least) || least;
  const west = -zoneOffset();
  const times = [];
  for (let time = floorTo(view.from - west, step) + west; time < view.to; time += step) times.push(time);
  return { step, times };
}

/** @param {HTMLCanvasElement} canvas @param {View} view @param {number} width @param {Highlight | null} highlight */
export function paintAxis(canvas, view, width, highlight) {
  const pen = prepare(canvas, width, 39);
  const { step, times } = ticks(view, width);
  const decimals = Math.max(0, 10 - String(step).length);
  let heading = day(view.from); // It stands beside the axis.
  for (const time of times.filter((each) => each >= view.from)) {
    const x = Math.round(xOf(view, width, time));
    const [whole, fraction] = clock(time, decimals).split(".");
    const above = fraction ? whole : day(time);
    const below = fraction ? `.${fraction.replace(/(\d{3})(?=\d)/g, "$1 ")}` : whole;
    if (x + 5 + pen.measureText(below).width > width) break;
    fill(pen, "line", [x, above === heading ? 21 : 4, 1, 39]);
    pen.fillStyle = styleOf("text");
    if (above !== heading) pen.fillText(above, x + 5, 15);
    heading = above;
    pen.fillStyle = styleOf("quiet");
    pen.fillText(below, x + 5, 32);
  }
  if (highlight) fill(pen, "accent", across(view, width, highlight, 36, 3));
}

/** @param {View} view @param {number} width @param {View} part @param {number} y @param {number} height */
function across(view, width, part, y, height) {
  const [left, right] = [part.from, part.to].map((time) => Math.min(width + 2, Math.max(-2, xOf(view, width, time))));
  return [left, y, Math.max(1, right - left), height];
}

/**
 * Adds a rectangle to a flat list of them, or widens the last.
 * @param {number[]} list @param {number} x @param {number} y @param {number} width @param {number} height
 */
function addBox(list, x, y, width, height) {
  const last = list.length - 4;
  if (last >= 0 && list[last] + list[last + 2] === x && list[last + 1] === y && list[last + 3] === height) {
    list[last + 2] += width;
  } else {
    list.push(x, y, width, height);
  }
}

/**
 * Stacks the states of each span by their shares. Rectangles are gathered by fill, which is much faster to draw.
 * @param {Pen} pen @param {import("./types").Drawn} row @param {(column: number) => number} at @param {number} top
 */
function paintSpans(pen, row, at, top) {
  const names = ["resting", ...row.states.map(colourName), "card", "hatch", "dots", "recovered"];
  /** @type {number[][]} */
  const boxes = names.map(() => []);
  const [veils, hatches, dots, underlines] = boxes.slice(-4);
  const floor = top + BAR_TOP + BAR_HEIGHT;
  for (const span of row.spans) {
    const x = at(span[0]);
    const width = at(span[1]) - x;
    if (!width) continue;
    const certainty = span[2];
    const isKnown = certainty === CERTAIN || certainty === RECOVERED;
    let height = 0;
    for (let i = 0; i < row.states.length; i++) {
      if (!span[3 + i]) continue;
      if (names[1 + i] === "resting") {
        const thickness = isKnown ? RESTING_HEIGHT : DOUBT_HEIGHT;
        addBox(boxes[0], x, floor - thickness, width, thickness);
        continue;
      }
      const part = Math.min(BAR_HEIGHT - height, Math.max(2, Math.round((BAR_HEIGHT * span[3 + i]) / 100)));
      height += part;
      addBox(boxes[1 + i], x, floor - height, width, part);
    }
    if (certainty === RECOVERED) addBox(underlines, x, floor, width, RECOVERED_HEIGHT);
    if (isKnown) continue;
    height = Math.max(height, DOUBT_HEIGHT);
    addBox(veils, x, floor - height, width, height);
    addBox(certainty === INFERRED ? hatches : dots, x, floor - height, width, height);
  }
  boxes.forEach((list, i) => {
    pen.fillStyle = styleOf(names[i]);
    pen.globalAlpha = list === veils ? 0.25 : 1;
    for (let k = 0; k < list.length; k += 4) pen.fillRect(list[k], list[k + 1], list[k + 2], list[k + 3]);
  });
}

/**
 * @param {Pen} pen @param {import("./types").Drawn} row @param {(column: number) => number} at @param {number} top
 * @param {Record<string, string | null>} names
 */
function paintLabels(pen, row, at, top, names) {
  for (const [first, end, state, detail, cpu, inWords] of row.labels) {
    if (RESTING.includes(state)) continue;
    const left = Math.max(0, at(first));
    const texts =
      state === "busy" && detail
        ? [`${names[detail] || "thread"} (${detail})`, names[detail] || detail]
        : detail
          ? [inWords, inWords.replace(/^in /, "")]
          : [state === "running" && cpu !== null ? `running on CPU ${cpu}` : state, state];
    const text = texts.find((each) => pen.measureText(each).width + 10 < at(end) - left);
    if (detail) fill(pen, "card", [left, top + BAR_TOP, 1, BAR_HEIGHT]);
    if (!text) continue;
    // A pattern under the letters would make them hard to read.
    fill(pen, colourName(state), [left + 3, top + BAR_TOP + 2, pen.measureText(text).width + 4, BAR_HEIGHT - 4]);
    pen.fillStyle = styleOf("on-bar");
    pen.fillText(text, left + 5, top + BAR_TOP + 12);
  }
}

/** @param {Pen} pen @param {import("./types").Drawn} row @param {(column: number) => number} at @param {number} top */
function paintMarks(pen, row, at, top) {
  for (const kind of /** @type {const} */ (["inferred", "incoherences"])) {
    let last = -Infinity;
    for (const [first, end] of row[kind] || []) {
      for (let column = first; column < end; column++) {
        if (at(column) - last >= MARKER_SPACING) marker(pen, kind, (last = at(column)), top);
      }
    }
  }
}

/** @param {Pen} pen @param {number[]} from @param {number[]} to */
function arrow(pen, [x0, y0], [x1, y1]) {
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const barb = (/** @type {number} */ turn) => `${x1 - 7 * Math.cos(angle + turn)} ${y1 - 7 * Math.sin(angle + turn)}`;
  pen.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
  pen.fill(new Path2D(`M${x1} ${y1}L${barb(0.45)}L${barb(-0.45)}zM${x0 - 2} ${y0}a2 2 0 1 0 4 0a2 2 0 1 0-4 0`));
}

/**
 * Arrows are drawn only where all of them can be.
 * @param {import("./types").Picture} picture
 */
export function hasArrows({ rows }) {
  const count = rows.reduce((sum, row) => sum + (row.wakeups ? row.wakeups.length : Infinity), 0);
  return count > 0 && count <= ARROWS_MAX;
}

/**
 * An arrow from each waker to the thread that it woke. That of the selected stretch is always drawn, and comes from
 * the edge of the picture if its waker's row is out of sight.
 * @param {Pen} pen @param {import("./types").Picture} picture @param {string[]} ids
 * @param {(column: number) => number} at @param {{row: string, left: number, right: number} | null} picked
 */
function paintWakeups(pen, picture, ids, at, picked) {
  const middle = (/** @type {number} */ index) => index * ROW_HEIGHT + BAR_TOP + BAR_HEIGHT / 2;
  const showsAll = hasArrows(picture);
  for (const row of picture.rows) {
    const index = ids.indexOf(row.id);
    for (const [first, end, waker] of (index >= 0 && row.wakeups) || []) {
      const isPicked = picked && picked.row === row.id && at(end) > picked.left - 1.5 && at(end) < picked.right + 1.5;
      const from = ids.indexOf(waker);
      if (from === index || (!isPicked && (from < 0 || !showsAll))) continue;
      pen.fillStyle = pen.strokeStyle = styleOf(isPicked ? "accent" : "text");
      pen.lineWidth = isPicked ? 2 : 1;
      pen.globalAlpha = isPicked ? 1 : 0.45;
      const tip = middle(index) + ((from < index ? -1 : 1) * BAR_HEIGHT) / 2;
      arrow(pen, [at(first) + 0.5, from < 0 ? 0 : middle(from)], [at(end) + 0.5, tip]);
    }
  }
  pen.globalAlpha = 1;
}

/**
 * A gap is red, unless its events were recovered.
 * @param {{gaps: import("./types").Runs, recovered: import("./types").Runs}} runs
 * @returns {Array<[number, number, string]>}
 */
function gapBands({ gaps, recovered }) {
  /** @type {Array<[number, number, string]>} */
  const bands = [];
  let next = 0;
  for (const [first, end] of gaps) {
    let column = first;
    for (; next < recovered.length && recovered[next][0] < end; column = recovered[next++][1])
      bands.push([column, recovered[next][0], "bad"], [...recovered[next], "recovered"]);
    bands.push([column, end, "bad"]);
  }
  return bands.filter(([first, end]) => first < end);
}

/**
 * The picture may be of another range than the view, while a new one is on its way. It is then stretched to fit.
 * @param {HTMLCanvasElement} canvas
 * @param {{view: View, width: number, height: number, ids: string[], picture: import("./types").Picture | null,
 *   highlight: Highlight | null}} frame
 */
export function paintRows(canvas, { view, width, height, ids, picture, highlight }) {
  const pen = prepare(canvas, width, height);
  const bottom = ids.length * ROW_HEIGHT;
  for (const time of ticks(view, width).times) fill(pen, "wash", [Math.round(xOf(view, width, time)), 0, 1, bottom]);
  ids.forEach((_, i) => fill(pen, "wash", [0, (i + 1) * ROW_HEIGHT - 1, width, 1]));
  if (!picture) return;
  const left = xOf(view, width, picture.from_ns);
  const scale = (xOf(view, width, picture.to_ns) - left) / picture.width;
  const at = (/** @type {number} */ column) => Math.min(width + 9, Math.max(-9, Math.round(left + column * scale)));
  for (const [first, end, colour] of gapBands(picture))
    fill(pen, colour, [at(first), 0, at(end) - at(first), bottom], 0.06);
  const peak = Math.max(...picture.rows.map((row) => Math.max(0, ...row.events)));
  for (const row of picture.rows) {
    const top = ids.indexOf(row.id) * ROW_HEIGHT;
    if (top < 0) continue;
    for (const [first, end, colour] of gapBands(row)) {
      fill(pen, colour, [at(first), top, at(end) - at(first), ROW_HEIGHT - 1], 0.16);
      fill(pen, colour, [at(first), top + ROW_HEIGHT - 3, at(end) - at(first), 2]);
    }
    row.events.forEach((events, x) => {
      const tall = events && Math.max(2, (BAR_HEIGHT * events) / peak);
      if (tall) fill(pen, "events", [at(x), top + BAR_TOP + BAR_HEIGHT - tall, at(x + 1) - at(x), tall]);
    });
    paintSpans(pen, row, at, top);
    paintLabels(pen, row, at, top, picture.names);
    paintMarks(pen, row, at, top);
  }
  const [start, end] = highlight ? [highlight.from, highlight.to].map((time) => xOf(view, width, time)) : [];
  const picked = highlight && highlight.row ? { row: highlight.row, left: start, right: end } : null;
  paintWakeups(pen, picture, ids, at, picked);
  if (!highlight) return;
  const index = highlight.row ? ids.indexOf(highlight.row) : -1;
  const [x, y, wide, tall] = across(
    view,
    width,
    highlight,
    Math.max(0, index * ROW_HEIGHT),
    index < 0 ? bottom : ROW_HEIGHT - 1
  );
  pen.strokeStyle = styleOf("accent");
  pen.lineWidth = index < 0 ? 1 : 2;
  if (index >= 0 || !highlight.row)
    pen.strokeRect(Math.round(x) - 0.5, y - (index < 0 ? 1 : 0), Math.round(wide) + 1, tall);
}

/**
 * @param {HTMLCanvasElement} canvas @param {string} kind "state", or one of the legend's own.
 * @param {string} state
 */
export function paintSwatch(canvas, kind, state) {
  const pen = prepare(canvas, 20, 14);
  const box = [0, 1, 20, 12];
  if (kind === "inferred" || kind === "incoherences") return marker(pen, kind, 10, 2);
  if (kind === "wakeup") {
    pen.fillStyle = pen.strokeStyle = styleOf("quiet");
    arrow(pen, [2, 7], [20, 7]);
  } else if (kind === "gap" || kind === "recovered") {
    fill(pen, kind === "gap" ? "bad" : kind, box, 0.22);
    fill(pen, kind === "gap" ? "bad" : kind, [0, 11, 20, 2]);
  } else if (kind === "state") {
    fill(pen, colourName(state), RESTING.includes(state) ? [0, 6, 20, RESTING_HEIGHT] : box);
  } else {
    fill(pen, kind, box);
  }
}
