/* Loss accounting and the merge, on packets of a hundred bytes. Steps end with `;`:
 *
 *   CPU packet SEQUENCE COUNTER BEGIN END EVENT...   an event is its time, and `s` for a large scheduler event
 *   CPU beacon TIME
 *   CPU end
 *   0 tick MILLISECONDS
 *   0 skip UNTIL
 *
 * A packet has room for 60 bytes of events: 10 for each small one, and 30 for a scheduler's. */
#include "core/text.h"
#include "tests/support/check.h"
#include "transport/trace.h"

#include <inttypes.h>

#define HEADER_BYTES 40
#define PACKET_BYTES 100

static const char metadata[] =
    "typealias integer { size = 8; } := u8; typealias integer { size = 32; } := u32;"
    "typealias integer { size = 64; } := u64; trace { byte_order = le; };"
    "env { tracer_name = \"%s\"; tracer_major = 2; tracer_minor = 13; };"
    "stream { packet.context := struct { u64 timestamp_begin; u64 timestamp_end; u32 content_size; u32 packet_size;"
    "  u32 packet_seq_num; u32 cpu_id; %s }; event.header := struct { u8 id; u64 timestamp; }; };"
    "event { name = small; id = 0; fields := struct { u8 a; }; };"
    "event { name = sched; id = 1; fields := struct { u8 a[21]; }; };";

struct log {
    struct gw_text gaps, events, doubts;
    int64_t unit_ns;
};

