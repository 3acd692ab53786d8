#include "monitor/store/recent.h"

#include "monitor/format/format.h"
#include "monitor/store/chunk/encoder.h"
#include "monitor/store/read/sieve.h"

#include <stdlib.h>

/* Intervals are kept in segments, as a store would have them before it sorts them: a few bytes each. */
#define SEGMENT_BYTES (1 << 20)
#define BYTES_MAX (12 << 20) /* Past it, the trace that has the most loses its oldest segment. */
#define TRACES_MAX 256       /* Past it, the one that has been silent for the longest goes. */
#define GAPS_MAX 1024        /* Of each. */

struct kept_trace {
    const struct gw_origin *live; /* Only compared, since it may be gone. */
    struct gw_origin origin;
    GW_VECTOR(struct gw_encoder *) segments; /* Oldest first. */
    GW_VECTOR(struct gw_gap) gaps;
    uint64_t gap_count, used_at;
    size_t bytes;
};

struct gw_recent {
    struct gw_subscribers *subscribers;
    GW_VECTOR(struct kept_trace *) traces;
    struct kept_trace *last;
    uint64_t clock;
    size_t bytes;
};

static void drop_oldest_segment(struct gw_recent *recent, struct kept_trace *trace)
{
    struct gw_encoder **segments = trace->segments.at;
    trace->bytes -= gw_encoder_bytes(segments[0]);
    recent->bytes -= gw_encoder_bytes(segments[0]);
    gw_encoder_free(segments[0]);
    memmove(segments, segments + 1, --trace->segments.len * sizeof *segments);
}

static void drop_trace(struct gw_recent *recent, size_t index)
{
    struct kept_trace *trace = recent->traces.at[index];
    recent->traces.at[index] = recent->traces.at[--recent->traces.len];
    while (trace->segments.len)
        drop_oldest_segment(recent, trace);
    free((char *)trace->origin.source);
    free((char *)trace->origin.trace);
    gw_origin_fini(&trace->origin);
    free(trace->segments.at);
    free(trace->gaps.at);
    free(trace);
}

static bool is_same(const struct gw_origin *a, const struct gw_origin *b)
{
    return strcmp(a->source, b->source) == 0 && strcmp(a->trace, b->trace) == 0;
}

/* An address can pass to another trace, whose first record is a `source`. So only that is found by its names. */
static struct kept_trace *find_trace(struct gw_recent *recent, const struct gw_origin *origin, bool may_be_new)
{
    size_t stalest = 0;
    for (size_t i = 0; i < recent->traces.len; i++) {
        struct kept_trace *trace = recent->traces.at[i];
        if (trace->live == origin && (!may_be_new || is_same(&trace->origin, origin)))
            return trace;
        trace->live = trace->live == origin ? NULL : trace->live;
        stalest = trace->used_at < recent->traces.at[stalest]->used_at ? i : stalest;
    }
    if (recent->traces.len == TRACES_MAX)
        drop_trace(recent, stalest);
    struct kept_trace *trace = *GW_PUSH(recent->traces) = GW_NEW(struct kept_trace);
    trace->live = origin;
    gw_origin_init(&trace->origin, gw_strdup(origin->source), gw_strdup(origin->trace));
    return trace;
}

static void add_interval(struct gw_recent *recent, struct kept_trace *trace, const struct gw_interval *interval)
{
    const bool needs_segment =
        !trace->segments.len || gw_encoder_bytes(trace->segments.at[trace->segments.len - 1]) > SEGMENT_BYTES;
    if (GW_UNLIKELY(needs_segment)) {
        if (trace->segments.len)
            gw_encoder_flush(trace->segments.at[trace->segments.len - 1]);
        *GW_PUSH(trace->segments) = gw_encoder_new();
    }
    struct gw_encoder *segment = trace->segments.at[trace->segments.len - 1];
    const size_t before = needs_segment ? 0 : gw_encoder_bytes(segment);
    gw_encoder_interval(segment, GW_RUN_INTERVALS, interval);
    trace->bytes += gw_encoder_bytes(segment) - before;
    recent->bytes += gw_encoder_bytes(segment) - before;
    if (GW_LIKELY(recent->bytes <= BYTES_MAX))
        return;
    for (size_t i = 0; i < recent->traces.len; i++)
        trace = recent->traces.at[i]->bytes > trace->bytes ? recent->traces.at[i] : trace;
    drop_oldest_segment(recent, trace);
}

