/* The text of /metrics. docs/alerts.md lists the families. */
#include "monitor/alert/state.h"
#include "monitor/records/exposition.h"
#include "transport/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What is known of the sources of one name, ended or not. */
struct view {
    const struct gw_source_series *series;
    struct gw_findings *findings; /* NULL if there are none. */
    bool is_up, is_live;
    uint64_t lag_ms;
};

struct scrape {
    struct gw_alert_service *service;
    struct gw_text *out;
    struct view *views;
    size_t view_count;
    const char *family;
};

static void begin(struct scrape *scrape, const char *family, const char *help)
{
    gw_metric_family(scrape->out, scrape->family = family, help);
}

static void add_follower(struct gw_series *series, struct gw_source_series *of_source, struct gw_findings *findings,
                         const struct gw_follower *follower)
{
    /* A counter must be seen at 0, or Prometheus misses its first rise. */
    for (size_t i = 0, count = gw_trace_stream_count(follower->trace); i < count; i++) {
        const struct gw_stream_status *stream = gw_trace_stream_status(follower->trace, i);
        if (stream->channel)
            gw_series_read(series, of_source, stream->channel, stream->cpu);
    }
    gw_findings_add_counters(findings, &gw_follower_stats(follower)->counters);
    if (!follower->tracker)
        return;
    gw_findings_add_counters(findings, gw_tracker_counters(follower->tracker));
    struct gw_model_status models[GW_MODELS_MAX];
    for (size_t i = 0, count = gw_tracker_models(follower->tracker, models); i < count; i++)
        gw_findings_add_time(findings, models[i].name, models[i].certain_ns, models[i].total_ns);
}

static void take_views(struct scrape *scrape)
{
    struct gw_series *series = &scrape->service->series;
    const struct gw_analysis *analysis = scrape->service->opts.analysis;
    scrape->view_count = series->sources.len;
    scrape->views = gw_alloc(scrape->view_count + 1, sizeof *scrape->views);
    for (size_t i = 0; i < scrape->view_count; i++) {
        const struct gw_source_series *source = scrape->views[i].series = series->sources.at[i];
        if (source->ended || source->open)
            scrape->views[i].findings = GW_NEW(struct gw_findings);
        if (source->ended)
            *scrape->views[i].findings = *source->ended;
    }
    for (size_t i = 0; i < analysis->sources.len; i++) {
        const struct gw_source *source = analysis->sources.at[i];
        const uint32_t at = gw_series_find(series, source->name);
        if (at == GW_NONE || !scrape->views[at].findings)
            continue;
        struct view *view = &scrape->views[at];
        view->is_up |= !source->live || source->live->state == GW_LIVE_FOLLOWING;
        view->is_live |= source->live != NULL;
        view->lag_ms = GW_MAX(view->lag_ms, source->live ? source->live->lag_ms : 0);
        gw_findings_add_summary(view->findings, &source->tally.summary);
        for (size_t k = 0; k < source->followers.len; k++)
            add_follower(series, series->sources.at[at], view->findings, source->followers.at[k]);
    }
}

static void put_streams(struct scrape *scrape, enum gw_stream_count which)
{
    const uint64_t now_ms = gw_alert_service_now_ms(scrape->service);
    for (const struct view *view = scrape->views; view < scrape->views + scrape->view_count; view++) {
        for (size_t i = 0; i < view->series->streams.len; i++) {
            const struct gw_stream_series *stream = &view->series->streams.at[i];
            char cpu[16];
            snprintf(cpu, sizeof cpu, "%" PRIu32, stream->cpu);
            const char *const *labels = GW_LABELS("source", view->series->name, "channel", stream->channel, "cpu",
                                                  stream->cpu == GW_NONE ? "" : cpu);
            /* Of a stream that is not read here, only the loss is known. */
            if (which == GW_STREAM_COUNTS && stream->last_packet_ms && view->series->open)
                gw_metric_real(scrape->out, scrape->family, labels, (double)(now_ms - stream->last_packet_ms) / 1000);
            else if (which < GW_STREAM_COUNTS && (which > GW_STREAM_BYTES || stream->is_read))
                gw_metric_count(scrape->out, scrape->family, labels, stream->counts[which]);
        }
    }
}

