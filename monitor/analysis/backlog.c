#include "monitor/analysis/backlog.h"

#include "monitor/analysis/copies.h"

#include <stdlib.h>

/* The trace's own callbacks come first, up to PACKET_DONE. */
enum kind {
    OPEN,
    CLASSES,
    GAPS,
    FAULT,
    NOTICE,
    UNOBSERVED,
    PACKET_IN,
    PACKET_DONE,
    EVENTS,
    HOLE_BEGIN,
    HOLE_END,
    PROGRESS,
    INCOHERENCE,
    INFERRED,
    THREAD,
    PAUSE
};

struct gw_backlog_entry {
    enum kind kind;
    const void *what;
    size_t count;                       /* Of gaps or events. */
    const struct gw_trace_stats *stats; /* NULL unless the trace's own callback made it. */
    int64_t now_ns;
};

struct packet_in {
    struct gw_stream_status stream;
    struct gw_packet *packet;
};

struct packet_done {
    struct gw_stream_status stream;
    struct gw_packet_info info;
    uint64_t events;
};

static struct gw_backlog_entry *last_entry(const struct gw_backlog *backlog)
{
    return &backlog->entries.at[backlog->entries.len - 1];
}

static void *keep(struct gw_backlog *backlog, enum kind kind, const void *what, size_t size)
{
    void *copy = size ? gw_arena_copy(&backlog->copies, what, 1, size) : NULL;
    *GW_PUSH(backlog->entries) = (struct gw_backlog_entry){
        .kind = kind,
        .what = size ? copy : what,
        .stats = kind <= PACKET_DONE
                     ? gw_arena_copy(&backlog->copies, gw_trace_stats(backlog->trace), 1, sizeof(struct gw_trace_stats))
                     : NULL,
        .now_ns = backlog->tracker ? gw_tracker_progress(backlog->tracker).now_ns : GW_TIME_MIN,
    };
    return copy;
}

void gw_backlog_note_open(struct gw_backlog *backlog, const struct gw_trace_info *info)
{
    keep(backlog, OPEN, info, 0);
}

static void on_classes(void *ctx)
{
    keep(ctx, CLASSES, NULL, 0);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    keep(ctx, GAPS, gaps, count * sizeof *gaps);
    last_entry(ctx)->count = count;
}

static void on_error(void *ctx, const struct gw_error *err)
{
    keep(ctx, FAULT, err, sizeof *err);
}

static void on_notice(void *ctx, const char *text)
{
    keep(ctx, NOTICE, text, strlen(text) + 1);
}

static void on_unobserved(void *ctx, const struct gw_unobserved *stretch)
{
    keep(ctx, UNOBSERVED, stretch, sizeof *stretch);
}

static void on_packet_in(void *ctx, const struct gw_stream_status *stream, struct gw_packet *packet)
{
    keep(ctx, PACKET_IN, &(struct packet_in){ *stream, gw_packet_in_file(packet) }, sizeof(struct packet_in));
}

static void on_packet_done(void *ctx, const struct gw_stream_status *stream, const struct gw_packet_info *info,
                           uint64_t events)
{
    keep(ctx, PACKET_DONE, &(struct packet_done){ *stream, *info, events }, sizeof(struct packet_done));
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct gw_backlog *backlog = ctx;
    if (!backlog->entries.len || last_entry(backlog)->kind != EVENTS)
        keep(backlog, EVENTS, backlog->events.events + backlog->events.len, 0);
    last_entry(backlog)->count += count;
    gw_kept_events_add(&backlog->events, events, count, &backlog->copies);
}

static void on_hole_begin(void *ctx, const struct gw_hole *hole)
{
    keep(ctx, HOLE_BEGIN, hole, sizeof *hole);
}

static void on_hole_end(void *ctx, const struct gw_hole *hole)
{
    keep(ctx, HOLE_END, hole, sizeof *hole);
}

static void on_progress(void *ctx, int64_t time_ns)
{
    keep(ctx, PROGRESS, &time_ns, sizeof time_ns);
}

static void on_incoherence(void *ctx, const struct gw_incoherence *incoherence)
{
    struct gw_backlog *backlog = ctx;
    gw_keep_incoherence(&backlog->copies, keep(backlog, INCOHERENCE, incoherence, sizeof *incoherence));
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    struct gw_backlog *backlog = ctx;
    gw_keep_inferred(&backlog->copies, keep(backlog, INFERRED, inferred, sizeof *inferred));
}

static void on_thread(void *ctx, const struct gw_thread_totals *totals)
{
    struct gw_backlog *backlog = ctx;
    struct gw_thread_totals *kept = keep(backlog, THREAD, totals, sizeof *totals);
    kept->comm = gw_keep_comm(&backlog->copies, kept->comm);
}

