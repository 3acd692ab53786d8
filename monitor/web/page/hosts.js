// Every host's sessions, worst first.

import { get } from "./api.js";
import { byId, el, empty, meter, show, table, tag } from "./dom.js";
import { link, place } from "./place.js";
import { count, counted, isWhollyRecovered, lost, lostShare, moment, unwatched } from "./words.js";

const PAGE_ROWS = 100;

/** @param {import("./types").Source} source */
function badge(source) {
  if (source.silent) return el("span.badge.bad", "Silent");
  if (unwatched(source)) return el("span.badge.warn", source.watched === null ? "Unknown" : "Not watched");
  if (isWhollyRecovered(source) && source.complete && !source.alerts_firing && !source.doubts.length)
    return el("span.badge.recovered", "Recovered");
  if (source.losing) return el("span.badge.bad", "Losing events");
  if (source.alerts_firing) return el("span.badge.bad", counted(source.alerts_firing, "alert"));
  if (source.gaps || source.events_lost) return el("span.badge.warn", "Had loss");
  if (!source.complete) return el("span.badge.warn", "Incomplete");
  if (source.doubts.length) return el("span.badge.warn", "Unverifiable");
  return source.state === "ended" ? el("span.badge", "Ended") : el("span.badge.good", "No loss");
}

/** @param {import("./types").Source} source */
function share({ events, events_lost: missing }) {
  return missing ? missing / (Number(missing) + events) : 0;
}

/** @param {import("./types").Source} source @param {number} worst */
function row(source, worst) {
  const [host, ...session] = source.source.split("/");
  return el(
    "tr",
    el("td", badge(source)),
    el("td.name", tag("a", { href: link({ source: source.source }) }, host)),
    el("td.name", session.join("/")),
    el("td.number", count(source.events)),
    el("td.number", source.packets_lost ? lost(source) : count(source.events_lost)),
    el("td.number", lostShare(source)),
    el("td.wide", meter([1, "track"], [worst ? share(source) / worst : 0, "lost"])),
    el("td.number", count(source.gaps)),
    el("td.number", count(source.incoherences)),
    el("td.number", source.updated_ns ? moment(source.updated_ns) : "never")
  );
}

export async function showHosts() {
  const input = /** @type {HTMLInputElement} */ (byId("hosts-filter"));
  if (document.activeElement !== input) input.value = place.filter;
  const page = Math.max(0, Number(place.page));
  const all = await get("sources", { filter: place.filter, offset: page * PAGE_ROWS, limit: PAGE_ROWS });
  const worst = Math.max(0, ...all.sources.map(share));
  const general = all.general_alerts;
  const alerting = [
    all.alerting > 0 && `${count(all.alerting)} with alerts firing`,
    general.length > 0 && `${counted(general.length, "alert")} about gapwatch itself`,
  ].filter(Boolean);
  /** @param {number} to @param {string} text */
  const turn = (to, text) => tag("a.button", { href: link({ view: "hosts", filter: place.filter, page: to }) }, text);
  show("hosts-title", `${counted(all.total, "session")}, ${alerting.join(", ") || "none with an alert firing"}`);
  show(
    "hosts-list",
    general.map((alert) =>
      el(
        "div.alert",
        el("span.badge.bad", alert.status),
        el("div", el("b", alert.rule), el("span.quiet.small", ` · ${alert.source}`), el("p", alert.message))
      )
    ),
    all.sources.length
      ? table(
          ["Worst first", "Host", "Session", ">Events", ">Lost", ">Share", "", ">Gaps", ">Incoherences", ">Last heard"],
          all.sources.map((source) => row(source, worst))
        )
      : empty("No host or session matches."),
    all.matching > PAGE_ROWS &&
      el(
        "div.pages",
        page > 0 && turn(page - 1, "Previous"),
        `Page ${page + 1} of ${Math.ceil(all.matching / PAGE_ROWS)}`,
        (page + 1) * PAGE_ROWS < all.matching && turn(page + 1, "Next")
      )
  );
}

/** @param {(changes: Partial<import("./place.js").Place>) => void} onChange */
export function startHosts(onChange) {
  const input = /** @type {HTMLInputElement} */ (byId("hosts-filter"));
  input.addEventListener("input", () => onChange({ filter: input.value, page: "" }));
}
