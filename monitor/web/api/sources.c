/* Each source's totals, worst first. */
#include "core/clock.h"
#include "monitor/web/api/alerts.h"

#include <stdlib.h>
#include <time.h>

#define GENERAL_ALERTS_MAX 20
#define LOSING_NS (30 * GW_NS_PER_S) /* For so long after its latest gap, a source is losing events. */

struct source {
    struct gw_stored_trace sum;
    uint64_t firing, critical;
    bool is_silent, is_losing;
    enum gw_watched watched;
    const char *doubts; /* Of its latest summary, as JSON. NULL if it has none. */
};

struct sources {
    struct gw_arena *arena;
    GW_VECTOR(struct source) all;
    struct gw_map index_of_name, first_of_host;
};

static uint64_t hash_host(const char *source)
{
    return gw_hash_bytes(source, strcspn(source, "/"));
}

static struct source *find_source(struct sources *sources, const char *name)
{
    const uint32_t index = gw_map_get(&sources->index_of_name, gw_hash_text(0, name));
    if (index != GW_NONE)
        return &sources->all.at[index];
    gw_map_put(&sources->index_of_name, gw_hash_text(0, name), (uint32_t)sources->all.len);
    if (gw_map_get(&sources->first_of_host, hash_host(name)) == GW_NONE)
        gw_map_put(&sources->first_of_host, hash_host(name), (uint32_t)sources->all.len);
    struct source *source = GW_PUSH(sources->all);
    *source = (struct source){ { .source = gw_arena_strdup(sources->arena, name),
                                 .state = GW_STORED_ENDED,
                                 .is_complete = true,
                                 .begin_ns = GW_TIME_MAX,
                                 .end_ns = GW_TIME_MIN,
                                 .detail_from_ns = GW_TIME_MIN } };
    return source;
}

static void add_trace(void *ctx, const struct gw_stored_trace *trace)
{
    struct gw_stored_trace *sum = &find_source(ctx, trace->source)->sum;
    sum->state = GW_MIN(sum->state, trace->state);
    sum->updated_ns = GW_MAX(sum->updated_ns, trace->updated_ns);
    sum->detail_from_ns = GW_MAX(sum->detail_from_ns, trace->detail_from_ns);
    gw_totals_add(sum, trace);
}

static void count_alert(struct source *source, const struct gw_stored_alert *alert)
{
    source->firing++;
    source->critical += alert->is_critical;
    source->is_silent |= alert->is_silence;
}

/* An alert about a host counts for each of its sources, which the store has given in order of their names. */
static void add_alert(struct sources *sources, const struct gw_stored_alert *alert)
{
    const uint32_t first = gw_map_get(&sources->first_of_host, hash_host(alert->source));
    if (strchr(alert->source, '/') || first == GW_NONE) {
        count_alert(find_source(sources, alert->source), alert);
        return;
    }
    for (size_t i = first; i < sources->all.len && gw_stored_alert_concerns(alert, sources->all.at[i].sum.source); i++)
        count_alert(&sources->all.at[i], alert);
}

static bool note_recent_gap(void *ctx, const struct gw_stored *stored)
{
    if (gw_gap_is_tracers(stored->record))
        find_source(ctx, stored->origin->source)->is_losing = true;
    return true;
}

static bool note_doubts(void *ctx, const struct gw_stored *stored)
{
    struct sources *sources = ctx;
    find_source(sources, stored->origin->source)->doubts =
        gw_api_member(sources->arena, stored->json, GW_KEY("doubts"));
    return true;
}

static int find_health(struct gw_call *call, struct sources *sources, int64_t now_ns)
{
    const struct gw_filter recent = { .records = 1U << GW_OUT_GAP,
                                      .from_ns = now_ns - LOSING_NS,
                                      .to_ns = GW_TIME_MAX };
    if (call->has_writer && gw_store_read(call->reader, &recent, note_recent_gap, sources, &call->err) < 0)
        return -1;
    if (gw_store_read(call->reader, &(struct gw_filter){ .records = 1U << GW_OUT_SUMMARY }, note_doubts, sources,
                      &call->err) < 0)
        return -1;
    for (size_t i = 0; i < sources->all.len; i++) {
        struct source *source = &sources->all.at[i];
        source->watched = source->sum.state != GW_STORED_LIVE || source->is_silent || !call->has_writer ? GW_WATCHED_NO
                          : call->presence ? gw_presence_of(call->presence, source->sum.source)
                                           : GW_WATCHED_YES;
        source->is_losing &= source->watched == GW_WATCHED_YES;
    }
    return 0;
}

static bool is_unwatched(const struct source *source)
{
    return source->sum.state == GW_STORED_LIVE && source->watched != GW_WATCHED_YES;
}

static double lost_share(const struct gw_stored_trace *sum)
{
    return sum->events_lost ? (double)sum->events_lost / ((double)sum->events_lost + (double)sum->events) : 0;
}

