#include "monitor/incidents/incidents.h"

#include "core/queue.h"
#include "core/thread.h"
#include "monitor/format/format.h"
#include "monitor/incidents/folder.h"

#include <stdlib.h>

#define RECENT_BYTES_MAX (64u << 20)      /* Of all sources together. */
#define INCIDENT_BYTES_MAX (64u << 20)    /* And a quarter of the folder's limit. */
#define WAITING_BYTES_MAX (128u << 20)    /* For the disk. Past it, an incident is dropped, with a notice. */
#define ALERT_DELAY_NS (30 * GW_NS_PER_S) /* How long after its cause an alert can come. */
#define PATIENCE_MS 5000                  /* For an incident's next packet, beyond the time that it covers. */
#define ALERTS_BYTES_MAX (1u << 20)

/* One trace's place in its source's packets. It lasts as long as any of them does. */
struct origin_stream {
    uint64_t discarded;
    int64_t end_ns; /* Of its packets so far. GW_TIME_MAX after the last. */
};

struct origin {
    const struct gw_follower *follower; /* NULL once the trace has gone, and its metadata is here. */
    const struct gw_trace *trace;
    char *name;
    struct gw_text metadata;
    GW_VECTOR(struct origin_stream) streams;
    size_t refs;
};

struct item {
    struct gw_kept_packet kept;
    struct origin *origin;
    size_t refs;
};

struct incident {
    int64_t from_ns, at_ns, to_ns;
    uint64_t due_ms; /* 0 until the next tick: the last one may be long ago, or there may have been none. */
    GW_VECTOR(struct item *) items; /* In the order in which they came. */
    uint64_t bytes, bytes_at_alert;
    char *source;
    /* The writer's, once it has been queued. */
    struct gw_incident_files files;
    struct gw_error err;
};

struct watched {
    struct gw_source *source;
    struct gw_queue recent;
    GW_VECTOR(struct origin *) origins; /* Of its open traces. */
    struct incident *open;
    int64_t kept_from_ns, kept_to_ns; /* What its last incident covers. */
};

struct gw_incidents {
    const struct gw_incident_settings *settings;
    struct gw_analysis *analysis;
    GW_VECTOR(struct watched *) sources;
    struct gw_queue waiting, written;
    pthread_t writer;
    bool can_wait, has_failed;
};

static void release_origin(struct origin *origin)
{
    if (--origin->refs)
        return;
    free(origin->name);
    free(origin->metadata.at);
    free(origin->streams.at);
    free(origin);
}

static void release_item(void *ctx)
{
    struct item *item = ctx;
    if (--item->refs)
        return;
    gw_kept_packet_fini(&item->kept);
    release_origin(item->origin);
    free(item);
}

static void free_incident(struct incident *incident)
{
    for (size_t i = 0; i < incident->items.len; i++)
        release_item(incident->items.at[i]);
    for (size_t i = 0; i < incident->files.traces.len; i++) {
        free(incident->files.traces.at[i].metadata.at);
        free(incident->files.traces.at[i].packets.at);
    }
    free(incident->files.traces.at);
    free(incident->files.alerts.at);
    free(incident->files.name);
    free(incident->items.at);
    free(incident->source);
    free(incident);
}

static void *write_all(void *ctx)
{
    struct gw_incidents *incidents = ctx;
    while (gw_queue_await_item(&incidents->waiting, GW_NEVER)) {
        struct incident *incident = gw_queue_peek(&incidents->waiting, 0);
        gw_incident_folder_add(incidents->settings, &incident->files, &incident->err);
        gw_queue_push(&incidents->written, incident, 1);
        gw_queue_pop(&incidents->waiting);
    }
    return NULL;
}

static void conclude(struct gw_incidents *incidents, struct incident *incident)
{
    if (incident->err.text[0])
        gw_say("%s: cannot keep the incident %s: %s", incident->source, incident->files.name, incident->err.text);
    else
        gw_say("%s: kept the trace around the alert in \"%s/%s\"", incident->source, incidents->settings->folder,
               incident->files.name);
    incidents->has_failed |= incident->err.text[0] != '\0';
    free_incident(incident);
}

