/* One tracing session, live or on disk: runs the models over each of its traces, and gives out its records. */
#pragma once

#include "monitor/analysis/ahead.h"
#include "monitor/analysis/held.h"
#include "monitor/analysis/replay.h"
#include "monitor/analysis/settings.h"
#include "monitor/analysis/tally.h"
#include "monitor/records/exit_status.h"
#include "monitor/records/span.h"
#include "monitor/records/subscribers.h"
#include "transport/splice/splice.h"

struct gw_live_status;
struct gw_relay_status;

/* One trace, and the models that follow it. */
struct gw_follower {
    struct gw_source *source;
    struct gw_trace *trace;
    struct gw_snapshots *snapshots; /* These two are NULL unless its gaps are filled from a flight recorder. */
    struct gw_splice *splice;
    struct gw_backlog_moment moment;
    /* These three are set once the metadata has said what the trace is. */
    struct gw_tracker *tracker;
    const struct gw_trace_info *info;
    struct gw_origin origin;
    const struct gw_replay *replay; /* NULL unless its models are given an earlier run's events again. */
    struct gw_held held;
    uint64_t described; /* A hash of its last `source` record. */
    uint32_t withdrawn; /* By a first pass. */
    bool is_finished, has_told_withdrawn;
    GW_VECTOR(struct gw_model_share) in_window;
    struct gw_span reach; /* Of a window's records, which are given whole if they touch it. */
    int64_t last_ns_at_tick;
    uint64_t moved_ms;
};

struct gw_source {
    struct gw_analysis *analysis;
    char *name;
    const struct gw_live_status *live; /* NULL unless the source is followed as it grows. */
    struct gw_snapshots *snapshots;    /* Of a flight recorder, or NULL. Set it before any trace is opened. */
    struct gw_origin origin;
    GW_VECTOR(struct gw_follower *) followers;
    unsigned partial_domains, unexplained_domains; /* The latter have had an incoherence with no gap. */
    unsigned known_domains; /* The session's settings are known to hide nothing from the models there. */
    uint32_t faulty_models; /* Those whose fault has been told. */
    struct gw_tally tally;
    bool has_overclaimed; /* The tracker of a trace that has closed. */
    bool is_count_short;  /* More was lost than the tracer could count. */
    bool is_recoverable;  /* It is live, and has been given a flight recorder of all its events. */
    int64_t last_ns;      /* Of the last event read in the traces that have closed. */
    int64_t resumed_ns;   /* The earliest time from which a trace went on after an earlier run, or 0. */
};

enum gw_source_news {
    GW_SOURCE_HIDES_EVENTS, /* Filters or trackers explain all its incoherences so far. */
    GW_SOURCE_CAUGHT_UP,    /* It has read what was there when it was attached. */
    GW_SOURCE_ENDED,        /* Every observer has had on_source_close, and only its summary is left. */
};

/* Is told how sources and their traces come, go on and end. Any callback may be NULL. */
struct gw_observer {
    void *ctx;
    void (*on_source_open)(void *ctx, struct gw_source *source);
    void (*on_source_close)(void *ctx, struct gw_source *source);    /* Before its last alerts and its summary. */
    void (*on_trace_open)(void *ctx, struct gw_follower *follower);  /* Before its first record. */
    void (*on_trace_close)(void *ctx, struct gw_follower *follower); /* After its last. */
    /* Before on_trace_open. It may put a sink of its own in front of the models'. */
    void (*on_sink)(void *ctx, struct gw_follower *follower, struct gw_sink *sink);
    /* After a resize, the follower has a new trace, with streams of its own. Its info and origin stay the first's. */
    void (*on_handover)(void *ctx, struct gw_follower *follower);
    /* For a copy of a session that its original has outlived. Nothing else is told of it. */
    void (*on_outlived)(void *ctx, struct gw_follower *follower);
    /* See gw_trace_opts. */
    void (*on_packet_in)(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet);
    void (*on_packet_done)(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                           const struct gw_packet_info *packet, uint64_t events);
    /* Before the gaps are counted, given out or alerted on. It may correct their cause. */
    void (*on_gaps)(void *ctx, struct gw_follower *follower, struct gw_gap *gaps, size_t count);
    void (*on_unobserved)(void *ctx, struct gw_follower *follower, const struct gw_unobserved *stretch);
    /* After the subscribers have had them: the gaps of one loss, an incoherence or an inferred event.
     */
    void (*on_findings)(void *ctx, struct gw_source *source, enum gw_record_type type, const void *records,
                        size_t count);
    void (*on_spliced)(void *ctx, struct gw_source *source, const struct gw_spliced *spliced); /* The same. */
    void (*on_news)(void *ctx, struct gw_source *source, enum gw_source_news news);
    void (*on_failure)(void *ctx, struct gw_source *source, const struct gw_error *err); /* See gw_source_fail. */
    void (*on_withdrawn)(void *ctx, struct gw_follower *follower, const char *model);    /* See gw_listener. */
    void (*on_tick)(void *ctx, struct gw_source *source, uint64_t now_ms);
};

