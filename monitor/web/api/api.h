/* The JSON API, as docs/web.md describes it. It knows nothing of HTTP, and runs on the clients' threads. */
#pragma once

#include "monitor/analysis/presence.h"
#include "monitor/format/json.h"
#include "monitor/store/reader.h"

struct gw_call {
    void *ctx;
    const char *(*parameter)(void *ctx, const char *name); /* NULL when it is absent. */
    struct gw_store_reader *reader;
    bool is_live;
    const char *live_advice;      /* Lines of gw_api_advice_line, or NULL. */
    struct gw_presence *presence; /* NULL unless this process writes the store. */
    bool has_writer;

    struct gw_text out;
    struct gw_error err;
    bool is_bad_request; /* The failure is the client's. */
    struct gw_arena arena;
};

typedef int gw_endpoint_fn(struct gw_call *call);

gw_endpoint_fn gw_api_sources, gw_api_alerts, gw_api_advice, gw_api_rates, gw_api_threads, gw_api_rows, gw_api_timeline,
    gw_api_records, gw_api_repair, gw_api_why, gw_api_stats;

gw_endpoint_fn *gw_api_find(const char *path); /* NULL if there is none. */

/* Runs an endpoint on one commit of the store. The caller frees call->out either way. */
int gw_api_run(gw_endpoint_fn *endpoint, struct gw_call *call);

void gw_api_advice_line(struct gw_text *out, const char *source, const char *advice_json);

/* For the endpoints. Each that can fail leaves the cause in call->err. */

#define GW_REFUSE(call, ...) ((call)->is_bad_request = true, GW_FAIL(&(call)->err, __VA_ARGS__))

const char *gw_call_text(const struct gw_call *call, const char *name); /* NULL when it is absent or empty. */
const char *gw_call_pattern(struct gw_call *call, const char *name); /* A shell pattern that matches only that text. */
int gw_call_count(struct gw_call *call, const char *name, uint64_t min, uint64_t max, uint64_t *count); /* Optional. */
int gw_call_time(struct gw_call *call, const char *name, int64_t *time_ns);                             /* Optional. */
int gw_call_page(struct gw_call *call, uint64_t limit, size_t total, size_t *first, size_t *end);
void gw_call_source(struct gw_call *call, struct gw_filter *filter);
int gw_call_range(struct gw_call *call, struct gw_filter *filter); /* `source`, and a window that is never empty. */
/* A gap can lie before the first event or after the last. This opens the ends that the client left open. */
struct gw_filter gw_call_unbounded(const struct gw_call *call, struct gw_filter filter);
void gw_call_put_range(struct gw_call *call, const struct gw_filter *filter); /* Opens the answer's object. */

/* A record as `--json` printed it, with its row and its words if it has a subject. */
void gw_api_put_record(struct gw_text *out, const struct gw_stored *stored);

/* A copy of the object or array that follows a GW_KEY in a record's JSON. NULL if there is none. */
const char *gw_api_member(struct gw_arena *arena, const char *record, const char *key);

/* Where a time falls among so many columns of the filter's window, from 0 to `columns`. */
double gw_column_of(const struct gw_filter *filter, size_t columns, int64_t time_ns);

static inline uint64_t gw_hash_origin(const struct gw_origin *origin)
{
    return gw_hash_text(gw_hash_text(0, origin->source), origin->trace);
}

/* qsort, for a vector that may be empty. */
#define GW_SORT(vector, order) ((vector).len ? qsort((vector).at, (vector).len, sizeof *(vector).at, order) : (void)0)
