// The client of the JSON API.

// A member's name and its integer, or else any string, which is passed over whole.
const TOKENS = /("(?:[^"\\]|\\.)*")(?::(-?\d+)(?![\d.eE]))?/g;

/**
 * JSON.parse would round long integers. Here a member named *_ns becomes a BigInt, and another long integer a string.
 * @param {string} text
 */
export function parse(text) {
  const quoted = text.replace(TOKENS, (all, name, digits) =>
    digits && !Number.isSafeInteger(Number(digits)) ? `${name}:"${digits}"` : all
  );
  return revive(JSON.parse(quoted));
}

/** @param {any} value @returns {any} */
function revive(value) {
  if (Array.isArray(value)) {
    if (typeof value[0] !== "number") value.forEach(revive);
  } else if (value && typeof value === "object") {
    for (const [key, member] of Object.entries(value)) {
      if (typeof member === "object") revive(member);
      else if (key.endsWith("_ns") && /^-?\d+$/.test(String(member))) value[key] = BigInt(member);
    }
  }
  return value;
}

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} body */
  constructor(status, body) {
    super(body.startsWith('{"error"') ? JSON.parse(body).error : `status ${status}`);
    this.status = status;
  }
}

/** The server did not answer in time. */
export class Silence extends Error {}

/**
 * A proxy answers with these two when gapwatch does not.
 * @param {number} status @param {string} body
 */
function faultOf(status, body) {
  return status === 502 || status === 504 ? new Silence() : new Refusal(status, body);
}

const ANSWER_MS_MAX = 20000; // The server lets a request wait for 10 s.
const SILENCE_MS_MAX = 15000;
const RETRY_MS = 2000;

/**
 * Resolves to the text of a good answer.
 * @param {string} path
 */
async function request(path) {
  const asking = new AbortController();
  const timer = window.setTimeout(() => asking.abort(), ANSWER_MS_MAX);
  let response, text;
  try {
    response = await fetch(address(path), { signal: asking.signal });
    text = await response.text();
  } catch {
    throw new Silence();
  } finally {
    clearTimeout(timer);
  }
  if (!response.ok) throw faultOf(response.status, text);
  return text;
}

/**
 * @template {keyof import("./types").Api} Path
 * @param {Path} path
 * @param {Record<string, string | number | bigint | null | undefined>} parameters Empty ones are left out.
 * @returns {Promise<import("./types").Api[Path]>}
 */
export async function get(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null && value !== undefined && value !== "") query.set(name, String(value));
  }
  return parse(await request(`api/${path}?${query}`));
}

/**
 * Relative, for a proxy's prefix; with the link's token; and without the page's user and password, which fetch refuses.
 * @param {string} path
 */
function address(path) {
  const url = new URL(path, location.origin + location.pathname);
  const token = new URLSearchParams(location.search).get("token");
  if (token) url.searchParams.set("token", token);
  return url.href;
}

/** An EventSource does not say why it failed. Resolves to the server's refusal, if there is one. */
async function whyNoEvents() {
  const asking = new AbortController();
  try {
    const response = await fetch(address("api/events"), { signal: asking.signal });
    return response.ok ? null : faultOf(response.status, await response.text());
  } catch {
    return null;
  } finally {
    asking.abort();
  }
}

/**
 * Follows the server's events while the page is visible: a browser has only six connections to one server.
 * @param {() => void} onChange @param {(fault: Error | null) => void} onLink
 */
export function follow(onChange, onLink) {
  /** @type {EventSource | undefined} */
  let events;
  let timer = 0;
  /** @param {() => void} action @param {number} ms */
  const later = (action, ms) => {
    clearTimeout(timer);
    timer = window.setTimeout(action, ms);
  };
  const drop = () => {
    const wasRefused = events && events.readyState === EventSource.CLOSED;
    if (events) events.close();
    later(connect, RETRY_MS);
    if (!wasRefused) return onLink(new Silence());
    const refused = events;
    whyNoEvents().then((refusal) => {
      if (events === refused) onLink(refusal || new Silence());
      if (refusal instanceof Refusal) onChange();
    });
  };
  const connect = () => {
    if (events) events.close();
    clearTimeout(timer);
    if (document.hidden) return;
    events = new EventSource(address("api/events"));
    later(drop, SILENCE_MS_MAX);
    events.onerror = drop;
    for (const name of ["change", "ping"]) {
      events.addEventListener(name, () => {
        later(drop, SILENCE_MS_MAX);
        onLink(null);
        onChange();
      });
    }
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

/**
 * Makes a function that runs the task. Calls that come while it runs make it run once more afterwards.
 * @param {() => Promise<void>} task @param {(error: unknown) => void} onError
 */
export function oneAtATime(task, onError, restMs = 0) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await task().catch(onError);
      if (restMs) await new Promise((resolve) => setTimeout(resolve, restMs));
    }
    isRunning = false;
  };
}

/**
 * @template {keyof import("./types").Records} Type
 * @param {Type} type @param {Parameters<typeof get>[1]} parameters
 */
export async function records(type, parameters) {
  const found = await get("records", { ...parameters, types: type });
  return /** @type {Array<import("./types").Records[Type]>} */ (found.records);
}