static void on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_recent *recent = ctx;
    if (!origin->trace || origin->is_collected)
        return;
    if (GW_UNLIKELY(!recent->last || recent->last->live != origin || type == GW_OUT_SOURCE)) {
        recent->last = find_trace(recent, origin, type == GW_OUT_SOURCE);
        recent->last->used_at = ++recent->clock;
    }
    struct kept_trace *trace = recent->last;
    if (GW_LIKELY(type == GW_OUT_INTERVAL)) {
        add_interval(recent, trace, record);
    } else if (type == GW_OUT_GAP) {
        struct gw_gap *gap =
            trace->gaps.len < GAPS_MAX ? GW_PUSH(trace->gaps) : &trace->gaps.at[trace->gap_count % GAPS_MAX];
        *gap = *(const struct gw_gap *)record;
        gap->channel = NULL;
        trace->gap_count++;
    } else if (trace->segments.len) {
        gw_encoder_forget_addresses(trace->segments.at[trace->segments.len - 1]);
    }
}

struct gw_recent *gw_recent_new(struct gw_subscribers *subscribers)
{
    struct gw_recent *recent = GW_NEW(struct gw_recent);
    recent->subscribers = subscribers;
    gw_subscribe(subscribers, &(struct gw_subscriber){ 1U << GW_OUT_SOURCE | 1U << GW_OUT_GAP | 1U << GW_OUT_INTERVAL,
                                                       recent, on_record });
    return recent;
}

void gw_recent_free(struct gw_recent *recent)
{
    if (!recent)
        return;
    gw_unsubscribe(recent->subscribers, recent);
    while (recent->traces.len)
        drop_trace(recent, 0);
    free(recent->traces.at);
    free(recent);
}

static void read_segment(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_encoder *segment)
{
    gw_encoder_flush(segment);
    for (size_t i = 0; i < segment->places.len && !sieve->is_stopped; i++) {
        const struct gw_log_place *place = &segment->places.at[i];
        const struct gw_chunk_entry entry = { place->group, place->group, GW_TIME_MIN, GW_TIME_MAX, UINT64_MAX };
        if (!gw_sieve_may_take_chunk(sieve, &entry))
            continue;
        struct gw_log_piece piece;
        struct gw_lane_run run;
        gw_encoder_piece(segment, place, &piece);
        if (gw_sieve_touches(sieve, piece.run.begin_ns, piece.run.end_ns + 1) && gw_run_open(&run, &piece.run))
            gw_sieve_run(sieve, origin, &run);
    }
}

void gw_recent_read(struct gw_recent *recent, const struct gw_filter *filter, gw_stored_fn *on_stored, void *ctx)
{
    struct gw_sieve sieve = gw_sieve_of(filter, on_stored, ctx);
    for (size_t i = 0; i < recent->traces.len; i++) {
        const struct kept_trace *trace = recent->traces.at[i];
        if (!gw_sieve_takes_origin(&sieve, trace->origin.source, trace->origin.trace))
            continue;
        for (size_t k = 0; gw_sieve_wants(&sieve, GW_OUT_GAP) && k < trace->gaps.len && !sieve.is_stopped; k++) {
            const struct gw_gap *gap = &trace->gaps.at[(trace->gap_count + k) % trace->gaps.len];
            gw_sieve_record(&sieve, &(struct gw_stored){ GW_OUT_GAP, &trace->origin, gap->begin_ns, gap->end_ns, gap });
        }
        for (size_t k = 0; gw_sieve_wants(&sieve, GW_OUT_INTERVAL) && k < trace->segments.len; k++)
            read_segment(&sieve, &trace->origin, trace->segments.at[k]);
    }
}
