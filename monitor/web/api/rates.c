/* Events and losses per stream, over time. */
#include "core/map.h"
#include "monitor/store/sketch.h"
#include "monitor/web/api/api.h"

#include <math.h>
#include <stdlib.h>

#define BUCKETS_MAX 2000

enum { EVENTS, EVENTS_LOST, PACKETS_LOST, GAPS, SERIES_COUNT };

struct stream {
    const char *source, *trace, *channel;
    uint32_t cpu;
    double *series[SERIES_COUNT];
    bool has_events; /* A collector is sent gaps, but not the counts of each packet. */
};

struct rates {
    struct gw_call *call;
    struct gw_filter filter;
    size_t buckets;
    GW_VECTOR(struct stream) streams;
    struct gw_map index;
    bool is_cut;
};

static const char *copy(struct rates *rates, const char *text)
{
    return text ? gw_arena_strdup(&rates->call->arena, text) : NULL;
}

static struct stream *find_stream(struct rates *rates, const struct gw_origin *origin, const char *channel,
                                  uint32_t cpu)
{
    const uint64_t key = gw_hash(gw_hash_text(gw_hash_origin(origin), channel), cpu);
    const uint32_t index = gw_map_get(&rates->index, key);
    if (index != GW_NONE)
        return &rates->streams.at[index];
    if (rates->streams.len * rates->buckets >= GW_SKETCH_CELLS_MAX) {
        rates->is_cut = true;
        return NULL;
    }
    gw_map_put(&rates->index, key, (uint32_t)rates->streams.len);
    struct stream *stream = GW_PUSH(rates->streams);
    *stream = (struct stream){ copy(rates, origin->source), copy(rates, origin->trace), copy(rates, channel), cpu };
    for (size_t i = 0; i < SERIES_COUNT; i++)
        stream->series[i] = gw_arena_alloc(&rates->call->arena, rates->buckets, sizeof(double));
    return stream;
}

static int add_events(struct rates *rates)
{
    struct gw_filter filter = rates->filter;
    struct gw_sketch sketch = { 0 };
    filter.model = GW_SKETCH_EVENTS;
    const int rc = gw_store_sketch(rates->call->reader, &filter, rates->buckets, &sketch, &rates->call->err);
    rates->is_cut |= sketch.is_cut;
    for (size_t i = 0; rc == 0 && i < sketch.lanes.len; i++) {
        const struct gw_lane *lane = &sketch.lanes.at[i];
        const struct gw_datum *key = &lane->subject.key;
        const char *channel = key->kind == GW_FIELD_TEXT ? gw_arena_strndup(&rates->call->arena, key->value.text,
                                                                            gw_value_text_len(&key->value))
                                                         : NULL;
        struct stream *stream = find_stream(rates, lane->origin, channel, lane->subject.cpu);
        if (!stream)
            continue;
        stream->has_events = true;
        for (size_t x = 0; x < rates->buckets; x++)
            stream->series[EVENTS][x] += lane->columns[x].count;
    }
    gw_sketch_fini(&sketch);
    return rc;
}

/* Losses come from the gaps themselves, so their totals are exact. */
static bool add_gap(void *ctx, const struct gw_stored *stored)
{
    struct rates *rates = ctx;
    const struct gw_gap *gap = stored->record;
    struct stream *stream = find_stream(rates, stored->origin, gap->channel, gap->cpu);
    if (!stream)
        return true;
    const size_t first =
        GW_MIN((size_t)gw_column_of(&rates->filter, rates->buckets, gap->begin_ns), rates->buckets - 1);
    const size_t end = GW_MAX(first + 1, (size_t)ceil(gw_column_of(&rates->filter, rates->buckets, gap->end_ns)));
    stream->series[GAPS][first]++;
    for (size_t x = first; x < end; x++) {
        if (gap->events_lost != GW_COUNT_UNKNOWN)
            stream->series[EVENTS_LOST][x] += (double)gap->events_lost / (double)(end - first);
        if (gap->packets_lost != GW_COUNT_UNKNOWN)
            stream->series[PACKETS_LOST][x] += (double)gap->packets_lost / (double)(end - first);
    }
    return true;
}

static int order_streams(const void *left, const void *right)
{
    const struct stream *a = left, *b = right;
    const int by_source = strcmp(a->source, b->source);
    if (by_source || a->cpu != b->cpu)
        return by_source ? by_source : GW_ORDER(a->cpu, b->cpu);
    const int by_channel = strcmp(a->channel ? a->channel : "", b->channel ? b->channel : "");
    return by_channel ? by_channel : strcmp(a->trace ? a->trace : "", b->trace ? b->trace : "");
}

static uint64_t whole(double count)
{
    return count > 0 ? (uint64_t)fmin(count + 0.5, 0x1p63) : 0;
}

static void put_stream(struct gw_text *out, const struct stream *stream, size_t buckets)
{
    static const char *const names[SERIES_COUNT] = { "events", "events_lost", "packets_lost", "gaps" };
    double sums[SERIES_COUNT] = { 0 };
    gw_json_name(out, "{\"source\":", stream->source);
    gw_json_name(out, GW_KEY("trace"), stream->trace);
    gw_json_name(out, GW_KEY("channel"), stream->channel);
    gw_json_cpu(out, stream->cpu);
    for (size_t i = 0; i < SERIES_COUNT; i++) {
        gw_json_name(out, i ? "]," : GW_KEY("series") "{", names[i]);
        /* Rounding the running sum makes the buckets add up to the total. */
        for (size_t x = 0; x < buckets; x++) {
            const uint64_t before = whole(sums[i]);
            sums[i] += stream->series[i][x];
            gw_json_count(out, x ? "," : ":[", whole(sums[i]) - before, true);
        }
    }
    for (size_t i = 0; i < SERIES_COUNT; i++) {
        gw_json_name(out, i ? "," : "]},", names[i]);
        gw_json_count(out, ":", whole(sums[i]), i != EVENTS || stream->has_events);
    }
    gw_text_put(out, "}");
}

int gw_api_rates(struct gw_call *call)
{
    struct rates rates = { call, { .records = 1U << GW_OUT_GAP } };
    uint64_t buckets = 60;
    if (gw_call_range(call, &rates.filter) < 0 || gw_call_count(call, "buckets", 1, BUCKETS_MAX, &buckets) < 0)
        return -1;
    rates.buckets = (size_t)buckets;
    const struct gw_filter gaps = gw_call_unbounded(call, rates.filter);
    const int rc = add_events(&rates) < 0 ? -1 : gw_store_read(call->reader, &gaps, add_gap, &rates, &call->err);
    GW_SORT(rates.streams, order_streams);
    gw_call_put_range(call, &rates.filter);
    gw_json_bool(&call->out, GW_KEY("cut"), rates.is_cut);
    gw_text_put(&call->out, GW_KEY("streams") "[");
    for (size_t i = 0; i < rates.streams.len; i++) {
        gw_text_put(&call->out, i ? "," : "");
        put_stream(&call->out, &rates.streams.at[i], rates.buckets);
    }
    gw_text_put(&call->out, "]}");
    free(rates.streams.at);
    gw_map_fini(&rates.index);
    return rc;
}