static const struct scenario {
    const char *name, *steps, *gaps, *events;
    bool is_narrow, is_ust;
    const char *doubts; /* Holes that are no gap. */
    int64_t timer_ms;   /* With a live timer, times are in milliseconds. */
    bool is_cut_short;
} scenarios[] = {
    { "a steady counter is no loss", "0 packet 0 0 10 20 11 12; 0 packet 1 0 20 30 21", "" },
    { "a rise is lost at the tail", "0 packet 0 0 10 20 11; 0 packet 1 5 20 30 20 22; 0 packet 2 5 30 40 30",
      "5 in 22-30" },
    { "the tail starts where a scheduler event would no longer fit", "0 packet 0 5 10 30 11 12s 13 14", "5 in 12-30" },
    { "a packet that began after the last one ended has a second window",
      "0 packet 0 0 10 20 11; 0 packet 1 5 28 30 28 29", "5 in 20-28, same in 29-30" },
    { "an empty packet has one window", "0 packet 0 0 10 20 11; 0 packet 1 5 30 30", "5 in 20-30" },
    { "the first counter of a late start is a baseline", "0 packet 7 100 10 20 11; 0 packet 8 103 20 30 21",
      "3 in 21-30" },
    { "a narrow counter wraps", "0 packet 3 4294967290 10 20 11; 0 packet 4 4 20 30 21", "10 in 21-30", NULL, true },
    { "a zero after a loss is not believed, and its packet stays suspect",
      "0 packet 0 5 10 20 11; 0 packet 1 0 20 30 21; 0 packet 2 9 30 35 31", "5 in 11-20, 4 in 21-30, same in 31-35" },
    { "a false zero with no rise after it is no loss",
      "0 packet 0 5 10 20 11; 0 packet 1 0 20 30 21; 0 packet 2 5 30 40 31", "5 in 11-20" },
    { "a counter that falls is not a huge loss", "0 packet 0 9 10 20 11; 0 packet 1 7 20 30 21; 0 packet 2 9 30 40 31",
      "9 in 11-20" },
    { "lttng-ust's zero just before a first loss may be false", "0 packet 0 0 10 20 11s 12s; 0 packet 1 5 20 25 21",
      "5 in 12-20, same in 21-25", NULL, false, true },
    { "the kernel's is only doubted, if a timer closed its packet", "0 packet 0 0 10 20 11s 12s; 0 packet 1 5 21 25 21",
      "same in 20-21, 5 in 21-25", .doubts = "12-20" },
    { "and is believed otherwise", "0 packet 0 0 10 20 11s 12s; 0 packet 1 5 20 25 21", "5 in 21-25", .doubts = "" },
    { "lttng-ust's steady counter just before a rise may be stale, and its window never has the count",
      "0 packet 0 5 10 20 11; 0 packet 1 5 20 40 20s 22s; 0 packet 2 9 40 45 41",
      "5 in 11-20, same in 22-40, 4 in 41-45", .is_ust = true },
    { "also before a false zero",
      "0 packet 0 5 10 20 11; 0 packet 1 5 20 40 20s 22s; 0 packet 2 0 40 45 41; 0 packet 3 9 45 47 46",
      "5 in 11-20, same in 22-40, 4 in 41-45, same in 46-47", .is_ust = true },
    { "but not if its packet had room", "0 packet 0 5 10 20 11; 0 packet 1 5 20 40 22; 0 packet 2 9 40 45 41",
      "5 in 11-20, 4 in 41-45", .is_ust = true },
    { "nor if the next one bears it out",
      "0 packet 0 5 10 20 11; 0 packet 1 5 20 40 20s 22s; 0 packet 2 5 40 45; 0 packet 3 9 45 47 46",
      "5 in 11-20, 4 in 46-47", .is_ust = true },
    { "a tail is reported once", "0 packet 0 5 10 20 10s 12s; 0 packet 1 9 20 25 21", "5 in 12-20, 4 in 21-25",
      .is_ust = true },
    { "the kernel's steady counter is believed",
      "0 packet 0 5 10 20 11; 0 packet 1 5 20 40 20s 22s; 0 packet 2 9 40 45 41", "5 in 11-20, 4 in 41-45" },
    { "skipped packets are lost from event to event", "0 packet 0 0 10 20 11 12; 0 packet 3 0 50 60 55",
      "2 packets in 12-55" },
    { "skipped packets reach back over an empty one",
      "0 packet 0 0 10 20 11; 0 packet 1 0 20 30; 0 packet 3 0 50 60 55", "1 packets in 11-55" },
    { "packets and events can be lost at once", "0 packet 0 0 10 20 11; 0 packet 2 4 50 60 55",
      "1 packets in 11-55, 4 in 55-60" },

    { "streams merge in time order", "0 packet 0 0 10 40 11 30; 1 packet 0 0 10 40 12 20 35; 0 end; 1 end", "",
      "11 12 20 30 35" },
    { "a stream holds the others until its next packet", "0 packet 0 0 10 40 11 30; 1 packet 0 0 10 20 12", "",
      "11 12" },
    { "a beacon lets the others go on", "0 packet 0 0 10 40 11 30 38; 1 beacon 35", "", "11 30" },
    { "time that runs backwards is held, and reading goes on", "0 packet 0 0 10 40 20 15 30; 1 end", "", "20 20 30" },
    { "a silent stream is waited for a while", "0 packet 0 0 10 40 11 30; 0 tick 1000; 0 tick 1999", "", "" },
    { "a stuck stream is left behind, and its late events are only counted",
      "1 packet 0 0 10 12 11; 0 packet 0 0 10 40 20 30; 0 tick 1000; 0 tick 2000; 1 packet 1 0 12 50 25 35; 0 end", "",
      "11 20 30 35" },
    { "a repeated beacon is no sign of life",
      "0 packet 0 0 10 40 20 30; 1 beacon 15; 0 tick 1000; 1 beacon 15; 0 tick 2000", "", "20 30" },

    { "a bare packet shows a stop, and the silence around it is unobserved",
      "0 packet 0 0 5 40 10; 1 packet 0 0 40 40; 0 packet 1 0 70 100 70; 1 beacon 100", "", "10 70",
      .doubts = "10-70 10-70", .timer_ms = 100 },
    { "so does a flush between two ticks of the timer",
      "0 beacon 100; 1 beacon 100; 0 packet 0 0 110 140 138; 1 packet 0 0 110 140 139; 0 packet 1 0 145 200 145; 1 "
      "beacon 200",
      "", "138 139 145", .doubts = "139-145 139-145", .timer_ms = 100 },
    { "skipped events are no silence",
      "0 packet 0 0 5 40 10; 1 packet 0 0 40 40; 0 skip 250; 0 packet 1 0 41 200 70; 0 packet 2 0 210 300 220;"
      "1 beacon 300",
      "skipped in 10-250, skipped in 10-250", "10 220", .doubts = "", .timer_ms = 100 },
    { "a tick is no stop",
      "0 beacon 100; 1 beacon 100; 0 packet 0 0 110 200 198; 1 packet 0 0 110 200 199; 0 packet 1 0 205 300 205; 1 "
      "beacon 300",
      "", "198 199 205", .doubts = "", .timer_ms = 100 },
    { "unless the scheduler then falls silent",
      "0 beacon 100; 1 beacon 100; 0 packet 0 0 110 200 198; 1 packet 0 0 110 200 199; 0 packet 1 0 250 300 250; 1 "
      "beacon 300",
      "", "198 199 250", .doubts = "199-250 199-250", .timer_ms = 100 },
    { "a clear starts a file with a bare packet", "0 packet 0 0 5 100 10; 0 packet 2 0 150 150", "1 cleared in 10-150",
      .timer_ms = 100 },
    { "an end after a bare packet was meant",
      "0 packet 0 0 5 100 10; 1 packet 0 0 100 100; 0 beacon 200; 1 beacon 200; 0 end; 1 end", "", .timer_ms = 100 },
    { "so was an end after a flush off the beat",
      "0 beacon 100; 0 packet 0 0 110 170 120; 1 packet 0 0 110 170 130; 0 beacon 200; 0 end; 1 end", "",
      .timer_ms = 100 },
    { "or soon after one on the beat",
      "0 beacon 100; 0 packet 0 0 110 200 120; 1 packet 0 0 110 200 130; 0 beacon 300; 0 beacon 400; 0 end; 1 end", "",
      .timer_ms = 100 },
    { "an end long after the timer's flush was not",
      "0 beacon 100; 0 packet 0 0 110 200 120; 1 packet 0 0 110 200 130; 0 beacon 300; 0 beacon 900; 0 end; 1 end", "",
      .timer_ms = 100, .is_cut_short = true },
    { "even if the timer or a beacon was late",
      "0 beacon 100; 0 packet 0 0 110 201 120; 1 packet 0 0 110 201 130; 0 beacon 320; 0 beacon 1000; 0 end; 1 end", "",
      .timer_ms = 100, .is_cut_short = true },
    { "nor one where a stream ran on after another's last packet",
      "0 packet 0 0 110 150 120; 1 packet 0 0 110 170 130 160; 0 end; 1 end", "", .timer_ms = 100,
      .is_cut_short = true },
    { "unless that other had no room for a closing packet",
      "0 packet 0 5 110 150 120; 1 packet 0 0 110 170 130 160; 0 end; 1 end", "5 in 120-150", .timer_ms = 100 },
    { "a flush shortly before a tick that sent no beacon is a stop",
      "0 beacon 100; 0 packet 0 0 110 196 120; 1 packet 0 0 110 196 130; 0 beacon 300; 0 beacon 900; 0 end; 1 end", "",
      .timer_ms = 100 },
    { "and so may one on the beat be, if the next beacons were missed",
      "0 beacon 100; 0 packet 0 0 110 200 120; 1 packet 0 0 110 200 130; 0 beacon 500; 0 beacon 900; 0 end; 1 end", "",
      .timer_ms = 100 },
    { "a scheduler that falls silent on every CPU was stopped, even on the beat",
      "0 beacon 100; 0 packet 0 0 110 200 120; 1 packet 0 0 110 200 130; 0 beacon 300; 1 beacon 300; 0 beacon 900; 0 "
      "end; 1 end",
      "", .timer_ms = 100 },
};

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx;
    *binding = (struct gw_binding){ .wanted = true, .is_scheduler = strcmp(cls->name, "sched") == 0, .models = 1 };
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct log *log = ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        gw_text_printf(&log->events, "%s%" PRId64, log->events.len ? " " : "", event->time_ns / log->unit_ns);
    }
}

