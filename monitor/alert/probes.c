/* The conditions that are found by looking: at streams, sources, relays and disks. */
#include "core/clock.h"
#include "monitor/alert/state.h"
#include "monitor/format/words.h"
#include "transport/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define TIMER_PERIODS_MISSED 3
#define PACKETS_MISSED 4
#define SILENCE_MS_MIN 1000
#define FIRST_ANSWER_HOLDS 30 /* A relay may well start after gapwatch. */
#define MINOR_WITH_UNUSED_STREAMS 15
#define DISK_PERIOD_MS 5000
#define ATTACH_DELAY_NS (5 * GW_NS_PER_S) /* The most that a new session may have run before it is attached to. */

struct silence {
    size_t streams, silent;
    const struct gw_stream_status *longest;
};

/* From 2.15 on, lttng-ust writes nothing for a CPU that it has not used, and older relays then pass on no beacon. */
static bool may_be_unused(const struct gw_follower *follower, const struct gw_stream_status *stream)
{
    const struct gw_trace_info *info = follower->info;
    return stream->heard_ns == GW_TIME_MIN && info &&
           (info->tracer_major > 2 || (info->tracer_major == 2 && info->tracer_minor >= MINOR_WITH_UNUSED_STREAMS));
}

static struct silence find_silence(const struct gw_source *source, uint64_t now_ms, uint64_t patience_ms)
{
    struct silence silence = { 0 };
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_trace *trace = source->followers.at[i]->trace;
        for (size_t k = 0, count = gw_trace_stream_count(trace); k < count; k++) {
            const struct gw_stream_status *stream = gw_trace_stream_status(trace, k);
            silence.streams += !stream->is_ended;
            if (stream->is_ended || !stream->heard_ms || now_ms < stream->heard_ms + patience_ms ||
                may_be_unused(source->followers.at[i], stream))
                continue;
            if (!silence.silent++ || stream->heard_ms < silence.longest->heard_ms)
                silence.longest = stream;
        }
    }
    return silence;
}

static struct gw_words name_of(const struct gw_stream_status *stream)
{
    struct gw_words words;
    if (stream->cpu == GW_NONE)
        snprintf(words.text, sizeof words.text, "%s", stream->channel);
    else
        snprintf(words.text, sizeof words.text, "%s on CPU %" PRIu32, stream->channel, stream->cpu);
    return words;
}

static bool is_relay_away(const struct gw_alert_service *service, const struct gw_live_status *live)
{
    for (size_t i = 0; live->relay && i < service->opts.analysis->relays.len; i++)
        if (service->opts.analysis->relays.at[i]->is_away &&
            strcmp(service->opts.analysis->relays.at[i]->url, live->relay) == 0)
            return true;
    return live->state == GW_LIVE_RECONNECTING;
}

/* A live stream with nothing to say still sends a beacon at each tick of its timer, so silence is never idleness. A
 * folder has no beacons. Nor does silence mean anything while gapwatch has more to read, and is not asking, or
 * while the relay does not answer, which has an alert of its own. */
static void probe_streams(struct gw_alert_service *service, struct gw_source *source, uint64_t now_ms)
{
    const struct gw_live_status *live = source->live;
    const uint64_t patience_ms = GW_MAX((uint64_t)live->timer_us * TIMER_PERIODS_MISSED / 1000, SILENCE_MS_MIN);
    const bool is_away = is_relay_away(service, live);
    const bool is_listening =
        live->timer_us && !is_away && live->state == GW_LIVE_FOLLOWING && live->lag_ms < patience_ms;
    const struct silence silence = is_listening ? find_silence(source, now_ms, patience_ms) : (struct silence){ 0 };
    const struct gw_alert_name name = { GW_RULE_STREAM_STALLED, source->name };
    gw_alerts_of(service, source)->is_blind = silence.longest || is_away;
    if (!silence.longest) {
        /* Only the streams themselves can say that a stall is over. */
        if (!gw_conditions_is_firing(&service->conditions, &name) || !find_silence(source, now_ms, patience_ms).silent)
            gw_alerts_clear(service, name.rule, name.source, NULL);
        return;
    }
    const int64_t heard_ns = gw_wall_clock_ns() - (int64_t)(now_ms - silence.longest->heard_ms) * GW_NS_PER_MS;
    gw_alerts_raise(service, GW_RULE_STREAM_STALLED, source->name, NULL,
                    "no packet and no beacon from %zu of %s, since %.8s in %s; any loss stays hidden meanwhile",
                    silence.silent, gw_words_counted(silence.streams, "stream").text, gw_words_clock(heard_ns).text,
                    name_of(silence.longest).text);
}

