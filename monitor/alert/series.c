#include "monitor/alert/series.h"

#include <stdio.h>
#include <stdlib.h>

uint32_t gw_series_find(const struct gw_series *series, const char *name)
{
    return gw_map_get(&series->index, gw_hash_text(1, name));
}

struct gw_source_series *gw_series_source(struct gw_series *series, const char *name)
{
    const uint32_t at = gw_series_find(series, name);
    if (at != GW_NONE)
        return series->sources.at[at];
    gw_map_put(&series->index, gw_hash_text(1, name), (uint32_t)series->sources.len);
    struct gw_source_series *source = *GW_PUSH(series->sources) = GW_NEW(struct gw_source_series);
    source->name = gw_strdup(name);
    return source;
}

static struct gw_stream_series *stream_of(struct gw_series *series, struct gw_source_series *source,
                                          const char *channel, uint32_t cpu)
{
    channel = channel ? channel : "";
    const uint64_t key = gw_hash(gw_hash_text(1, channel), cpu);
    const uint32_t at = gw_map_get(&source->stream_index, key);
    if (at != GW_NONE)
        return &source->streams.at[at];
    if (series->stream_count == GW_SERIES_MAX) {
        series->dropped++;
        return NULL;
    }
    series->stream_count++;
    gw_map_put(&source->stream_index, key, (uint32_t)source->streams.len);
    struct gw_stream_series *stream = GW_PUSH(source->streams);
    *stream = (struct gw_stream_series){ .channel = gw_strdup(channel), .cpu = cpu };
    return stream;
}

struct gw_stream_series *gw_series_read(struct gw_series *series, struct gw_source_series *source, const char *channel,
                                        uint32_t cpu)
{
    struct gw_stream_series *stream = stream_of(series, source, channel, cpu);
    if (stream)
        stream->is_read = true;
    return stream;
}

void gw_series_gap(struct gw_series *series, struct gw_source_series *source, const struct gw_gap *gap)
{
    struct gw_stream_series *stream = stream_of(series, source, gap->channel, gap->cpu);
    if (!stream)
        return;
    if (!gw_gap_is_tracers(gap)) {
        stream->counts[GW_STREAM_GAPS_UNREAD]++;
        return;
    }
    stream->counts[GW_STREAM_GAPS]++;
    stream->counts[GW_STREAM_EVENTS_LOST] =
        gw_add_saturated(stream->counts[GW_STREAM_EVENTS_LOST], gw_known_count(gap->events_lost));
    stream->counts[GW_STREAM_PACKETS_LOST] =
        gw_add_saturated(stream->counts[GW_STREAM_PACKETS_LOST], gw_known_count(gap->packets_lost));
}

static void release(struct gw_series *series, struct gw_source_series *source)
{
    series->stream_count -= source->streams.len;
    for (size_t i = 0; i < source->streams.len; i++)
        free(source->streams.at[i].channel);
    free(source->streams.at);
    gw_map_fini(&source->stream_index);
    free(source->ended);
    free(source->name);
    free(source);
}

void gw_series_expire(struct gw_series *series, uint64_t now_ms)
{
    for (size_t i = series->sources.len; i--;) {
        struct gw_source_series *source = series->sources.at[i];
        if (source->open || now_ms < source->expires_ms)
            continue;
        series->sources.at[i] = series->sources.at[--series->sources.len];
        gw_map_put(&series->index, gw_hash_text(1, series->sources.at[i]->name), (uint32_t)i);
        gw_map_remove(&series->index, gw_hash_text(1, source->name));
        release(series, source);
    }
}

void gw_series_fini(struct gw_series *series)
{
    for (size_t i = 0; i < series->sources.len; i++)
        release(series, series->sources.at[i]);
    free(series->sources.at);
    gw_map_fini(&series->index);
}

void gw_findings_add_counters(struct gw_findings *findings, const struct gw_counters *counters)
{
    for (size_t i = 0; i < GW_COUNTER_COUNT; i++)
        findings->counters.of[i] += counters->of[i];
}

void gw_findings_add_time(struct gw_findings *findings, const char *model, double certain_ns, double total_ns)
{
    size_t at = 0;
    while (at < findings->model_count &&
           strncmp(findings->models[at].name, model, sizeof findings->models->name - 1) != 0)
        at++;
    if (total_ns <= 0 || at == GW_MODELS_MAX)
        return;
    findings->model_count = GW_MAX(findings->model_count, at + 1);
    snprintf(findings->models[at].name, sizeof findings->models->name, "%s", model);
    findings->models[at].certain_ns += certain_ns;
    findings->models[at].total_ns += total_ns;
}

void gw_findings_add_summary(struct gw_findings *findings, const struct gw_summary *summary)
{
    findings->has_events |= !summary->is_from_counters;
    findings->explained += summary->incoherences - summary->unexplained;
    findings->unexplained += summary->unexplained;
    findings->inferred += summary->inferred;
    findings->events_recovered += summary->events_recovered;
    for (size_t i = 0; i < GW_RECOVERY_RESULT_COUNT; i++)
        findings->recoveries[i] += summary->recoveries[i];
    gw_findings_add_counters(findings, &summary->counters);
    for (const struct gw_model_share *model = summary->models; model < summary->models + summary->model_count; model++)
        gw_findings_add_time(findings, model->name, model->certain_ns, model->total_ns);
}