static void on_hole(void *ctx, const struct gw_hole *hole)
{
    struct log *log = ctx;
    if (!hole->gap && hole->begin_ns > 0)
        gw_text_printf(&log->doubts, "%s%" PRId64 "-%" PRId64, log->doubts.len ? " " : "",
                       hole->begin_ns / log->unit_ns, hole->end_ns / log->unit_ns);
}

static void ignore_hole(void *ctx, const struct gw_hole *hole)
{
    (void)ctx, (void)hole;
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)info;
    *sink = (struct gw_sink){ ctx, bind, on_events, ignore_hole, on_hole };
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct gw_text *text = &((struct log *)ctx)->gaps;
    const int64_t unit_ns = ((struct log *)ctx)->unit_ns;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        gw_text_put(text, text->len ? ", " : "");
        if (gap->cause == GW_GAP_SKIPPED)
            gw_text_put(text, "skipped");
        else if (gap->cause != GW_GAP_DISCARDED)
            gw_text_printf(text, "%" PRIu64 " %s", gap->packets_lost,
                           gap->cause == GW_GAP_CLEARED ? "cleared" : "packets");
        else if (gap->events_lost == GW_COUNT_UNKNOWN)
            gw_text_put(text, "same");
        else
            gw_text_unsigned(text, gap->events_lost);
        gw_text_printf(text, " in %" PRId64 "-%" PRId64, gap->begin_ns / unit_ns, gap->end_ns / unit_ns);
        assert_true(gap->outer_begin_ns <= gap->begin_ns && gap->end_ns <= gap->outer_end_ns);
        assert_true(gap->rise == gaps->rise && (gap == gaps || gap->id != gap[-1].id));
    }
}