static void take_written(struct gw_incidents *incidents)
{
    for (struct incident *incident; (incident = gw_queue_pop(&incidents->written));)
        conclude(incidents, incident);
}

static const struct gw_packet_info *info_of(const struct item *item)
{
    return &item->kept.packet->info;
}

static uint64_t stream_key(const struct item *item)
{
    return gw_hash(gw_hash(1, (uintptr_t)item->origin), item->kept.stream);
}

static uint64_t bytes_max(const struct gw_incidents *incidents)
{
    return GW_MIN(INCIDENT_BYTES_MAX, incidents->settings->size_max_bytes / 4);
}

static void add_item(struct incident *incident, struct item *item)
{
    item->refs++;
    *GW_PUSH(incident->items) = item;
    incident->due_ms = 0;
    incident->bytes += info_of(item)->packet_bits / 8;
}

/* The largest reach, on both sides of the alert's own time, whose packets fit. */
static void narrow(struct incident *incident, uint64_t limit_bytes)
{
    for (int64_t reach_ns = GW_MAX(incident->at_ns - incident->from_ns, incident->to_ns - incident->at_ns); reach_ns;
         reach_ns = reach_ns / 4 * 3) {
        uint64_t bytes = 0;
        for (size_t i = 0; i < incident->items.len; i++) {
            const struct gw_packet_info *info = info_of(incident->items.at[i]);
            bytes += info->end_ns >= incident->from_ns && info->begin_ns <= incident->to_ns ? info->packet_bits / 8 : 0;
        }
        if (bytes <= limit_bytes)
            return;
        incident->from_ns = GW_MAX(incident->from_ns, incident->at_ns - reach_ns / 4 * 3);
        incident->to_ns = GW_MIN(incident->to_ns, incident->at_ns + reach_ns / 4 * 3);
    }
}

static struct gw_incident_trace *trace_for(struct incident *incident, struct gw_map *trace_of_origin,
                                           const struct origin *origin)
{
    struct gw_incident_files *files = &incident->files;
    if (gw_map_get(trace_of_origin, (uintptr_t)origin) == GW_NONE) {
        gw_map_put(trace_of_origin, (uintptr_t)origin, (uint32_t)files->traces.len);
        struct gw_incident_trace *trace = GW_PUSH(files->traces);
        *trace = (struct gw_incident_trace){ origin->name };
        if (origin->follower)
            gw_excerpt_metadata(origin->trace, &trace->metadata);
        else
            gw_text_add(&trace->metadata, origin->metadata.at, origin->metadata.len);
        files->bytes += trace->metadata.len;
    }
    return &files->traces.at[gw_map_get(trace_of_origin, (uintptr_t)origin)];
}

/* No reader can count a loss in a stream's first packet, so the packet before such a one is kept too. */
static void choose_packets(struct incident *incident)
{
    struct gw_map trace_of_origin = { 0 }, before_of_stream = { 0 };
    for (size_t i = 0; i < incident->items.len; i++) {
        const struct item *item = incident->items.at[i];
        const bool is_early = info_of(item)->end_ns < incident->from_ns;
        const uint32_t before = gw_map_get(&before_of_stream, stream_key(item));
        gw_map_put(&before_of_stream, stream_key(item), is_early ? (uint32_t)i : GW_NONE - 1);
        if (is_early || info_of(item)->begin_ns > incident->to_ns)
            continue;
        struct gw_incident_trace *trace = trace_for(incident, &trace_of_origin, item->origin);
        if (before < i && item->kept.discarded != item->kept.discarded_before) {
            *GW_PUSH(trace->packets) = &incident->items.at[before]->kept;
            incident->files.bytes += info_of(incident->items.at[before])->packet_bits / 8;
        }
        *GW_PUSH(trace->packets) = &item->kept;
        incident->files.bytes += info_of(item)->packet_bits / 8;
    }
    incident->files.bytes += incident->files.alerts.len;
    gw_map_fini(&trace_of_origin);
    gw_map_fini(&before_of_stream);
}

