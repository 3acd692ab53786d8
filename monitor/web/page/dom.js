// Builds the page's elements. Strings only ever become text nodes, so nothing from a trace is read as markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */

const SVG_TAGS = new Set(["svg", "path", "rect", "title"]);

/**
 * @param {string} spec A tag and its classes: "td.number.bad".
 * @param {Record<string, string | number | boolean>} attributes False leaves one out.
 * @param {Child[]} children
 */
export function tag(spec, attributes, ...children) {
  const [name, ...classes] = spec.split(".").filter(Boolean);
  const node = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) if (value !== false) node.setAttribute(key, String(value));
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/** @param {string} spec @param {Child[]} children */
export function el(spec, ...children) {
  return tag(spec, {}, ...children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Element} old @param {Element} fresh */
function patch(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of Array.from(fresh.attributes)) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

/** @param {Element} old @param {Element} fresh */
function patchChildren(old, fresh) {
  const wanted = Array.from(fresh.childNodes);
  wanted.forEach((node, i) => {
    const there = old.childNodes[i];
    if (!there) old.append(node);
    else if (there.nodeName !== node.nodeName) there.replaceWith(node);
    else if (there instanceof Element && node instanceof Element) patch(there, node);
    else if (there.nodeValue !== node.nodeValue) there.nodeValue = node.nodeValue;
  });
  while (old.childNodes.length > wanted.length) old.childNodes[wanted.length].remove();
}

/**
 * Changes only what differs, so the focus and a selection of text outlast a live update.
 * @param {string} id @param {Child[]} children
 */
export function show(id, ...children) {
  patchChildren(byId(id), el("div", ...children));
}

/**
 * @param {string[]} headings One that starts with ">" is a number's.
 * @param {Element[]} rows
 */
export function table(headings, rows) {
  const cells = headings.map((text) => (text[0] === ">" ? el("th.number", text.slice(1)) : el("th", text)));
  return el("table", el("thead", el("tr", cells)), el("tbody", rows));
}

/** @param {Leaf[][]} pairs Each is a name and its value. */
export function definitions(pairs) {
  return el("dl", ...pairs.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

/** @param {Array<[number, string]>} parts Each part's right edge, from 0 to 1, and its class. The widest first. */
export function meter(...parts) {
  return tag(
    "svg.meter",
    { "aria-hidden": "true" },
    parts.map(([share, kind]) => tag(`rect.${kind}`, { width: `${(100 * share).toFixed(1)}%`, height: "100%" }))
  );
}

/** @param {Child[]} children */
export function empty(...children) {
  return el("p.empty", ...children);
}