static void put(uint8_t *at, uint64_t value, size_t len)
{
    for (size_t i = 0; i < len; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static struct gw_packet *make_packet(const struct gw_trace *trace, uint32_t cpu, char *text, uint64_t unit_ns)
{
    struct gw_packet *packet = gw_packet_new(PACKET_BYTES);
    uint8_t *data = memset(packet->data, 0, PACKET_BYTES);
    put(data + 24, strtoull(text, &text, 10), 4);
    put(data + 32, strtoull(text, &text, 10), 8);
    put(data, unit_ns * strtoull(text, &text, 10), 8);
    put(data + 8, unit_ns * strtoull(text, &text, 10), 8);
    size_t used = HEADER_BYTES;
    while (*text) {
        put(data + used + 1, unit_ns * strtoull(text, &text, 10), 8);
        data[used] = *text == 's';
        text += data[used];
        used += data[used] ? 30 : 10;
    }
    put(data + 16, 8 * used, 4);
    put(data + 20, 8 * PACKET_BYTES, 4);
    put(data + 28, cpu, 4);
    struct gw_error err = { 0 };
    assert_int_equal(gw_decoder_read_packet(gw_trace_decoder(trace), data, PACKET_BYTES, 0, &packet->info, &err),
                     GW_DECODE_OK);
    return packet;
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct log log = { .unit_ns = scenario->timer_ms ? GW_NS_PER_MS : 1 };
    struct gw_error err = { 0 };
    struct gw_trace *trace =
        gw_trace_new(&(struct gw_trace_opts){ .ctx = &log, .on_open = on_open, .on_gaps = on_gaps });
    char *text = gw_format(metadata, scenario->is_ust ? "lttng-ust" : "lttng-modules",
                           scenario->is_narrow ? "u32 events_discarded; u32 padding;" : "u64 events_discarded;");
    assert_int_equal(gw_trace_add_metadata(trace, text, strlen(text), &err), 0);
    struct gw_stream *streams[2];
    for (uint32_t cpu = 0; cpu < GW_COUNT(streams); cpu++)
        streams[cpu] = gw_trace_add_stream(
            trace, &(struct gw_stream_opts){ "c", "c", cpu, .timer_ns = scenario->timer_ms * GW_NS_PER_MS });
    char *steps = gw_strdup(scenario->steps), *rest = NULL;
    for (char *step = strtok_r(steps, ";", &rest); step; step = strtok_r(NULL, ";", &rest)) {
        const uint32_t cpu = (uint32_t)strtoul(step, &step, 10);
        const char verb = step[1];
        step += strspn(step, " abcdeiknopst");
        if (verb == 'p')
            gw_stream_push(streams[cpu], make_packet(trace, cpu, step, (uint64_t)log.unit_ns));
        else if (verb == 'b')
            gw_stream_beacon(streams[cpu], log.unit_ns * strtoll(step, NULL, 10));
        else if (verb == 's')
            gw_trace_skip(trace, log.unit_ns * strtoll(step, NULL, 10));
        else if (verb == 't')
            gw_trace_tick(trace, strtoull(step, NULL, 10), 1000);
        else
            gw_stream_end(streams[cpu]);
        gw_trace_run(trace, SIZE_MAX);
    }
    assert_string_equal(gw_text_string(&log.gaps), scenario->gaps);
    if (scenario->events)
        assert_string_equal(gw_text_string(&log.events), scenario->events);
    if (scenario->doubts)
        assert_string_equal(gw_text_string(&log.doubts), scenario->doubts);
    if (scenario->timer_ms && gw_trace_has_ended(trace))
        assert_int_equal(gw_trace_was_cut_short(trace), scenario->is_cut_short);
    else
        assert_false(scenario->is_cut_short);
    gw_trace_free(trace);
    free(log.doubts.at);
    free(log.gaps.at);
    free(log.events.at);
    free(steps);
    free(text);
}

int main(void)
{
    return RUN_ROWS(test_scenario, scenarios);
}