/* Without a timer, a packet is written only once it is full, and a loss is counted only in the packet after it. So a
 * stream that filled packets quickly and then stopped may be idle, or may have overflowed. */
static const struct gw_stream_status *find_stopped(const struct gw_source *source, uint64_t now_ms)
{
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_follower *follower = source->followers.at[i];
        if (!follower->info || !gw_trace_is_lttng(follower->info) || follower->info->is_snapshot)
            continue;
        for (size_t k = 0, count = gw_trace_stream_count(follower->trace); k < count; k++) {
            const struct gw_stream_status *stream = gw_trace_stream_status(follower->trace, k);
            const uint64_t patience_ms =
                SILENCE_MS_MIN + PACKETS_MISSED * (uint64_t)(stream->packet_span_ns / GW_NS_PER_MS);
            if (!stream->is_ended && stream->heard_ms && stream->heard_ns == stream->packet_ns &&
                now_ms >= stream->heard_ms + patience_ms && gw_trace_stream_is_full(follower->trace, k))
                return stream;
        }
    }
    return NULL;
}

static void probe_full_streams(struct gw_alert_service *service, const struct gw_source *source, uint64_t now_ms)
{
    const bool is_level = !source->live->timer_us && source->live->lag_ms < SILENCE_MS_MIN;
    const struct gw_stream_status *stream = is_level ? find_stopped(source, now_ms) : NULL;
    if (!stream) {
        gw_alerts_clear(service, GW_RULE_STREAM_STOPPED, source->name, NULL);
        return;
    }
    gw_alerts_raise(service, GW_RULE_STREAM_STOPPED, source->name, NULL,
                    "%s has written nothing since a full packet at %.8s, so it is idle or has a loss that is not "
                    "counted yet; \"lttng rotate\" tells which",
                    name_of(stream).text, gw_words_clock(stream->packet_ns).text);
}

/* A backlog is no lag for as long as it is read faster than it was written. */
static void probe_lag(struct gw_alert_service *service, const struct gw_source *source)
{
    const struct gw_live_status *live = source->live;
    if ((double)live->lag_ms > 1000 * gw_alerts_rule(service, GW_RULE_MONITOR_BEHIND)->threshold)
        gw_alerts_raise(service, GW_RULE_MONITOR_BEHIND, source->name, NULL,
                        "gapwatch is %s behind the session, so its alerts are late; this is no loss in the tracer",
                        gw_words_span(live->lag_ms).text);
    else
        gw_alerts_clear(service, GW_RULE_MONITOR_BEHIND, source->name, NULL);
}

static void probe_relay(struct gw_alert_service *service, const struct gw_relay_status *relay, uint64_t now_ms)
{
    const uint64_t grace_ms = FIRST_ANSWER_HOLDS * gw_alerts_rule(service, GW_RULE_RELAY_GONE)->hold_ms;
    if (relay->is_away && (relay->has_answered || now_ms - relay->since_ms >= grace_ms))
        gw_alerts_raise(service, GW_RULE_RELAY_GONE, relay->url, NULL,
                        "the relay %s, so its sessions are not watched: %s",
                        relay->has_answered ? "is out of reach" : "has never been reached", relay->fault.text);
    else if (relay->has_answered)
        gw_alerts_clear(service, GW_RULE_RELAY_GONE, relay->url, NULL);
}

