/* Decodes a few packets a second time, to tell which event types and programs fill them. */
#pragma once

#include "monitor/advice/advice.h"
#include "transport/ctf/packet.h"

#define GW_CENSUS_NAMES_MAX 128 /* Further names count only towards the total. */

struct gw_census_rows {
    GW_VECTOR(struct gw_busy) rows;
    struct gw_map row_of_hash;
};

/* A zeroed one is empty. */
struct gw_census {
    struct gw_census_rows events, programs;
    uint64_t event_count, bytes;
    int64_t scheduled_ns, idle_ns; /* The time between switches, and the idle task's part of it. */
};

/* Programs that read what names a program, for one trace. A zeroed one has none yet. */
struct gw_sampler {
    struct gw_arena arena;
    GW_VECTOR(struct gw_sampled_channel) channels;
    size_t events_known;
};

/* Adds the first few thousand events of a packet. What cannot be read is left out. */
void gw_census_take(struct gw_census *census, struct gw_sampler *sampler, const struct gw_decoder *decoder,
                    const struct gw_packet *packet);
void gw_census_add(struct gw_census *sum, const struct gw_census *more);

/* The largest by bytes, in order. Returns how many there are. */
size_t gw_census_top(const struct gw_census *census, const struct gw_census_rows *names,
                     struct gw_busy top[GW_ADVICE_TOP]);

void gw_census_fini(struct gw_census *census); /* Leaves it empty. */
void gw_sampler_fini(struct gw_sampler *sampler);