static int order_sources(const void *left, const void *right)
{
    const struct source *a = left, *b = right;
    const int orders[] = {
        GW_ORDER(b->is_silent, a->is_silent),
        GW_ORDER(b->critical > 0, a->critical > 0),
        GW_ORDER(b->is_losing, a->is_losing),
        GW_ORDER(b->firing > 0, a->firing > 0),
        GW_ORDER(is_unwatched(b), is_unwatched(a)),
        GW_ORDER(a->sum.state, b->sum.state),
        GW_ORDER(lost_share(&b->sum), lost_share(&a->sum)),
        GW_ORDER(b->sum.gaps, a->sum.gaps),
    };
    for (size_t i = 0; i < GW_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(a->sum.source, b->sum.source);
}

static void put_time(struct gw_text *out, const char *key, int64_t time_ns, bool is_known)
{
    if (is_known)
        gw_json_int(out, key, time_ns);
    else
        gw_json_raw(out, key, NULL);
}

/* Alerts and advice have times of day in this host's zone, so the page uses it too. */
static long utc_offset_s(int64_t time_ns)
{
    struct tm parts;
    return localtime_r(&(time_t){ time_ns / GW_NS_PER_S }, &parts) ? parts.tm_gmtoff : 0;
}

static void put_source(struct gw_text *out, const struct source *source, int64_t now_ns)
{
    const struct gw_stored_trace *sum = &source->sum;
    gw_json_name(out, "{\"source\":", sum->source);
    gw_json_name(out, GW_KEY("state"), gw_stored_state_name(sum->state));
    put_time(out, GW_KEY("begin_ns"), sum->begin_ns, sum->begin_ns <= sum->end_ns);
    put_time(out, GW_KEY("end_ns"), sum->end_ns, sum->begin_ns <= sum->end_ns);
    put_time(out, GW_KEY("updated_ns"), sum->updated_ns, sum->updated_ns);
    put_time(out, GW_KEY("detail_from_ns"), sum->detail_from_ns, sum->detail_from_ns > GW_TIME_MIN);
    gw_json_count(out, GW_KEY("events"), sum->events, true);
    gw_json_count(out, GW_KEY("events_lost"), sum->events_lost, true);
    gw_json_count(out, GW_KEY("packets_lost"), sum->packets_lost, true);
    gw_json_count(out, GW_KEY("gaps"), sum->gaps, true);
    gw_json_count(out, GW_KEY("events_recovered"), sum->events_recovered, true);
    gw_json_count(out, GW_KEY("gaps_recovered"), sum->gaps_recovered, true);
    gw_json_count(out, GW_KEY("incoherences"), sum->incoherences, true);
    gw_json_count(out, GW_KEY("inferred"), sum->inferred, true);
    gw_json_count(out, GW_KEY("alerts_firing"), source->firing, true);
    gw_json_bool(out, GW_KEY("complete"), sum->is_complete);
    gw_json_bool(out, GW_KEY("silent"), source->is_silent);
    gw_json_raw(out, GW_KEY("watched"),
                source->watched == GW_WATCHED_UNKNOWN ? NULL
                : source->watched == GW_WATCHED_YES   ? "true"
                                                      : "false");
    gw_json_raw(out, GW_KEY("doubts"), source->doubts && sum->state == GW_STORED_ENDED ? source->doubts : "[]");
    gw_json_bool(out, GW_KEY("losing"), source->is_losing);
    gw_json_int(out, GW_KEY("utc_offset_s"),
                utc_offset_s(source->watched == GW_WATCHED_YES || sum->begin_ns > sum->end_ns ? now_ns : sum->end_ns));
    gw_text_put(out, "}");
}

static void put_general_alerts(struct gw_text *out, const struct gw_stored_alerts *alerts)
{
    size_t count = 0;
    gw_text_put(out, GW_KEY("general_alerts") "[");
    for (size_t i = 0; i < alerts->latest.len && count < GENERAL_ALERTS_MAX; i++)
        if (alerts->latest.at[i].is_firing && alerts->latest.at[i].is_general)
            gw_json_raw(out, count++ ? "," : "", alerts->latest.at[i].json);
    gw_text_put(out, "]");
}

int gw_api_sources(struct gw_call *call)
{
    struct sources sources = { &call->arena };
    struct gw_stored_alerts alerts = { 0 };
    int rc = gw_store_traces(call->reader, NULL, add_trace, &sources, &call->err);
    if (rc == 0)
        rc = gw_stored_alerts_read(call, &alerts);
    for (size_t i = 0; i < alerts.latest.len; i++)
        if (alerts.latest.at[i].is_firing && !alerts.latest.at[i].is_general)
            add_alert(&sources, &alerts.latest.at[i]);
    const int64_t now_ns = gw_wall_clock_ns();
    if (rc == 0)
        rc = find_health(call, &sources, now_ns);
    GW_SORT(sources.all, order_sources);

    const char *name = gw_call_text(call, "source"), *part = gw_call_text(call, "filter");
    const size_t total = sources.all.len;
    size_t alerting = 0, kept = 0, first = 0, end = 0;
    for (size_t i = 0; i < total; i++) {
        const struct source source = sources.all.at[i];
        alerting += source.firing > 0;
        if ((!name || strcmp(name, source.sum.source) == 0) && (!part || strcasestr(source.sum.source, part)))
            sources.all.at[kept++] = source;
    }
    if (rc == 0)
        rc = gw_call_page(call, 1000, kept, &first, &end);
    gw_json_bool(&call->out, "{\"live\":", call->is_live);
    gw_json_int(&call->out, GW_KEY("now_ns"), now_ns);
    gw_json_int(&call->out, GW_KEY("utc_offset_s"), utc_offset_s(now_ns));
    put_general_alerts(&call->out, &alerts);
    gw_json_count(&call->out, GW_KEY("total"), total, true);
    gw_json_count(&call->out, GW_KEY("alerting"), alerting, true);
    gw_json_count(&call->out, GW_KEY("matching"), kept, true);
    gw_text_put(&call->out, GW_KEY("sources") "[");
    for (size_t i = first; i < end && i < kept; i++) {
        gw_text_put(&call->out, i > first ? "," : "");
        put_source(&call->out, &sources.all.at[i], now_ns);
    }
    gw_text_put(&call->out, "]}");
    gw_stored_alerts_fini(&alerts);
    free(sources.all.at);
    gw_map_fini(&sources.index_of_name);
    gw_map_fini(&sources.first_of_host);
    return rc;
}
