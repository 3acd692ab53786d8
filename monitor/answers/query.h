/* A store that is open for questions, and those of `query`. */
#pragma once

#include "core/map.h"
#include "monitor/answers/filter.h"
#include "monitor/answers/settings.h"
#include "monitor/answers/spans.h"
#include "monitor/output/settings.h"
#include "monitor/output/writer.h"
#include "monitor/records/exit_status.h"

/* What a store has of one trace, in the query's window. */
struct gw_coverage {
    struct gw_span window;    /* The query's, from the first window that was stored to the last. */
    struct gw_spans unstored; /* See unstored.h. */
};

struct gw_query {
    const struct gw_query_settings *settings; /* NULL in any command but `query`. */
    const struct gw_selection *selection;
    const struct gw_output_opts *output;
    struct gw_store_reader *store; /* Held. */
    struct gw_filter filter;
    struct gw_span window;                    /* All of time, if the filter has none. */
    GW_VECTOR(struct gw_stored_trace) traces; /* Those that the filter takes. */
    GW_VECTOR(struct gw_coverage) coverage;   /* By gw_query_find. */
    bool has_sources;                         /* They are of more than one source. */
    const char *folder;                       /* The traces that the store was just made from, or NULL. */
    bool is_unread;                           /* Those could not be read in full. */
    struct gw_map trace_of_origin;
    struct gw_arena texts;
    struct gw_writer out;
};

/* Only the query's first three members are set. gw_query_close must follow, also after a failure. */
int gw_query_open(struct gw_query *query, const char *path, struct gw_error *err);

/* Writes out the answer and frees the query. If rc is negative, says the error. Returns GW_EXIT_CLEAN or
 * GW_EXIT_FAILED. */
enum gw_exit_status gw_query_close(struct gw_query *query, int rc, const struct gw_error *err);

/* Only the query's first three members are set. Says on standard error what went wrong. */
enum gw_exit_status gw_query_run(struct gw_query *query, const char *path);

/* Starts a line of JSON. trace may be NULL. */
void gw_query_open_record(struct gw_query *query, const char *type, const char *source, const char *trace);
bool gw_query_close_record(struct gw_query *query); /* Returns whether anybody is still reading. */

/* Its index among the query's traces, or GW_NONE. Stretches of one trace that were stored apart share the first's. */
uint32_t gw_query_find(const struct gw_query *query, const char *source, const char *trace);
void gw_query_tell_unstored(const struct gw_query *query); /* On standard error, if there is any such time. */
bool gw_query_has_gaps(const struct gw_query *query, const char *source);

int gw_answer_records(struct gw_query *query, struct gw_error *err);
int gw_answer_threads(struct gw_query *query, struct gw_error *err); /* By CPU time, or by latency. */
int gw_answer_stretches(struct gw_query *query, struct gw_error *err);
int gw_answer_totals(struct gw_query *query, struct gw_error *err);