/* As df has it: what is kept for root counts as neither used nor free. */
static void judge_disk(struct gw_disk *disk, const uv_statfs_t *found)
{
    struct gw_alert_service *service = disk->service;
    disk->free_bytes = found->f_bavail * found->f_bsize;
    disk->size_bytes = (found->f_blocks - found->f_bfree) * found->f_bsize + disk->free_bytes;
    const double used = disk->size_bytes ? 1 - (double)disk->free_bytes / (double)disk->size_bytes : 0;
    if (used >= gw_alerts_rule(service, GW_RULE_RELAY_DISK_FILLING)->threshold)
        gw_alerts_raise(service, GW_RULE_RELAY_DISK_FILLING, disk->path, NULL,
                        "the disk that the traces go to is %s full, with %s MiB left", gw_words_percent(used).text,
                        gw_words_count(disk->free_bytes >> 20).text);
    else
        gw_alerts_clear(service, GW_RULE_RELAY_DISK_FILLING, disk->path, NULL);
}

static void on_disk(uv_fs_t *request)
{
    struct gw_disk *disk = request->data;
    disk->is_asking = false;
    disk->is_known = request->result >= 0;
    if (disk->is_known && !disk->service->is_stopped)
        judge_disk(disk, request->ptr);
    uv_fs_req_cleanup(request);
}

void gw_probes_tick(struct gw_alert_service *service, uint64_t now_ms)
{
    for (size_t i = 0; i < service->opts.analysis->sources.len; i++) {
        struct gw_source *source = service->opts.analysis->sources.at[i];
        if (source->live) {
            probe_streams(service, source, now_ms);
            probe_full_streams(service, source, now_ms);
            probe_lag(service, source);
        }
    }
    for (size_t i = 0; i < service->opts.analysis->relays.len; i++)
        probe_relay(service, service->opts.analysis->relays.at[i], now_ms);
    for (size_t i = 0; i < service->disks.len; i++) {
        struct gw_disk *disk = &service->disks.at[i];
        if (disk->is_asking || now_ms < disk->due_ms)
            continue;
        disk->due_ms = now_ms + DISK_PERIOD_MS;
        disk->request.data = disk;
        disk->is_asking = uv_fs_statfs(service->opts.loop, &disk->request, disk->path, on_disk) == 0;
    }
}

void gw_alerts_watch_disk(struct gw_alert_service *service, const char *path)
{
    for (size_t i = 0; i < service->disks.len; i++)
        if (strcmp(service->disks.at[i].path, path) == 0)
            return;
    *GW_PUSH(service->disks) = (struct gw_disk){ service, path };
}

void gw_probes_source_opened(struct gw_alert_service *service, struct gw_source *source)
{
    if (service->started_ns)
        gw_alerts_of(service, source)->news_ns = GW_MAX(service->started_ns, gw_wall_clock_ns() - ATTACH_DELAY_NS);
    gw_conditions_end(&service->conditions, &(struct gw_alert_name){ GW_RULE_SESSION_GONE, source->name },
                      "a session of this name is watched again");
    gw_conditions_clear(&service->conditions, &(struct gw_alert_name){ GW_RULE_SESSION_HELD, source->name },
                        gw_alert_service_now_ms(service));
}

bool gw_source_is_cut_off(const struct gw_source *source)
{
    return source->analysis->is_stopping && !(source->live && source->live->state >= GW_LIVE_ENDED);
}

void gw_probes_source_closing(struct gw_alert_service *service, struct gw_source *source)
{
    struct gw_alerts *alerts = gw_alerts_of(service, source);
    alerts->is_stopped = gw_source_is_cut_off(source);
    if (alerts->is_stopped)
        return;
    gw_conditions_end_source(&service->conditions, source->name, gw_alert_service_now_ms(service));
    if (!source->live || source->live->state != GW_LIVE_GONE || !service->rules.of[GW_RULE_SESSION_GONE].is_enabled)
        return;
    gw_alerts_session_gone(alerts);
    GW_ALERTS_PULSE(service, GW_RULE_SESSION_GONE, source->name, NULL, "the session is gone%s%s",
                    source->live->fault.text[0] ? ": " : "", source->live->fault.text);
}
