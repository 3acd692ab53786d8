#include "tests/support/tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_BYTES 56
#define EVENT_BYTES_MAX 256

struct tracer_stream {
    uint8_t *packet;
    size_t used; /* 0 between packets. */
    int64_t begin_ns;
    uint64_t sequence, discarded, events;
    uint32_t full_for; /* More drops until the consumer frees a sub-buffer. */
    bool has_been_full;
};

struct bytes {
    uint8_t *at;
    size_t len;
};

static const char *const declarations[SIM_KIND_COUNT][2] = {
    { "sched_switch", "chr _prev_comm[16]; i32 _prev_tid; i32 _prev_prio; u64 _prev_state; chr _next_comm[16]; "
                      "i32 _next_tid; i32 _next_prio;" },
    { "sched_waking", "chr _comm[16]; i32 _tid; i32 _prio; i32 _target_cpu;" },
    { "sched_wakeup", "chr _comm[16]; i32 _tid; i32 _prio; i32 _target_cpu;" },
    { "sched_wakeup_new", "chr _comm[16]; i32 _tid; i32 _prio; i32 _target_cpu;" },
    { "sched_process_fork", "i32 _parent_tid; chr _child_comm[16]; i32 _child_tid;" },
    { "sched_process_exit", "chr _comm[16]; i32 _tid;" },
    { "irq_handler_entry", "i32 _irq; string _name;" },
    { "irq_handler_exit", "i32 _irq;" },
    { "syscall_entry_read", "i32 _fd; u64 _count;" },
    { "syscall_exit_read", "u64 _ret;" },
    { "syscall_entry_open", "string _filename;" },
    { "syscall_exit_open", "u64 _ret;" },
};

void tracer_init(struct tracer *tracer, const struct tracer_opts *opts)
{
    *tracer = (struct tracer){ *opts, gw_alloc(opts->cpus, sizeof *tracer->streams), ~opts->seed << 32 };
    for (uint32_t cpu = 0; cpu < opts->cpus; cpu++)
        tracer->streams[cpu] = (struct tracer_stream){ gw_alloc(opts->packet_bytes, 1), HEADER_BYTES, GW_NS_PER_S };
}

const char *tracer_event_name(enum sim_kind kind)
{
    return declarations[kind][0];
}

char *tracer_metadata(const struct tracer *tracer)
{
    char *text = gw_format(
        "/* CTF 1.8 */\n"
        "typealias integer { size = 8; encoding = UTF8; } := chr;\n"
        "typealias integer { size = 32; signed = true; } := i32;\n"
        "typealias integer { size = 64; } := u64;\n"
        "trace { major = 1; minor = 8; byte_order = le; packet.header := struct { integer { size = 32; } magic; }; };\n"
        "env { hostname = \"simulated\"; trace_name = \"host\"; domain = \"kernel\"; kernel_release = \"6.1.0\";\n"
        "      tracer_name = \"lttng-modules\"; };\n"
        "clock { name = \"monotonic\"; freq = 1000000000; };\n"
        "stream {\n"
        "  packet.context := struct { u64 timestamp_begin; u64 timestamp_end; u64 content_size; u64 packet_size;\n"
        "                             u64 packet_seq_num; u64 events_discarded; i32 cpu_id; };\n"
        "  event.header := struct {\n"
        "    enum : integer { size = 16; } { compact = 0 ... 65534, extended = 65535 } id;\n"
        "    variant <id> { struct { integer { size = 32; map = clock.monotonic.value; } timestamp; } compact;\n"
        "                   struct { i32 id; u64 timestamp; } extended; } v;\n"
        "  } align(8);\n"
        "  %s\n"
        "};\n",
        tracer->opts.has_tid_context ? "event.context := struct { i32 _tid; };" : "");
    for (unsigned kind = 0; kind < SIM_KIND_COUNT; kind++) {
        if (!(tracer->opts.kinds >> kind & 1))
            continue;
        char *longer = gw_format("%sevent { name = \"%s\"; id = %u; fields := struct { %s }; };\n", text,
                                 declarations[kind][0], kind, declarations[kind][1]);
        free(text);
        text = longer;
    }
    return text;
}

static void put(struct bytes *out, uint64_t value, size_t len)
{
    for (size_t i = 0; i < len; i++)
        out->at[out->len++] = (uint8_t)(i < 8 ? value >> 8 * i : 0);
}

static void put_thread(struct bytes *out, uint32_t tid)
{
    put(out, tid ? 0x30626f6a + ((uint64_t)(tid % 4) << 24) : 0x656c6469, 16); /* job0 to job3, or idle. */
    put(out, tid, 4);
}