/* Shared by all sources, and outlives them. */
struct gw_analysis {
    const struct gw_analysis_settings *settings;
    struct gw_subscribers *subscribers;
    bool tallies_threads, tallies_all_threads; /* For the summary: the top ones, or every one. */
    bool is_stopping;                          /* Sources now close because gapwatch ends, and not they. */
    bool is_quiet;                             /* It prints nothing: an observer speaks for it. */
    /* Finished traces get no first pass. So subscribers withhold a trace's intervals and threads until it closes, and
     * for good if its tracker has overclaimed. */
    bool is_unchecked;
    GW_VECTOR(struct gw_observer) observers;          /* Add them before any source is opened. */
    GW_VECTOR(struct gw_source *) sources;            /* Those that are open. */
    GW_VECTOR(const struct gw_relay_status *) relays; /* Those being watched. */
};

void gw_analysis_fini(struct gw_analysis *analysis);

/* As of what is being told. Another thread may be reading the trace further on, so observers ask it nothing else that
 * can change. */
static inline const struct gw_trace_stats *gw_follower_stats(const struct gw_follower *follower)
{
    return follower->moment.stats ? follower->moment.stats : gw_trace_stats(follower->trace);
}

struct gw_source *gw_source_new(struct gw_analysis *analysis, const char *name);
struct gw_source *gw_source_new_live(struct gw_analysis *analysis, const char *name, const struct gw_live_status *live);

/* Gives out the summary, and frees the source. Its traces must have been closed. */
enum gw_exit_status gw_source_finish(struct gw_source *source);

struct gw_trace *gw_source_open_trace(struct gw_source *source);
/* The same, from where gw_position_save left off, unless the position is NULL. */
struct gw_trace *gw_source_resume_trace(struct gw_source *source, const void *position, size_t len);

/* For a trace that will not grow, whose contradictions count against all of it. Records that have left cannot be taken
 * back, so if any that claim certainty are wanted, it needs a first pass, which gives `withdrawn`, unless the analysis
 * is_unchecked. */
struct gw_trace *gw_source_open_finished_trace(struct gw_source *source, uint32_t withdrawn);
bool gw_analysis_has_timeline(const struct gw_analysis *analysis); /* Such records are wanted. */
bool gw_analysis_can_withhold(const struct gw_analysis *analysis); /* By subscribers that can all withhold them. */
/* The same for a trace that has been read ahead, and stopped. If that holds the trace, what it has found is given out,
 * and its folder is the caller's to go on with. */
struct gw_trace *gw_source_open_trace_ahead(struct gw_source *source, struct gw_ahead *ahead);

struct gw_follower *gw_source_follower(const struct gw_source *source, const struct gw_trace *trace);

/* Fills its gaps from a flight recorder. Call it before its first packet, as from on_trace_open. */
void gw_follower_splice(struct gw_follower *follower, struct gw_snapshots *snapshots);

void gw_source_close_trace(struct gw_source *source, struct gw_trace *trace); /* Gives out the rest, and frees it. */

/* The session has filters or trackers in a domain, "kernel" or "ust": its traces call nothing certain from now on. */
void gw_source_set_partial(struct gw_source *source, const char *domain);

/* Says whether the session's settings in a domain are known, and let every event of the models through. */
void gw_source_know_settings(struct gw_source *source, const char *domain, bool are_known);

/* Reports a gap of the whole source, which belongs to none of its traces. */
void gw_source_gap(struct gw_source *source, const struct gw_gap *gap);

/* Says that something could not be read. */
void gw_source_fail(struct gw_source *source, const struct gw_error *err);

/* Whether any of its events so far lie on both sides of, or within, the window. */
bool gw_source_meets_window(const struct gw_source *source);

/* For a live source. */
void gw_source_caught_up(struct gw_source *source);
void gw_source_tick(struct gw_source *source, uint64_t now_ms);
