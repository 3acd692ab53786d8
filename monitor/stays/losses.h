/* One trace's losses, for asking how many events a stretch of time may lack. */
#pragma once

#include "core/alloc.h"
#include "core/gap.h"
#include "core/map.h"

struct gw_loss_entry;
struct gw_loss_window;
struct gw_loss_index;

/* Zeroed but for the first two members, it is empty. */
struct gw_losses {
    bool is_scheduler;  /* Only where the scheduler's events may be missing. */
    size_t entries_max; /* Past it, the older half becomes one loss that covers them all. 0 for no limit. */
    GW_VECTOR(struct gw_loss_entry) entries;
    GW_VECTOR(struct gw_loss_window) windows;
    struct gw_map entry_of_id; /* By a gap's id, and by its rise. */
    GW_VECTOR(struct gw_loss_index) indexes;
    struct gw_map index_of_cpu;
    uint64_t changes;
};

void gw_losses_add_gap(struct gw_losses *losses, const struct gw_gap *gap);
void gw_losses_add_recovery(struct gw_losses *losses, const struct gw_recovery *recovery); /* After its gap. */

/* What happens while all tracing is paused is no part of the trace, so a pause casts doubt but hides no stay. */
void gw_losses_add_unobserved(struct gw_losses *losses, const struct gw_unobserved *stretch);
void gw_losses_fini(struct gw_losses *losses);

struct gw_lost {
    bool is_any;
    bool is_unrecovered;      /* For some of it, a recorder has brought nothing back. */
    uint64_t events;          /* At most. GW_COUNT_UNKNOWN if there is no bound. */
    int64_t begin_ns, end_ns; /* Within the stretch that was asked about. */
};

/* The losses of one CPU, or of all for GW_NONE, that touch a stretch. Leaves out those that begin at or before
 * counted_ns. */
struct gw_lost gw_losses_within(struct gw_losses *losses, uint32_t cpu, int64_t begin_ns, int64_t end_ns,
                                int64_t counted_ns);
