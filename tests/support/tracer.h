/* Writes simulated events as lttng-modules would, and loses them in the same ways: a full buffer drops what does not
 * fit in the last sub-buffer, also after a timer has closed it, and whole packets get overwritten. */
#pragma once

#include "tests/support/simulator.h"

struct tracer_opts {
    uint64_t seed;
    uint32_t cpus, packet_bytes;
    uint32_t kinds;       /* A bit for each sim_kind that is enabled. */
    uint32_t full_one_in; /* Of the packets. 0 means that nothing is lost. */
    uint32_t run_max;     /* Events that one overflow can drop. */
    bool overwrites, has_timer, has_tid_context;
    void *ctx;
    void (*on_packet)(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len);
};

struct tracer {
    struct tracer_opts opts;
    struct tracer_stream *streams;
    uint64_t random;
    int64_t now_ns;
    uint64_t events, events_lost, packets_lost;
};

void tracer_init(struct tracer *tracer, const struct tracer_opts *opts);
char *tracer_metadata(const struct tracer *tracer); /* The caller frees it. */
const char *tracer_event_name(enum sim_kind kind);
void tracer_write(struct tracer *tracer, const struct sim_event *event);
void tracer_stop(struct tracer *tracer); /* Flushes every stream, as `lttng stop` does. */
void tracer_finish(struct tracer *tracer);
