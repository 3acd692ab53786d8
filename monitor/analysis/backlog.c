#include "monitor/analysis/backlog.h"

#include "monitor/analysis/copies.h"

#include <stdlib.h>

enum kind {
    OPEN,
    CLASSES,
    GAPS,
    FAULT,
    NOTICE,
    UNOBSERVED,
    PACKET_IN,
    PACKET_DONE,
    INCOHERENCE,
    INFERRED,
    THREAD,
    PAUSE
};

struct gw_backlog_entry {
    enum kind kind;
    const void *what;
    int64_t now_ns;
};

struct gaps {
    const struct gw_gap *gaps;
    size_t count;
    struct gw_doubts doubts;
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

static void *keep(struct gw_backlog *backlog, enum kind kind, const void *what, size_t size)
{
    void *copy = size ? gw_arena_copy(&backlog->copies, what, 1, size) : NULL;
    *GW_PUSH(backlog->entries) =
        (struct gw_backlog_entry){ kind, size ? copy : what,
                                   backlog->tracker ? gw_tracker_progress(backlog->tracker).now_ns : GW_TIME_MIN };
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
    struct gw_backlog *backlog = ctx;
    const struct gaps kept = { gw_arena_copy(&backlog->copies, gaps, count, sizeof *gaps), count,
                               gw_trace_stats(backlog->trace)->doubts };
    keep(backlog, GAPS, &kept, sizeof kept);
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
    struct gw_backlog *backlog = ctx;
    if (backlog->entries.at[backlog->entries.len - 1].kind != PAUSE)
        keep(backlog, PAUSE, NULL, 0);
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

static void give(const struct gw_backlog_entry *entry, const struct gw_trace_opts *to,
                 const struct gw_listener *listener, struct gw_backlog_moment *moment)
{
    const struct gaps *gaps = entry->what;
    const struct packet_in *in = entry->what;
    const struct packet_done *done = entry->what;
    moment->now_ns = entry->now_ns;
    switch (entry->kind) {
    case OPEN:
        to->on_open(to->ctx, entry->what, NULL);
        break;
    case CLASSES:
        to->on_classes(to->ctx);
        break;
    case GAPS:
        moment->doubts = &gaps->doubts;
        to->on_gaps(to->ctx, gaps->gaps, gaps->count);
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

void gw_backlog_give(const struct gw_backlog *backlog, const struct gw_trace_opts *callbacks,
                     const struct gw_listener *listener, struct gw_backlog_moment *moment)
{
    *moment = (struct gw_backlog_moment){ &gw_trace_stats(backlog->trace)->doubts };
    for (size_t i = 0; i < backlog->entries.len; i++)
        give(&backlog->entries.at[i], callbacks, listener, moment);
    moment->doubts = NULL;
}

void gw_backlog_fini(struct gw_backlog *backlog)
{
    for (size_t i = 0; i < backlog->entries.len; i++)
        if (backlog->entries.at[i].kind == PACKET_IN)
            gw_packet_unref(((const struct packet_in *)backlog->entries.at[i].what)->packet);
    free(backlog->entries.at);
    gw_arena_fini(&backlog->copies);
}
