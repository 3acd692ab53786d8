/* Keeps the events that a splice gets back, in a copy's form, until the copy is written. Their bodies wait in a file.
 */
#pragma once

#include "transport/copy/kinds.h"
#include "transport/splice/splice.h"

struct gw_healed_event {
    int64_t time_ns;
    uint64_t offset; /* In the file. */
    uint32_t channel, cpu;
};

/* What came back of one loss. */
struct gw_healed_loss {
    uint64_t events;
    bool is_whole;
};

/* Starts zeroed, but for its first three members. */
struct gw_healing {
    const struct gw_trace *trace; /* The one that is spliced. Only gw_healing_take reads it. */
    const char *path;
    struct gw_error *err;

    GW_VECTOR(struct gw_healed_event) events;
    GW_VECTOR(struct gw_healed_loss) losses;
    struct gw_map loss_of_key;
    struct gw_kinds own;
    GW_VECTOR(struct gw_healing_recorder *) recorders;
    struct gw_text body, unwritten;
    uint64_t written_bytes;
    char *mapped;
};

void gw_healing_take(struct gw_healing *healing, const struct gw_spliced *spliced);

/* After the last. Sorts the events by channel, CPU and time, and removes the file, which can still be read. */
int gw_healing_close(struct gw_healing *healing);
void gw_healing_fini(struct gw_healing *healing);

struct gw_healed_loss gw_healing_of_gap(const struct gw_healing *healing, const struct gw_gap *gap);

/* All but its cycles. */
struct gw_copied_event gw_healing_event(const struct gw_healing *healing, const struct gw_healed_event *event);