static void on_pause(void *ctx)
{
    if (last_entry(ctx)->kind != PAUSE)
        keep(ctx, PAUSE, NULL, 0);
}

static void on_withdrawn(void *ctx, const char *model)
{
    (void)model;
    ((struct gw_backlog *)ctx)->has_withdrawn = true;
}

struct gw_trace_opts gw_backlog_callbacks(struct gw_backlog *backlog)
{
    return (struct gw_trace_opts){ .ctx = backlog,
                                   .on_classes = on_classes,
                                   .on_gaps = on_gaps,
                                   .on_error = on_error,
                                   .on_packet_in = on_packet_in,
                                   .on_packet_done = on_packet_done,
                                   .on_notice = on_notice,
                                   .on_unobserved = on_unobserved };
}

struct gw_sink gw_backlog_sink(struct gw_backlog *backlog)
{
    return (struct gw_sink){ backlog, NULL, on_events, on_hole_begin, on_hole_end, on_progress };
}

struct gw_listener gw_backlog_listener(struct gw_backlog *backlog)
{
    return (struct gw_listener){ .ctx = backlog,
                                 .on_incoherence = on_incoherence,
                                 .on_inferred = on_inferred,
                                 .on_thread = on_thread,
                                 .on_withdrawn = on_withdrawn,
                                 .on_pause = on_pause };
}

size_t gw_backlog_bytes(const struct gw_backlog *backlog)
{
    return backlog->copies.bytes + backlog->entries.cap * sizeof *backlog->entries.at;
}

static void give(const struct gw_backlog_entry *entry, const struct gw_backlog_takers *takers)
{
    const struct gw_trace_opts *to = takers->callbacks;
    const struct gw_sink *sink = takers->sink;
    const struct gw_listener *listener = takers->listener;
    const struct packet_in *in = entry->what;
    const struct packet_done *done = entry->what;
    switch (entry->kind) {
    case OPEN:
        to->on_open(to->ctx, entry->what, NULL);
        break;
    case CLASSES:
        to->on_classes(to->ctx);
        break;
    case GAPS:
        to->on_gaps(to->ctx, entry->what, entry->count);
        break;
    case FAULT:
        to->on_error(to->ctx, entry->what);
        break;
    case NOTICE:
        to->on_notice(to->ctx, entry->what);
        break;
    case UNOBSERVED:
        to->on_unobserved(to->ctx, entry->what);
        break;
    case PACKET_IN:
        to->on_packet_in(to->ctx, &in->stream, in->packet);
        break;
    case PACKET_DONE:
        to->on_packet_done(to->ctx, &done->stream, &done->info, done->events);
        break;
    case EVENTS:
        sink->on_events(sink->ctx, entry->what, entry->count);
        break;
    case HOLE_BEGIN:
        sink->on_hole_begin(sink->ctx, entry->what);
        break;
    case HOLE_END:
        sink->on_hole_end(sink->ctx, entry->what);
        break;
    case PROGRESS:
        sink->on_progress(sink->ctx, *(const int64_t *)entry->what);
        break;
    case INCOHERENCE:
        listener->on_incoherence(listener->ctx, entry->what);
        break;
    case INFERRED:
        listener->on_inferred(listener->ctx, entry->what);
        break;
    case PAUSE:
        listener->on_pause(listener->ctx);
        break;
    case THREAD:
        listener->on_thread(listener->ctx, entry->what);
        break;
    }
}

static void clear(struct gw_backlog *backlog)
{
    for (size_t i = 0; i < backlog->entries.len; i++)
        if (backlog->entries.at[i].kind == PACKET_IN)
            gw_packet_unref(((const struct packet_in *)backlog->entries.at[i].what)->packet);
    backlog->entries.len = 0;
    gw_kept_events_clear(&backlog->events);
    gw_arena_fini(&backlog->copies);
}

void gw_backlog_give(struct gw_backlog *backlog, const struct gw_backlog_takers *to, struct gw_backlog_moment *moment)
{
    const struct gw_backlog_moment before = *moment;
    moment->are_models_ahead = backlog->tracker;
    for (size_t i = 0; i < backlog->entries.len; i++) {
        const struct gw_backlog_entry *entry = &backlog->entries.at[i];
        moment->stats = entry->stats ? entry->stats : moment->stats;
        moment->now_ns = entry->now_ns;
        give(entry, to);
    }
    *moment = before;
    clear(backlog);
}

void gw_backlog_fini(struct gw_backlog *backlog)
{
    clear(backlog);
    free(backlog->entries.at);
    gw_kept_events_fini(&backlog->events);
}
