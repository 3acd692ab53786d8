/* Follows the analysis, for the rules and the metrics. */
#include "monitor/alert/state.h"

#include <stdlib.h>

#define NEWS_MARGIN_NS (5 * GW_NS_PER_S)               /* A loss is revealed by the packet after it. */
#define COLLECTED_KEPT_MS (UINT64_C(24) * 3600 * 1000) /* The end of a collected source may never be told. */

struct gw_alerts *gw_alerts_of(const struct gw_alert_service *service, const struct gw_source *source)
{
    return gw_alerts_find(service, (uintptr_t)source);
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_alert_service *service = ctx;
    struct gw_alerts *alerts = GW_NEW(struct gw_alerts);
    *alerts = (struct gw_alerts){
        .origin = &source->origin, .rules = &service->rules, .adviser = &service->adviser, .source = source
    };
    gw_alerts_add(service, alerts, (uintptr_t)source);
    gw_inherit_offer(service, alerts);
    alerts->is_resuming = source->live && !gw_alerts_are_idle(alerts);
    if (service->opts.has_series)
        gw_series_source(&service->series, source->name)->open++;
    gw_probes_source_opened(service, source);
}

static void on_source_close(void *ctx, struct gw_source *source)
{
    gw_probes_source_closing(ctx, source);
}

static void end_source(struct gw_alert_service *service, struct gw_source *source)
{
    struct gw_alerts *ended = gw_alerts_of(service, source);
    gw_alerts_finish(ended);
    gw_inherit_save(service, ended);
    gw_alerts_remove(service, ended);
    free(ended);
}

/* Takes over what the source has learnt since the last call. */
static struct gw_alerts *updated(struct gw_alert_service *service, const struct gw_source *source)
{
    struct gw_alerts *alerts = gw_alerts_of(service, source);
    alerts->is_count_short = source->is_count_short;
    alerts->is_recoverable = source->is_recoverable;
    /* A run that had not stopped would have told of the loss since then as it came. */
    if (source->resumed_ns && alerts->news_ns)
        alerts->news_ns = GW_MIN(alerts->news_ns, GW_MAX(source->resumed_ns - NEWS_MARGIN_NS, 1));
    return alerts;
}

static void on_findings(void *ctx, struct gw_source *source, enum gw_record_type type, const void *records,
                        size_t count)
{
    struct gw_alerts *alerts = updated(ctx, source);
    if (type == GW_OUT_GAP)
        gw_alerts_gaps(alerts, records, count);
    else if (type == GW_OUT_INCOHERENCE)
        gw_alerts_incoherence(alerts, records);
    else
        gw_alerts_inferred(alerts, records);
}

static void on_spliced(void *ctx, struct gw_source *source, const struct gw_spliced *spliced)
{
    gw_alerts_recovery(updated(ctx, source), spliced->gaps, spliced->gap_count, spliced->result,
                       spliced->events_recovered);
}

static void on_news(void *ctx, struct gw_source *source, enum gw_source_news news)
{
    struct gw_alerts *alerts = updated(ctx, source);
    if (news == GW_SOURCE_HIDES_EVENTS)
        gw_alerts_events_hidden(alerts);
    else if (news == GW_SOURCE_CAUGHT_UP)
        gw_alerts_caught_up(alerts);
    else
        end_source(ctx, source);
}

static void on_tick(void *ctx, struct gw_source *source, uint64_t now_ms)
{
    gw_alerts_tick(updated(ctx, source), now_ms);
}

static void on_trace_close(void *ctx, struct gw_follower *follower)
{
    gw_alerts_forget_names(gw_alerts_of(ctx, follower->source));
}

static struct gw_stream_series *series_of(struct gw_alert_service *service, const struct gw_follower *follower,
                                          const struct gw_stream_status *stream)
{
    return gw_series_read(&service->series, gw_series_source(&service->series, follower->source->name), stream->channel,
                          stream->cpu);
}

static void on_packet_in(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet)
{
    (void)packet;
    struct gw_stream_series *series = series_of(ctx, follower, stream);
    if (series)
        series->last_packet_ms = gw_alert_service_now_ms(ctx);
}

static void on_packet_done(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                           const struct gw_packet_info *packet, uint64_t events)
{
    struct gw_stream_series *series = series_of(ctx, follower, stream);
    if (series) {
        series->counts[GW_STREAM_EVENTS] += events;
        series->counts[GW_STREAM_BYTES] += packet->content_bits / 8;
    }
}

static void on_summary(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type;
    struct gw_alert_service *service = ctx;
    struct gw_source_series *series = gw_series_source(&service->series, origin->source);
    if (!series->ended)
        series->ended = GW_NEW(struct gw_findings);
    gw_findings_add_summary(series->ended, record);
    series->open -= series->open > 0;
    series->expires_ms = gw_alert_service_now_ms(service) + GW_SERIES_KEPT_MS;
}

static void on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_alert_service *service = ctx;
    if (type == GW_OUT_GAP && ((const struct gw_gap *)record)->cause == GW_GAP_CLEARED)
        return;
    if (type == GW_OUT_GAP && service->opts.has_series) {
        struct gw_source_series *series = gw_series_source(&service->series, origin->source);
        gw_series_gap(&service->series, series, record);
        series->expires_ms = gw_alert_service_now_ms(service) + COLLECTED_KEPT_MS;
    }
    if (origin->is_collected)
        gw_collected_record(service, type, origin, record);
}

void gw_alerts_observe(struct gw_alert_service *service)
{
    const struct gw_alert_opts *opts = &service->opts;
    *GW_PUSH(opts->analysis->observers) =
        (struct gw_observer){ .ctx = service,
                              .on_source_open = on_source_open,
                              .on_source_close = on_source_close,
                              .on_trace_close = on_trace_close,
                              .on_packet_in = opts->has_series ? on_packet_in : NULL,
                              .on_packet_done = opts->has_series ? on_packet_done : NULL,
                              .on_findings = on_findings,
                              .on_spliced = on_spliced,
                              .on_news = on_news,
                              .on_tick = on_tick };
    const unsigned records =
        (opts->is_service ? 1U << GW_OUT_GAP : 0) | (opts->is_collector ? 1U << GW_OUT_INCOHERENCE : 0);
    gw_subscribe(opts->analysis->subscribers, &(struct gw_subscriber){ records, service, on_record });
    if (opts->has_series)
        gw_subscribe(opts->analysis->subscribers, &(struct gw_subscriber){ 1U << GW_OUT_SUMMARY, service, on_summary });
}