static void write_streams(struct scrape *scrape)
{
    static const char *const families[GW_STREAM_COUNTS + 1][2] = {
        [GW_STREAM_EVENTS] = { "gapwatch_events_total", "Events that were recorded and read." },
        [GW_STREAM_BYTES] = { "gapwatch_packet_bytes_total", "Bytes of the packets that were read." },
        [GW_STREAM_EVENTS_LOST] = { "gapwatch_events_lost_total", "Events that the tracer discarded." },
        [GW_STREAM_PACKETS_LOST] = { "gapwatch_packets_lost_total", "Packets that were gone before they could be read. "
                                                                    "Their events are not counted." },
        [GW_STREAM_GAPS] = { "gapwatch_gaps_total", "Gaps that discarded events and missing packets left." },
        [GW_STREAM_GAPS_UNREAD] = { "gapwatch_unread_gaps_total",
                                    "Gaps where gapwatch was detached or could not decode. No loss in the tracer." },
        [GW_STREAM_COUNTS] = { "gapwatch_last_packet_age_seconds", "Time since the stream's last packet came." },
    };
    for (enum gw_stream_count which = 0; which <= GW_STREAM_COUNTS; which++) {
        begin(scrape, families[which][0], families[which][1]);
        put_streams(scrape, which);
    }
}

static void put_up(const struct scrape *scrape, const struct view *view)
{
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("source", view->series->name), view->is_up);
}

static void put_lag(const struct scrape *scrape, const struct view *view)
{
    if (view->is_live)
        gw_metric_real(scrape->out, scrape->family, GW_LABELS("source", view->series->name),
                       (double)view->lag_ms / 1000);
}

static void put_incoherences(const struct scrape *scrape, const struct view *view)
{
    const char *source = view->series->name;
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("source", source, "explained", "true"),
                    view->findings->explained);
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("source", source, "explained", "false"),
                    view->findings->unexplained);
}

static void put_inferred(const struct scrape *scrape, const struct view *view)
{
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("source", view->series->name), view->findings->inferred);
}

static void put_recovered(const struct scrape *scrape, const struct view *view)
{
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("source", view->series->name),
                    view->findings->events_recovered);
}

static void put_recoveries(const struct scrape *scrape, const struct view *view)
{
    for (enum gw_recovery_result result = 0; result < GW_RECOVERY_RESULT_COUNT; result++)
        gw_metric_count(scrape->out, scrape->family,
                        GW_LABELS("source", view->series->name, "result", gw_recovery_result_name(result)),
                        view->findings->recoveries[result]);
}

static void put_anomalies(const struct scrape *scrape, const struct view *view)
{
    for (enum gw_counter counter = 0; counter < GW_COUNTER_COUNT; counter++)
        gw_metric_count(scrape->out, scrape->family,
                        GW_LABELS("source", view->series->name, "kind", gw_counter_name(counter)),
                        view->findings->counters.of[counter]);
}

static void put_models(const struct scrape *scrape, const struct view *view, bool is_certain, bool is_share)
{
    for (size_t i = 0; i < view->findings->model_count; i++) {
        const double total_ns = view->findings->models[i].total_ns;
        const double ns = is_certain ? view->findings->models[i].certain_ns : total_ns;
        gw_metric_real(scrape->out, scrape->family,
                       GW_LABELS("source", view->series->name, "model", view->findings->models[i].name),
                       ns / (is_share ? total_ns : 1e9));
    }
}

static void put_certain_share(const struct scrape *scrape, const struct view *view)
{
    put_models(scrape, view, true, true);
}

static void put_certain_time(const struct scrape *scrape, const struct view *view)
{
    put_models(scrape, view, true, false);
}

static void put_total_time(const struct scrape *scrape, const struct view *view)
{
    put_models(scrape, view, false, false);
}

