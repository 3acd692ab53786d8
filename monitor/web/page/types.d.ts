// What the API gives, once api.js has parsed it. docs/web.md and docs/records.md describe each member.

export interface Counts { events: number; events_lost: number; packets_lost: number; gaps: number }
export interface Range { from_ns: bigint; to_ns: bigint }

export interface Source extends Counts {
  source: string;
  state: "live" | "importing" | "ended";
  begin_ns: bigint | null; end_ns: bigint | null; updated_ns: bigint | null; detail_from_ns: bigint | null;
  events_recovered: number; gaps_recovered: number; incoherences: number; inferred: number; alerts_firing: number;
  complete: boolean; silent: boolean; watched: boolean | null; losing: boolean; utc_offset_s: number;
  doubts: string[];
}

export interface Sources {
  live: boolean; now_ns: bigint; total: number; alerting: number; matching: number; sources: Source[];
  utc_offset_s: number; general_alerts: Alert[];
}

export interface Stream extends Omit<Counts, "events"> {
  events: number | null;
  trace: string | null; channel: string | null; cpu: number | null;
  series: Record<keyof Counts, number[]>;
}

export interface Alert {
  id: string; source: string; rule: string; status: string; severity: string; time: string; message: string;
  begin_ns: bigint | null; end_ns: bigint | null; gaps: string[] | null; cpus: number[] | null;
  tids: number[] | null; explanation?: Explanation | null;
}

export interface Busy { name: string; events: number; share: number }

export interface Advice {
  message: string | null; recipe: string | null; enable: string | null; interrupts_tracing: boolean;
  priority?: string | null;
  events: Busy[]; programs: Busy[];
}

export interface Thread {
  tid: number; comm: string | null; presumed_gone: boolean; cpu_ns: { min: number; estimate: number; max: number };
}
export interface Subject { model: string; tid: number | null; comm: string | null; key: string | null }
export interface Row extends Subject { id: string; trace: string }
export type Runs = Array<[number, number]>;

export interface Drawn {
  id: string; blurred: boolean; states: string[]; spans: number[][]; events: number[];
  labels: Array<[number, number, string, string | null, number | null, string]>;
  wakeups: Array<[number, number, string]> | null;
  gaps: Runs; recovered: Runs; incoherences: Runs | null; inferred: Runs | null;
}

export interface Picture extends Range {
  width: number; names: Record<string, string | null>; gaps: Runs; recovered: Runs; rows: Drawn[];
}

export interface Gap {
  type: "gap"; id: string; channel: string | null; cpu: number | null; cause: string; rise: string | null;
  begin_ns: bigint; end_ns: bigint; outer_begin_ns: bigint; outer_end_ns: bigint;
  events_lost: number | null; packets_lost: number | null;
}

interface Finding { row: Row; cpu: number | null; gap: string | null; time_ns: bigint }
export interface Incoherence extends Finding { type: "incoherence"; state: string; event: string; state_words: string; words: string }

export interface Inferred extends Finding {
  type: "inferred"; name: string; fields: Record<string, unknown>;
  earliest_ns: bigint; latest_ns: bigint; confidence: number; evidence: string[];
}

export interface Interval {
  type: "interval"; row: Row; state: string | null; cpu: number | null; begin_ns: bigint; end_ns: bigint;
  certainty: string; confidence: number | null; state_words: string;
}

export interface Records {
  gap: Gap; recovery: { result: string }; incoherence: Incoherence; inferred: Inferred; interval: Interval;
}

export interface Part { duration_ns: bigint; certainty: string; text: string; path?: Part[] | null }

export interface Explanation {
  begin_ns: bigint; end_ns: bigint; certainty: string; summary: string; parts: Part[]; gap_count: number;
  trace: string | null; // The kernel's, if one has the thread.
  gaps: Array<{ id: string; cpu: number | null; begin_ns: bigint }>;
}

export interface Why {
  explanation: Explanation; waker: { words: string; time_ns: bigint; certainty: string; row: Row } | null;
}

export interface Bounds { min: number; estimate: number; max: number | null }
export interface Measured {
  of: string; tid: number | null; comm: string | null; name: string | null; key: string | null; state: string | null;
  number: number | null; cpu: number | null;
}

export interface Stats extends Measured {
  count: Bounds; p50_ns: Bounds; p90_ns: Bounds; p99_ns: Bounds; max_ns: Bounds;
  histogram: Array<{ from_ns: bigint; to_ns: bigint; count: Bounds }>;
}

export interface Slow extends Measured {
  begin_ns: bigint; end_ns: bigint; duration_ns: Bounds; certainty: string; row: Row | null;
}

export interface Api {
  sources: Sources;
  rates: Range & { streams: Stream[] };
  threads: Range & { threads: Thread[] };
  alerts: { alerts: Alert[]; total: number };
  advice: { advice: Array<{ advice: Advice | null }> };
  rows: { total: number; found: number | null; models: string[]; states: string[]; rows: Row[] };
  timeline: Picture;
  repair: { incoherence: Incoherence | null; inferred: Inferred[]; gap: Gap | null };
  why: Why;
  stats: Range & { cut: boolean; stats: Stats[]; slowest: Slow[]; notes: string[] };
  records: { cut: boolean; records: unknown[] };
}

// What the panel beside the timeline shows.
export interface Details {
  title: string; body: Array<import("./dom.js").Child>; highlight: import("./paint.js").Highlight | null; model?: string;
}

// What main.js tells the views.
export interface Scene { source: Source; isLive: boolean; now: bigint }
