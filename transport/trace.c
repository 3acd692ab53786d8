#include "transport/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct gw_trace *gw_trace_new(const struct gw_trace_opts *opts)
{
    struct gw_trace *trace = GW_NEW(struct gw_trace);
    trace->opts = *opts;
    if (!opts->count_from_ns && !opts->count_to_ns) {
        trace->opts.count_from_ns = GW_TIME_MIN;
        trace->opts.count_to_ns = GW_TIME_MAX;
    }
    trace->skip_until_ns = GW_TIME_MIN;
    trace->now_ns = trace->resumed_ns = trace->stats.last_ns = trace->stats.unread_until_ns = GW_TIME_MIN;
    trace->stats.first_ns = trace->replay_from_ns = GW_TIME_MAX;
    trace->inheritance.begins_ns = trace->cut_ns = trace->held_ns = GW_TIME_MIN;
    trace->gate_key = INT64_MAX;
    gw_trace_read_only(trace, GW_TIME_MIN, GW_TIME_MAX);
    gw_decoder_init(&trace->decoder);
    return trace;
}

const struct gw_trace_opts *gw_trace_callbacks(const struct gw_trace *trace)
{
    return &trace->opts;
}

const struct gw_sink *gw_trace_sink(const struct gw_trace *trace)
{
    return &trace->sink;
}

void gw_trace_redirect(struct gw_trace *trace, const struct gw_trace_opts *opts, const struct gw_sink *sink)
{
    const struct gw_trace_opts before = trace->opts;
    trace->opts = *opts;
    trace->opts.count_from_ns = before.count_from_ns;
    trace->opts.count_to_ns = before.count_to_ns;
    trace->sink = sink ? *sink : trace->sink;
}

static void want_nothing(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx, (void)cls, (void)binding;
}

static void open_for_nothing(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)ctx, (void)info;
    *sink = (struct gw_sink){ .bind = want_nothing };
}

struct gw_trace *gw_trace_new_unread(void)
{
    return gw_trace_new_unread_with(NULL, NULL);
}

struct gw_trace *gw_trace_new_unread_with(void *ctx, void (*on_error)(void *ctx, const struct gw_error *err))
{
    return gw_trace_new(&(struct gw_trace_opts){ .ctx = ctx, .on_open = open_for_nothing, .on_error = on_error });
}

void gw_trace_remove_gate(struct gw_trace *trace)
{
    if (trace->gate.ctx)
        trace->gate.free(trace->gate.ctx);
    trace->gate = (struct gw_gate){ 0 };
    trace->gate_key = INT64_MAX;
}

void gw_trace_free(struct gw_trace *trace)
{
    if (!trace)
        return;
    gw_trace_remove_gate(trace);
    if (trace->holder)
        trace->holder->free(trace);
    for (size_t i = 0; i < trace->streams.len; i++)
        gw_stream_free(trace->streams.at[i]);
    free(trace->streams.at);
    free(trace->places.at);
    free(trace->inheritance.straddlers.at);
    gw_tournament_fini(&trace->merge);
    if (trace->lineage) {
        gw_lineage_leave(trace);
        return;
    }
    gw_decoder_fini(&trace->decoder);
    free(trace);
}

static void open_trace(struct gw_trace *trace)
{
    struct gw_metadata *metadata = &trace->decoder.metadata;
    struct gw_trace_info *info = &metadata->schema.info;
    trace->seed = info->uuid ? gw_hash_bytes(info->uuid, strlen(info->uuid))
                             : gw_hash(metadata->total_bytes, (uint64_t)trace->decoder.channels.at[0]->offset_ns);
    if (info->uuid && strspn(info->uuid, "0123456789abcdef") >= sizeof info->id - 1)
        memcpy(info->id, info->uuid, sizeof info->id - 1);
    else
        snprintf(info->id, sizeof info->id, "%08" PRIx32, (uint32_t)trace->seed);
    trace->opts.on_open(trace->opts.ctx, info, &trace->sink);
    trace->is_open = true;
    for (size_t i = 0; i < trace->streams.len; i++)
        gw_stream_blind(trace->streams.at[i], GW_TIME_MIN);
}

