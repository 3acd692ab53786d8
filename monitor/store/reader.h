/* Reads a store, also while it is being written. A reader serves one thread at a time; open one for each thread. Every
 * call sees one commit, and may block on the disk, so none belongs on the loop. */
#pragma once

#include "core/error.h"
#include "monitor/records/record.h"
#include "monitor/records/span.h"

struct gw_store_reader;

/* A newer format, or a file that is not a store, is refused untouched. NULL on failure. */
struct gw_store_reader *gw_store_open(const char *path, struct gw_error *err);
void gw_store_close(struct gw_store_reader *reader); /* Accepts NULL. */

/* Makes the calls between these two see the same commit. */
int gw_store_hold(struct gw_store_reader *reader, struct gw_error *err);
void gw_store_release(struct gw_store_reader *reader);

/* A zeroed one takes everything. A record that lacks a field does not pass a filter on it. */
struct gw_filter {
    unsigned records;       /* A bit for each gw_record_type. */
    unsigned certainties;   /* A bit for each gw_certainty. Inferred events are GW_INFERRED. */
    int64_t from_ns, to_ns; /* What touches this half-open window. Both 0 means any time. Sources always pass. */
    const char *source;     /* A name, or a shell pattern. */
    const char *trace, *model;
    /* With both, a thread may match either. An inferred event matches the thread on the CPU, and the one that it
     * repairs. Names are shell patterns. */
    const int64_t *tids;
    const char *const *comms;
    const uint32_t *cpus;
    size_t tid_count, comm_count, cpu_count;
    uint64_t gap; /* That gap, and the incoherences and inferred events that it explains. Give its window too. */
    const char *const *more_models; /* With `model`, these pass too. */
    size_t more_model_count;
};

/* Borrowed for the call only. */
struct gw_stored {
    enum gw_record_type type;
    const struct gw_origin *origin;
    int64_t begin_ns, end_ns; /* Equal for an instant. begin_ns > end_ns for a record with no time. */
    const void *record;       /* The struct that goes with the type, or NULL for a source, an alert and a summary. */
    const char *json;         /* Those three: one object, as it was printed, without its newline. */
    const char *text;         /* The same in a few words. For an alert, its message. */
};

/* Appends the record's line, as `--json` printed it. */
void gw_stored_json(struct gw_text *out, const struct gw_stored *stored);

typedef bool gw_stored_fn(void *ctx, const struct gw_stored *stored); /* Returns whether to go on. */

/* Gives sources, gaps, recoveries, incoherences, intervals and inferred events, threads, alerts, then summaries. Gaps,
 * incoherences and threads come in order of time, and so do the intervals of one instance of a model. The rest come as
 * they were made. */
int gw_store_read(struct gw_store_reader *reader, const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx,
                  struct gw_error *err);

/* Gives the inferred events that repair an incoherence. Its links are worked out if the store did not keep them. */
int gw_store_repair(struct gw_store_reader *reader, const struct gw_origin *origin,
                    const struct gw_incoherence *incoherence, gw_stored_fn *on_record, void *ctx, struct gw_error *err);

/* How much of the timeline the reader has gone through so far, as a measure of its work. */
uint64_t gw_store_bytes_read(const struct gw_store_reader *reader);

enum gw_stored_state {
    GW_STORED_LIVE,      /* It is being watched, or was when gapwatch stopped. */
    GW_STORED_IMPORTING, /* The same, for `analyze`. */
    GW_STORED_ENDED,
};

/* One trace, or one stretch of it that was analysed by itself. The counts cover every run that stored it, and what
 * retention has since removed. */
struct gw_stored_trace {
    const char *source, *trace;
    int64_t session; /* Shared by the traces of one session. */
    enum gw_stored_state state;
    bool is_complete; /* Nothing so far was unreadable, or missed while gapwatch was away. */
    uint64_t events, events_lost, packets_lost, gaps, incoherences, unexplained, inferred;
    uint64_t dropped;         /* Records that could not be stored. */
    uint64_t serial;          /* Rises with each commit. */
    int64_t begin_ns, end_ns; /* begin_ns > end_ns if it has no events. */
    int64_t updated_ns;       /* On the wall clock of the host that analysed it. */
    /* Before these times, some of its intervals and some of its other records are gone. GW_TIME_MIN if none are. */
    int64_t detail_from_ns, findings_from_ns, gaps_from_ns;
    uint64_t events_recovered, gaps_recovered; /* The latter wholly. */
    /* It was analysed with --from or --to. It has the records that touch the window, and these can reach beyond it. */
    bool is_window;
    bool has_nearby_gap;   /* One that it lacks may reach into the window. */
    struct gw_span window; /* GW_TIME_MIN or GW_TIME_MAX where nothing of the trace is left out. */
    /* Its import has not finished, and the rest may contradict it. So its intervals, inferred events and threads are
     * withheld. */
    bool is_unchecked;
};

/* Takes the source. */
#define GW_IMPORTING_WORDS \
    "the import of %s has not finished, so part of it is missing; if it was cut off, analyse the trace again"

const char *gw_stored_state_name(enum gw_stored_state state);

/* Adds the counts that a summary has, and widens the times. */
void gw_totals_add(struct gw_stored_trace *sum, const struct gw_stored_trace *more);

/* By source, then time. Of the filter, which may be NULL, only source and trace count. */
int gw_store_traces(struct gw_store_reader *reader, const struct gw_filter *filter,
                    void (*on_trace)(void *ctx, const struct gw_stored_trace *trace), void *ctx, struct gw_error *err);

/* What a trace cannot show, apart from its gaps. Borrowed for the call only. */
struct gw_stored_limits {
    const char *source, *trace;
    uint32_t doubts;   /* Its session's, as in gw_doubts, less those whose time is in `unobserved`. */
    bool has_pauses;   /* By its session's summary. */
    bool lists_pauses; /* Any that it has are in `unobserved`. */
    const struct gw_unobserved *unobserved;
    size_t unobserved_count;
};

typedef void gw_limits_fn(void *ctx, const struct gw_stored_limits *limits);
int gw_store_limits(struct gw_store_reader *reader, gw_limits_fn *on_limits, void *ctx, struct gw_error *err);