static void close_incident(struct gw_incidents *incidents, struct watched *watched)
{
    struct incident *incident = watched->open;
    watched->open = NULL;
    narrow(incident, bytes_max(incidents));
    choose_packets(incident);
    watched->kept_from_ns = incident->from_ns;
    watched->kept_to_ns = incident->to_ns;
    if (incidents->can_wait)
        gw_queue_await_size(&incidents->waiting, 0, GW_NEVER);
    take_written(incidents);
    if (!incident->files.traces.len) {
        gw_say("%s: no incident is kept for an alert whose packets are no longer in memory", incident->source);
        free_incident(incident);
    } else if (!gw_queue_push(&incidents->waiting, incident, (size_t)incident->bytes + 1)) {
        gw_error_add(&incident->err, "the disk has not taken the earlier ones yet");
        conclude(incidents, incident);
    }
}

static bool has_all_packets(const struct watched *watched)
{
    for (size_t i = 0; i < watched->origins.len; i++) {
        const struct origin *origin = watched->origins.at[i];
        for (size_t k = 0; k < gw_trace_stream_count(origin->trace); k++)
            if (k >= origin->streams.len || origin->streams.at[k].end_ns < watched->open->to_ns)
                return false;
    }
    return true;
}

static struct watched *watched_of(const struct gw_incidents *incidents, const char *name)
{
    for (size_t i = incidents->sources.len; i--;)
        if (strcmp(incidents->sources.at[i]->source->name, name) == 0)
            return incidents->sources.at[i];
    return NULL;
}

static struct incident *open_incident(const struct gw_incidents *incidents, struct watched *watched,
                                      const struct gw_alert *alert, int64_t begin_ns, int64_t end_ns)
{
    const int64_t around_ns = incidents->settings->around_ns;
    struct incident *incident = GW_NEW(struct incident);
    *incident = (struct incident){ gw_add_ns(begin_ns, -around_ns), begin_ns, gw_add_ns(end_ns, around_ns),
                                   .source = gw_strdup(watched->source->name),
                                   .files.name = gw_incident_name(begin_ns, gw_rule_name(alert->rule), alert->id) };
    struct item *item;
    for (size_t i = 0; (item = gw_queue_peek(&watched->recent, i)); i++)
        add_item(incident, item);
    incident->bytes_at_alert = incident->bytes;
    return incident;
}

/* An alert about a limit tells of another stay with each record. Any other is kept once. */
static void on_alert(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_incidents *incidents = ctx;
    const struct gw_alert *alert = record;
    struct watched *watched = origin->is_collected ? NULL : watched_of(incidents, origin->source);
    const size_t count = watched ? gw_queue_status(&watched->recent).len : 0;
    if (!count || alert->is_resolved || alert->is_stopped || alert->severity == GW_SEVERITY_INFO ||
        (alert->updates && !gw_rule_is_of_limit(alert->rule)))
        return;
    const bool has_time = gw_rule_counts_findings(alert->rule) || gw_rule_is_of_limit(alert->rule);
    const int64_t end_ns = has_time ? alert->end_ns : info_of(gw_queue_peek(&watched->recent, count - 1))->end_ns;
    /* Of a loss that has lasted, the latest seconds are the ones that are still here. */
    const int64_t begin_ns = has_time ? GW_MAX(alert->begin_ns, gw_add_ns(end_ns, -ALERT_DELAY_NS)) : end_ns;
    if (watched->open && end_ns > watched->open->to_ns)
        close_incident(incidents, watched);
    else if (watched->open && begin_ns < watched->open->from_ns)
        watched->open->from_ns = gw_add_ns(begin_ns, -incidents->settings->around_ns);
    if (!watched->open && begin_ns >= watched->kept_from_ns && end_ns <= watched->kept_to_ns)
        return;
    if (!watched->open)
        watched->open = open_incident(incidents, watched, alert, begin_ns, end_ns);
    if (watched->open->files.alerts.len < ALERTS_BYTES_MAX)
        gw_format_json(&watched->open->files.alerts, type, origin, alert);
}

