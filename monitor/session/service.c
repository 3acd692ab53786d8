/* Follows every source, and hands its advice to the alerts and the summary. */
#include "monitor/session/service.h"

#include "monitor/alert/service.h"
#include "transport/status.h"
#include "transport/succession.h"

#include <stdlib.h>

#define AFTERMATH_MS 3000 /* In which the loss of a stall comes to light. */
#define TRACES_ASKED_MAX 16
#define SETTLING_MS 3000 /* A session is often started before all of its events are enabled. */

struct gw_controlled *gw_controlled_of(const struct gw_control_service *service, const struct gw_source *source)
{
    for (size_t i = 0; i < service->sources.len; i++)
        if (service->sources.at[i]->source == source)
            return service->sources.at[i];
    return service->closing && service->closing->source == source ? service->closing : NULL;
}

static struct gw_controlled_trace *trace_of(const struct gw_control_service *service,
                                            const struct gw_follower *follower)
{
    const uint32_t index = gw_map_get(&service->trace_of_follower, (uintptr_t)follower);
    return index == GW_NONE ? NULL : service->traces.at[index];
}

/* Events can still be enabled in a trace that is open, so what it lacks is worked out anew. */
static void add_missing(const struct gw_controlled *controlled, char enable[GW_ADVICE_ENABLE_BYTES])
{
    const struct gw_source *source = controlled->source;
    for (size_t i = 0; i < GW_MIN(source->followers.len, TRACES_ASKED_MAX); i++)
        if (source->followers.at[i]->tracker)
            gw_advice_add_missing(enable, source->followers.at[i], controlled->session);
}

static const struct gw_advice *advise(struct gw_control_service *service, struct gw_controlled *controlled,
                                      enum gw_advice_span span)
{
    const struct gw_source *source = controlled->source;
    for (size_t i = 0; source->live && i < GW_MIN(source->followers.len, TRACES_ASKED_MAX); i++)
        gw_adviser_note_time(&controlled->adviser, source->followers.at[i]->trace);
    gw_adviser_advise(&controlled->adviser, span, gw_local_session_of(service, controlled), &service->advice);
    gw_advice_add_needs(&service->advice, &service->opts.analysis->settings->tracker);
    service->advice.has_recorder = source->snapshots || service->opts.settings->recover;
    /* The session ends with the recording, which takes the same settings as options. */
    service->advice.is_for_record = service->opts.command == GW_FOR_RECORD;
    if (service->advice.is_for_record)
        return &service->advice;
    memcpy(service->advice.session, controlled->session, gw_lasting_name_len(controlled->session));
    if (span == GW_SPAN_WHOLE) {
        memcpy(service->advice.enable, controlled->adviser.enable, sizeof service->advice.enable);
        add_missing(controlled, service->advice.enable);
    }
    return &service->advice;
}

const struct gw_advice *gw_advice_for(struct gw_control_service *service, const struct gw_source *source)
{
    struct gw_controlled *controlled = service ? gw_controlled_of(service, source) : NULL;
    return controlled ? advise(service, controlled, GW_SPAN_WHOLE) : NULL;
}

const struct gw_advice *gw_incident_advice(struct gw_control_service *service, struct gw_controlled *controlled)
{
    return advise(service, controlled, GW_SPAN_INCIDENT);
}

static struct gw_advice_text put_in_words(struct gw_control_service *service, struct gw_controlled *controlled,
                                          enum gw_advice_span span)
{
    const struct gw_advice *advice = advise(service, controlled, span);
    struct gw_text *words = &service->words[span], *json = &service->json[span];
    words->len = json->len = 0;
    gw_advice_json(json, advice);
    /* On disk the verdict is a moment away, and its recipe covers all of the loss. */
    if (span == GW_SPAN_INCIDENT && !service->opts.loop)
        service->advice.session[0] = '\0';
    gw_advice_lines(words, advice);
    if (!words->len)
        return (struct gw_advice_text){ 0 };
    uint64_t gist = gw_hash(advice->starved, advice->is_cured);
    for (size_t i = 0; i < advice->channel_count; i++)
        gist += gw_hash(advice->channels[i].pattern, gw_advice_memory_bytes(&advice->channels[i]));
    return (struct gw_advice_text){ gw_text_string(words), gw_text_string(json), gist };
}