int gw_trace_add_metadata(struct gw_trace *trace, const void *bytes, size_t len, struct gw_error *err)
{
    const int rc = gw_decoder_feed(&trace->decoder, bytes, len, err);
    if (!trace->is_open && trace->decoder.channels.len)
        open_trace(trace);
    for (size_t i = 0; trace->inheritance.has_offset && i < trace->decoder.channels.len; i++)
        trace->decoder.channels.at[i]->offset_ns = trace->inheritance.offset_ns;
    const struct gw_sink sink = trace->inheritance.is_bound_alike ? gw_lineage_binder(trace) : trace->sink;
    struct gw_error later = { 0 };
    return trace->is_open && gw_decoder_bind(&trace->decoder, &sink, rc < 0 ? &later : err) < 0 ? -1 : rc;
}

void gw_trace_restart_metadata(struct gw_trace *trace)
{
    gw_metadata_restart(&trace->decoder.metadata);
}

void gw_trace_count(struct gw_trace *trace, enum gw_counter counter)
{
    trace->stats.counters.of[counter]++;
}

void gw_trace_metadata_done(struct gw_trace *trace)
{
    if (trace->is_open && trace->opts.on_classes)
        trace->opts.on_classes(trace->opts.ctx);
}

const struct gw_decoder *gw_trace_decoder(const struct gw_trace *trace)
{
    return &trace->decoder;
}

const struct gw_trace_stats *gw_trace_stats(const struct gw_trace *trace)
{
    return &trace->stats;
}

size_t gw_trace_stream_count(const struct gw_trace *trace)
{
    return trace->streams.len;
}

const struct gw_stream_status *gw_trace_stream_status(const struct gw_trace *trace, size_t index)
{
    return &trace->streams.at[index]->status;
}

void gw_trace_give_hole(const struct gw_trace *trace, const struct gw_hole *hole)
{
    if (!trace->sink.on_hole_begin)
        return;
    trace->sink.on_hole_begin(trace->sink.ctx, hole);
    trace->sink.on_hole_end(trace->sink.ctx, hole);
}

void gw_trace_report(struct gw_trace *trace, const struct gw_error *err)
{
    if (trace->opts.on_error)
        trace->opts.on_error(trace->opts.ctx, err);
}

void gw_trace_notice(struct gw_trace *trace, const char *format, ...)
{
    struct gw_error notice;
    va_list args;
    va_start(args, format);
    vsnprintf(notice.text, sizeof notice.text, format, args);
    va_end(args);
    if (trace->opts.on_notice)
        trace->opts.on_notice(trace->opts.ctx, notice.text);
}

void gw_trace_read_only(struct gw_trace *trace, int64_t from_ns, int64_t until_ns)
{
    trace->decoder.metadata.schema.info.is_read_midway = from_ns != GW_TIME_MIN;
    trace->stats.read_from_ns = from_ns;
    trace->stats.read_until_ns = until_ns;
    trace->stats.first_ns = from_ns == GW_TIME_MIN ? GW_TIME_MAX : from_ns;
}

void gw_trace_note_snapshot(struct gw_trace *trace)
{
    trace->decoder.metadata.schema.info.is_snapshot = true;
}

void gw_trace_note_flush_timer(struct gw_trace *trace)
{
    trace->has_flush_timer = true;
}

void gw_trace_note_unobserved(struct gw_trace *trace, uint32_t cpu)
{
    gw_doubts_add(&trace->stats.doubts,
                  &(struct gw_doubts){ .found = 1U << GW_DOUBT_CPU_UNOBSERVED, .unobserved_cpu = cpu });
}

bool gw_trace_stream_is_full(struct gw_trace *trace, size_t index)
{
    return gw_loss_last_fill(&trace->streams.at[index]->loss) != GW_FILL_PARTLY;
}