static void share_memory(const struct gw_incidents *incidents)
{
    for (size_t i = 0; i < incidents->sources.len; i++)
        gw_queue_set_limit(&incidents->sources.at[i]->recent, RECENT_BYTES_MAX / incidents->sources.len);
}

static struct watched *watched_for(const struct gw_incidents *incidents, const struct gw_source *source)
{
    size_t at = 0;
    while (incidents->sources.at[at]->source != source)
        at++;
    return incidents->sources.at[at];
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_incidents *incidents = ctx;
    struct watched *watched = *GW_PUSH(incidents->sources) = GW_NEW(struct watched);
    *watched = (struct watched){ source, .kept_from_ns = GW_TIME_MAX };
    gw_queue_init(&watched->recent, &(struct gw_queue_opts){ RECENT_BYTES_MAX, GW_FULL_DROPS_OLDEST, release_item });
    share_memory(incidents);
}

/* Its last alerts come before its summary. */
static void on_summary(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type, (void)record;
    struct gw_incidents *incidents = ctx;
    for (size_t i = incidents->sources.len; i--;) {
        struct watched *watched = incidents->sources.at[i];
        if (&watched->source->origin != origin)
            continue;
        if (watched->open)
            close_incident(incidents, watched);
        gw_queue_fini(&watched->recent);
        free(watched->origins.at);
        free(watched);
        incidents->sources.at[i] = incidents->sources.at[--incidents->sources.len];
        share_memory(incidents);
    }
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    const struct gw_trace_info *info = &gw_trace_decoder(follower->trace)->metadata.schema.info;
    struct watched *watched = watched_for(ctx, follower->source);
    struct origin *origin = *GW_PUSH(watched->origins) = GW_NEW(struct origin);
    *origin =
        (struct origin){ follower, follower->trace,
                         gw_format("%s-%s", gw_trace_may_be_kernel(info) ? "kernel" : "ust", info->id), .refs = 1 };
}

static struct origin **origin_of(const struct watched *watched, const struct gw_follower *follower)
{
    struct origin **origin = watched->origins.at;
    while ((*origin)->follower != follower)
        origin++;
    return origin;
}

static void on_trace_close(void *ctx, struct gw_follower *follower)
{
    struct watched *watched = watched_for(ctx, follower->source);
    struct origin **place = origin_of(watched, follower), *origin = *place;
    *place = watched->origins.at[--watched->origins.len];
    if (origin->refs > 1)
        gw_excerpt_metadata(origin->trace, &origin->metadata);
    origin->follower = NULL;
    release_origin(origin);
}

static void on_handover(void *ctx, struct gw_follower *follower)
{
    on_trace_close(ctx, follower);
    on_trace_open(ctx, follower);
}