static void on_alert(void *ctx, struct gw_source *source, const struct gw_alert *alert, struct gw_advice_text *advice)
{
    (void)alert;
    struct gw_controlled *controlled = gw_controlled_of(ctx, source);
    if (controlled)
        *advice = put_in_words(ctx, controlled, GW_SPAN_INCIDENT);
}

static void free_closing(struct gw_control_service *service)
{
    if (!service->closing)
        return;
    gw_source_adviser_fini(&service->closing->adviser);
    free(service->closing->counters.at);
    free(service->closing);
    service->closing = NULL;
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_control_service *service = ctx;
    free_closing(service);
    struct gw_controlled *controlled = *GW_PUSH(service->sources) = GW_NEW(struct gw_controlled);
    controlled->source = source;
    controlled->adviser.is_live = source->live;
    controlled->adviser.live_timer_us = source->live ? source->live->timer_us : 0;
    if (service->link && source->live && gw_local_name_of(source)) {
        controlled->opened_ms = uv_now(service->opts.loop);
        gw_daemon_hurry(service);
    }
}

static void on_source_close(void *ctx, struct gw_source *source)
{
    struct gw_control_service *service = ctx;
    free_closing(service);
    size_t at = 0;
    while (service->sources.at[at]->source != source)
        at++;
    service->closing = service->sources.at[at];
    service->sources.at[at] = service->sources.at[--service->sources.len];
    service->closing->adviser.is_over = true;
    gw_enlarge_note_closing(service, service->closing);
    if (service->link)
        gw_daemon_note_closing(service, service->closing);
    source->tally.summary.advice = put_in_words(service, service->closing, GW_SPAN_WHOLE);
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    struct gw_control_service *service = ctx;
    size_t at = 0;
    while (at < service->traces.len && service->traces.at[at])
        at++;
    if (at == service->traces.len)
        *GW_PUSH(service->traces) = NULL;
    struct gw_controlled_trace *trace = service->traces.at[at] = GW_NEW(struct gw_controlled_trace);
    gw_map_put(&service->trace_of_follower, (uintptr_t)follower, (uint32_t)at);
    trace->owner = gw_controlled_of(service, follower->source);
    if (service->opts.loop)
        trace->owner->traced_ms = uv_now(service->opts.loop);
    gw_local_identify(service, trace->owner, follower->info);
}

static void on_trace_close(void *ctx, struct gw_follower *follower)
{
    struct gw_control_service *service = ctx;
    struct gw_controlled_trace *trace = trace_of(service, follower);
    if (service->opts.command != GW_FOR_RECORD)
        gw_advice_add_missing(trace->owner->adviser.enable, follower, trace->owner->session);
    gw_adviser_note_doubts(&trace->owner->adviser, follower);
    gw_trace_adviser_fini(&trace->adviser);
    free(trace->streams.at);
    free(trace);
    service->traces.at[gw_map_get(&service->trace_of_follower, (uintptr_t)follower)] = NULL;
    gw_map_remove(&service->trace_of_follower, (uintptr_t)follower);
}

static void on_handover(void *ctx, struct gw_follower *follower)
{
    struct gw_controlled_trace *trace = trace_of(ctx, follower);
    struct gw_controlled *owner = trace->owner;
    const struct gw_trace_info *info = &gw_trace_decoder(follower->trace)->metadata.schema.info;
    gw_trace_adviser_fini(&trace->adviser);
    trace->adviser = (struct gw_trace_adviser){ 0 };
    trace->streams.len = owner->counters.len = 0;
    for (size_t i = 0; i < ((struct gw_control_service *)ctx)->traces.len; i++) {
        struct gw_controlled_trace *other = ((struct gw_control_service *)ctx)->traces.at[i];
        for (size_t k = 0; other && other->owner == owner && k < other->streams.len; k++)
            other->streams.at[k] = (struct gw_counted_stream){ .pair = GW_NONE };
    }
    owner->losses = (struct gw_repeated_loss){ 0 };
    gw_adviser_note_handover(&owner->adviser, info);
    gw_local_succeed(ctx, owner, info->session ? info->session : "", gw_succession_of(info).created_s);
}