static void write_sources(struct scrape *scrape)
{
    static const struct {
        const char *name, *help;
        void (*put)(const struct scrape *scrape, const struct view *view);
    } families[] = {
        { "gapwatch_source_up", "1 while the source is being read.", put_up },
        { "gapwatch_lag_seconds", "How far gapwatch is behind the source.", put_lag },
        { "gapwatch_certain_ratio", "The share of the model's timeline so far that is certain or recovered.",
          put_certain_share },
        { "gapwatch_certain_seconds_total", "The model's timeline that is certain or recovered, over all instances.",
          put_certain_time },
        { "gapwatch_timeline_seconds_total", "The model's whole timeline, over all instances.", put_total_time },
        { "gapwatch_incoherences_total",
          "Events that a model's state could not accept, by whether a gap explains them.", put_incoherences },
        { "gapwatch_inferred_events_total", "Events that were inferred.", put_inferred },
        { "gapwatch_events_recovered_total", "Lost events that came back from a flight recorder.", put_recovered },
        { "gapwatch_recoveries_total", "Gaps that were looked for in a flight recorder, by result.", put_recoveries },
        { "gapwatch_anomalies_total", "What gapwatch itself dropped, skipped or tolerated. No loss in the tracer.",
          put_anomalies },
    };
    for (size_t i = 0; i < GW_COUNT(families); i++) {
        begin(scrape, families[i].name, families[i].help);
        for (const struct view *view = scrape->views; view < scrape->views + scrape->view_count; view++)
            if (view->findings && (view->findings->has_events || families[i].put == put_up))
                families[i].put(scrape, view);
    }
}

static void write_surroundings(struct scrape *scrape)
{
    const struct gw_alert_service *service = scrape->service;
    begin(scrape, "gapwatch_relay_up", "1 while the relay answers.");
    for (size_t i = 0; i < service->opts.analysis->relays.len; i++) {
        const struct gw_relay_status *relay = service->opts.analysis->relays.at[i];
        gw_metric_count(scrape->out, scrape->family, GW_LABELS("relay", relay->url),
                        relay->has_answered && !relay->is_away);
    }
    for (int is_free = 0; is_free < 2; is_free++) {
        begin(scrape, is_free ? "gapwatch_relay_disk_free_bytes" : "gapwatch_relay_disk_size_bytes",
              is_free ? "Room left on the disk that the traces go to." : "Size of the disk that the traces go to.");
        for (size_t i = 0; i < service->disks.len; i++) {
            const struct gw_disk *disk = &service->disks.at[i];
            if (disk->is_known)
                gw_metric_count(scrape->out, scrape->family, GW_LABELS("path", disk->path),
                                is_free ? disk->free_bytes : disk->size_bytes);
        }
    }
}

static void write_drops(struct scrape *scrape)
{
    const struct gw_alert_service *service = scrape->service;
    begin(scrape, "gapwatch_table_drops_total", "Alerts and counts for metrics that found their table full.");
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("table", "alerts"), service->conditions.dropped);
    gw_metric_count(scrape->out, scrape->family, GW_LABELS("table", "series"), service->series.dropped);
}

void gw_metrics_write(struct gw_alert_service *service, struct gw_text *out)
{
    struct scrape scrape = { service, out };
    begin(&scrape, "gapwatch_build_info", "Always 1.");
    gw_metric_count(out, scrape.family, GW_LABELS("version", GW_VERSION), 1);
    if (service->opts.has_series) {
        take_views(&scrape);
        write_streams(&scrape);
        write_sources(&scrape);
        write_surroundings(&scrape);
        write_drops(&scrape);
        gw_outputs_write_metrics(&service->outputs, out);
    }
    for (size_t i = 0; i < service->writers.len; i++)
        service->writers.at[i].write(service->writers.at[i].ctx, out);
    for (size_t i = 0; i < scrape.view_count; i++)
        free(scrape.views[i].findings);
    free(scrape.views);
}