static void put_fields(struct bytes *out, const struct sim_event *event)
{
    switch (event->kind) {
    case SIM_SWITCH:
        put_thread(out, event->tid);
        put(out, 20, 4);
        put(out, event->detail, 8);
        put_thread(out, event->other);
        put(out, 20, 4);
        break;
    case SIM_FORK:
        put(out, event->tid, 4);
        put_thread(out, event->other);
        break;
    case SIM_EXIT:
        put_thread(out, event->tid);
        break;
    case SIM_IRQ_ENTRY:
    case SIM_IRQ_EXIT:
        put(out, event->detail, event->kind == SIM_IRQ_ENTRY ? 5 : 4);
        break;
    case SIM_OPEN_ENTRY:
        for (uint32_t i = event->detail + 1; i--;)
            put(out, i ? 'a' : 0, 1);
        break;
    case SIM_READ_ENTRY:
    case SIM_READ_EXIT:
    case SIM_OPEN_EXIT:
        put(out, 3, event->kind == SIM_READ_ENTRY ? 12 : 8);
        break;
    default:
        put_thread(out, event->other);
        put(out, 20, 4);
        put(out, event->detail ? event->detail - 1 : event->cpu, 4);
    }
}

static bool one_in(struct tracer *tracer, uint32_t count)
{
    return count && sim_random(&tracer->random, count) == 0;
}

static void close_packet(struct tracer *tracer, uint32_t cpu, bool is_kept)
{
    struct tracer_stream *stream = &tracer->streams[cpu];
    struct bytes header = { stream->packet, 0 };
    const uint64_t context[] = { (uint64_t)stream->begin_ns, (uint64_t)tracer->now_ns,
                                 8 * stream->used,           8 * (uint64_t)tracer->opts.packet_bytes,
                                 stream->sequence++,         stream->discarded };
    put(&header, 0xc1fc1fc1, 4);
    for (size_t i = 0; i < GW_COUNT(context); i++)
        put(&header, context[i], 8);
    put(&header, cpu, 4);
    memset(stream->packet + stream->used, 0, tracer->opts.packet_bytes - stream->used);
    if (is_kept)
        tracer->opts.on_packet(tracer->opts.ctx, cpu, stream->packet, tracer->opts.packet_bytes);
    tracer->events += is_kept ? stream->events : 0;
    tracer->packets_lost += !is_kept;
    stream->used = stream->events = 0;
}

static void open_packet(const struct tracer *tracer, struct tracer_stream *stream)
{
    stream->used = HEADER_BYTES;
    stream->begin_ns = tracer->now_ns;
    stream->has_been_full = false;
}

void tracer_write(struct tracer *tracer, const struct sim_event *event)
{
    const struct tracer_opts *opts = &tracer->opts;
    struct tracer_stream *stream = &tracer->streams[event->cpu];
    if (!(opts->kinds >> event->kind & 1))
        return;
    uint8_t encoded[EVENT_BYTES_MAX];
    struct bytes out = { encoded, 0 };
    put(&out, event->kind, 2);
    put(&out, (uint64_t)event->time_ns, 4);
    put(&out, event->tid, opts->has_tid_context ? 4 : 0);
    put_fields(&out, event);

    tracer->now_ns = event->time_ns - 1;
    if (stream->used && opts->has_timer && one_in(tracer, 200))
        close_packet(tracer, event->cpu, true);
    tracer->now_ns = event->time_ns;
    if (!stream->used || stream->used + out.len > opts->packet_bytes) {
        if (!stream->has_been_full && !opts->overwrites && one_in(tracer, opts->full_one_in))
            stream->full_for = 1 + sim_random(&tracer->random, opts->run_max);
        stream->has_been_full = true;
        if (stream->full_for) {
            stream->full_for--;
            stream->discarded++;
            tracer->events_lost++;
            return;
        }
        if (stream->used)
            close_packet(tracer, event->cpu,
                         !opts->overwrites || !stream->sequence || !one_in(tracer, opts->full_one_in));
        open_packet(tracer, stream);
    }
    memcpy(stream->packet + stream->used, encoded, out.len);
    stream->used += out.len;
    stream->events++;
}

void tracer_stop(struct tracer *tracer)
{
    tracer->now_ns = GW_MAX(tracer->now_ns, GW_NS_PER_S) + 1;
    for (uint32_t cpu = 0; cpu < tracer->opts.cpus; cpu++) {
        if (!tracer->streams[cpu].used)
            open_packet(tracer, &tracer->streams[cpu]);
        close_packet(tracer, cpu, true);
    }
}

void tracer_finish(struct tracer *tracer)
{
    tracer_stop(tracer);
    for (uint32_t cpu = 0; cpu < tracer->opts.cpus; cpu++)
        free(tracer->streams[cpu].packet);
    free(tracer->streams);
}
