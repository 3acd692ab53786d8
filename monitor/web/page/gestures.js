// Turns the mouse, touch and the keyboard into moves of the timeline. Places are shares of the plot's width.

import { byId } from "./dom.js";

/**
 * @typedef {object} Moves
 * @property {(factor: number, around: number) => void} zoom
 * @property {(by: number) => void} pan
 * @property {(from: number, to: number, isDone: boolean) => void} brush
 * @property {(at: number, y: number) => void} pick
 * @property {(name: string) => void} act
 */

const DRAG_PIXELS_MIN = 4;
const DOUBLE_CLICK_MS = 400;

/** @type {Record<string, string>} */
const KEYS = {
  "+": "in",
  "=": "in",
  w: "in",
  "-": "out",
  s: "out",
  0: "all",
  f: "follow",
  "/": "filter",
  Escape: "close",
  ArrowLeft: "left",
  a: "left",
  ArrowRight: "right",
  d: "right",
  ArrowUp: "up",
  ArrowDown: "down",
  g: "next-gap",
  G: "previous-gap",
  j: "row-below",
  k: "row-above",
  n: "next-interval",
  p: "previous-interval",
  r: "next-repair",
  R: "previous-repair",
};

/** @param {MouseEvent} event */
function shareOf(event) {
  const box = byId("plot").getBoundingClientRect();
  return (event.clientX - box.left) / box.width;
}

/**
 * @param {HTMLElement} target
 * @param {(start: number, previous: number, now: number, isDone: boolean) => void} onDrag
 * @param {(event: PointerEvent) => void} onClick
 */
function watchDrags(target, onDrag, onClick) {
  /** @type {{x: number, start: number, previous: number, isDrag: boolean} | null} */
  let held = null;
  target.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    target.setPointerCapture(event.pointerId);
    held = { x: event.clientX, start: shareOf(event), previous: shareOf(event), isDrag: false };
  });
  target.addEventListener("pointermove", (event) => {
    if (!held || (!held.isDrag && Math.abs(event.clientX - held.x) < DRAG_PIXELS_MIN)) return;
    onDrag(held.start, held.previous, shareOf(event), false);
    held = { ...held, previous: shareOf(event), isDrag: true };
  });
  target.addEventListener("pointerup", (event) => {
    if (held && held.isDrag) onDrag(held.start, held.previous, shareOf(event), true);
    else if (held) onClick(event);
    held = null;
  });
  target.addEventListener("pointercancel", () => (held = null));
}

/** @param {Moves} moves */
export function watchGestures(moves) {
  const plot = byId("plot");
  // Opening the details narrows the plot, which must not happen between the two clicks of a double click.
  let pickTimer = 0;
  watchDrags(
    plot,
    (_, previous, now) => moves.pan(previous - now),
    (event) => {
      const [share, y] = [shareOf(event), event.offsetY];
      pickTimer = window.setTimeout(() => moves.pick(share, y), byId("details").hidden ? DOUBLE_CLICK_MS : 0);
    }
  );
  plot.addEventListener("pointerdown", () => clearTimeout(pickTimer));
  watchDrags(
    byId("axis"),
    (start, _, now, isDone) => moves.brush(Math.min(start, now), Math.max(start, now), isDone),
    () => {}
  );
  plot.addEventListener("dblclick", (event) => {
    clearTimeout(pickTimer);
    moves.zoom(0.25, shareOf(event));
  });
  for (const target of [plot, byId("axis")]) {
    target.addEventListener(
      "wheel",
      (event) => {
        const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 16 : 1));
        if (event.shiftKey || Math.abs(across) > Math.abs(down)) moves.pan((across || down) / plot.clientWidth);
        else if (event.ctrlKey || event.metaKey || target !== plot)
          moves.zoom(2 ** Math.max(-1, Math.min(1, down / 120)), shareOf(event));
        else return;
        event.preventDefault();
      },
      { passive: false }
    );
  }
  byId("timeline").addEventListener("click", (event) => {
    const name = /** @type {HTMLElement} */ (event.target).dataset.act;
    if (name) moves.act(name);
  });
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (isTyping && ["Enter", "Escape"].includes(event.key)) byId("scroller").focus();
    if (isTyping || byId("timeline").hidden || document.querySelector("dialog[open]")) return;
    if (event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
    event.preventDefault();
    moves.act(KEYS[event.key]);
  });
}