static void on_packet_in(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet)
{
    struct gw_control_service *service = ctx;
    struct gw_controlled_trace *trace = trace_of(service, follower);
    if (!trace)
        return;
    gw_adviser_packet(&trace->owner->adviser, &trace->adviser, stream, packet);
    if (service->opts.samples_always)
        gw_adviser_sample(&trace->owner->adviser, &trace->adviser, follower, packet);
    if (trace->owner->created_s)
        gw_local_count(trace, follower, stream, &packet->info);
}

static void on_packet_done(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                           const struct gw_packet_info *packet, uint64_t events)
{
    (void)packet, (void)events;
    struct gw_controlled_trace *trace = trace_of(ctx, follower);
    if (trace)
        gw_adviser_packet_done(&trace->adviser, stream);
}

static void on_gaps(void *ctx, struct gw_follower *follower, struct gw_gap *gaps, size_t count)
{
    struct gw_controlled_trace *trace = trace_of(ctx, follower);
    if (!trace)
        return;
    gw_local_gaps(ctx, trace->owner, follower, gaps, count);
    if (gw_trace_is_lttng(follower->info))
        gw_adviser_gaps(&trace->owner->adviser, &trace->adviser, follower, gaps, count,
                        gw_local_session_of(ctx, trace->owner));
}

void gw_control_observe(struct gw_control_service *service)
{
    *GW_PUSH(service->opts.analysis->observers) = (struct gw_observer){ .ctx = service,
                                                                        .on_source_open = on_source_open,
                                                                        .on_source_close = on_source_close,
                                                                        .on_trace_open = on_trace_open,
                                                                        .on_trace_close = on_trace_close,
                                                                        .on_handover = on_handover,
                                                                        .on_packet_in = on_packet_in,
                                                                        .on_packet_done = on_packet_done,
                                                                        .on_gaps = on_gaps };
    gw_alerts_set_adviser(service->opts.alerts, &(struct gw_adviser){ service, on_alert });
}

/* A watch may never come to its verdict. */
static void tell_missing(struct gw_controlled *controlled, uint64_t now_ms)
{
    if (controlled->has_told_missing || !controlled->traced_ms || now_ms - controlled->traced_ms < SETTLING_MS)
        return;
    char enable[GW_ADVICE_ENABLE_BYTES] = "";
    add_missing(controlled, enable);
    controlled->traced_ms = 0;
    controlled->has_told_missing = enable[0];
    for (char *rest = enable[0] ? enable : NULL; rest;)
        gw_say("%s: a model lacks events; to enable them: %s", controlled->source->name, strsep(&rest, "\n"));
}

void gw_control_tick(struct gw_control_service *service, uint64_t now_ms)
{
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        const struct gw_live_status *live = controlled->source->live;
        if (gw_alerts_of(service->opts.alerts, controlled->source)->is_blind && live &&
            live->state == GW_LIVE_FOLLOWING)
            controlled->silent_ms = now_ms;
        controlled->adviser.was_just_silent =
            controlled->silent_ms &&
            now_ms - controlled->silent_ms < AFTERMATH_MS + controlled->adviser.live_timer_us / 1000;
        if (service->opts.command == GW_FOR_WATCH) {
            tell_missing(controlled, now_ms);
            gw_local_tell_hidden(service, controlled, now_ms);
        }
    }
}

void gw_control_forget(struct gw_control_service *service)
{
    free_closing(service);
    free(service->sources.at);
    free(service->traces.at);
    gw_map_fini(&service->trace_of_follower);
    for (size_t span = 0; span < GW_SPAN_COUNT; span++) {
        free(service->words[span].at);
        free(service->json[span].at);
    }
}