static void on_packet_in(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet)
{
    struct gw_incidents *incidents = ctx;
    if (!packet->len || 8 * (uint64_t)packet->len < packet->info.content_bits)
        return;
    struct watched *watched = watched_for(incidents, follower->source);
    struct origin *origin = *origin_of(watched, follower);
    while (origin->streams.len <= stream->index)
        *GW_PUSH(origin->streams) = (struct origin_stream){ .end_ns = GW_TIME_MIN };
    struct origin_stream *ours = &origin->streams.at[stream->index];
    ours->end_ns = packet->is_last ? GW_TIME_MAX : packet->info.end_ns;
    struct item *item = GW_NEW(struct item);
    *item = (struct item){ gw_packet_keep(packet, stream, &ours->discarded), origin, 1 };
    origin->refs++;
    struct incident *incident = watched->open;
    /* Until a finished trace gives its first event, more streams and traces may be opened. */
    const int64_t last_ns = gw_follower_stats(follower)->last_ns;
    const bool knows_streams = !watched->source->live && last_ns != GW_TIME_MIN;
    if (incident && packet->info.begin_ns <= incident->to_ns)
        add_item(incident, item);
    if (incident && (incident->bytes - incident->bytes_at_alert > bytes_max(incidents) ||
                     (knows_streams && has_all_packets(watched))))
        close_incident(incidents, watched);
    /* Packets are fetched ahead of their events, by far where one is long. */
    const int64_t needed_ns = gw_add_ns(last_ns, -incidents->settings->around_ns - ALERT_DELAY_NS);
    for (const struct item *oldest;
         (oldest = gw_queue_peek(&watched->recent, 0)) && info_of(oldest)->end_ns < needed_ns;)
        release_item(gw_queue_pop(&watched->recent));
    gw_queue_push(&watched->recent, item, sizeof *item + sizeof *packet + packet->len);
}

struct gw_incidents *gw_incidents_new(const struct gw_incident_settings *settings, struct gw_analysis *analysis,
                                      bool can_wait, struct gw_error *err)
{
    if (gw_incident_folder_open(settings, err) < 0)
        return NULL;
    struct gw_incidents *incidents = GW_NEW(struct gw_incidents);
    *incidents = (struct gw_incidents){ settings, analysis, .can_wait = can_wait };
    gw_queue_init(&incidents->waiting, &(struct gw_queue_opts){ WAITING_BYTES_MAX, GW_FULL_DROPS_NEWEST });
    gw_queue_init(&incidents->written, &(struct gw_queue_opts){ SIZE_MAX, GW_FULL_WAITS });
    const int rc = gw_thread_spawn(&incidents->writer, write_all, incidents);
    if (rc != 0) {
        gw_error_add(err, "cannot start a thread for incidents: %s", strerror(rc));
        gw_queue_fini(&incidents->waiting);
        gw_queue_fini(&incidents->written);
        free(incidents);
        return NULL;
    }
    *GW_PUSH(analysis->observers) = (struct gw_observer){ incidents,
                                                          on_source_open,
                                                          .on_trace_open = on_trace_open,
                                                          .on_trace_close = on_trace_close,
                                                          .on_handover = on_handover,
                                                          .on_packet_in = on_packet_in };
    gw_subscribe(analysis->subscribers, &(struct gw_subscriber){ 1U << GW_OUT_ALERT, incidents, on_alert });
    gw_subscribe(analysis->subscribers, &(struct gw_subscriber){ 1U << GW_OUT_SUMMARY, incidents, on_summary });
    return incidents;
}

void gw_incidents_tick(struct gw_incidents *incidents, uint64_t now_ms)
{
    take_written(incidents);
    for (size_t i = 0; i < incidents->sources.len; i++) {
        struct watched *watched = incidents->sources.at[i];
        if (watched->open && !watched->open->due_ms)
            watched->open->due_ms = now_ms + (uint64_t)(incidents->settings->around_ns / GW_NS_PER_MS) + PATIENCE_MS;
        if (watched->open && (now_ms >= watched->open->due_ms || has_all_packets(watched)))
            close_incident(incidents, watched);
    }
}

bool gw_incidents_finish(struct gw_incidents *incidents, uint64_t deadline_ms)
{
    gw_unsubscribe(incidents->analysis->subscribers, incidents);
    gw_queue_close(&incidents->waiting);
    if (!gw_thread_join_by(incidents->writer, deadline_ms)) {
        gw_say("cannot keep the last incident in \"%s\": the disk does not answer", incidents->settings->folder);
        return false;
    }
    take_written(incidents);
    const bool has_failed = incidents->has_failed;
    gw_queue_fini(&incidents->waiting);
    gw_queue_fini(&incidents->written);
    free(incidents->sources.at);
    free(incidents);
    return !has_failed;
}
