/* Batches reach the bus through the store. While that fails, alerts go round it, or the collector would hear nothing of
 * the host's losses, nor of the failure. They come again in batches once the store works. */
#pragma once

#include "core/queue.h"
#include "monitor/records/subscribers.h"

struct gw_bypass_alert {
    uint64_t made_ms;
    char line[]; /* Its record, as JSON. */
};

struct gw_bypass {
    struct gw_queue recent;  /* The loop's: those that the store may yet turn out to have failed on. */
    struct gw_queue leaving; /* For the thread, which pops and frees them. */
};

void gw_bypass_init(struct gw_bypass *bypass, struct gw_subscribers *subscribers);
bool gw_bypass_tick(struct gw_bypass *bypass, bool is_needed); /* Returns whether more are leaving. */
void gw_bypass_fini(struct gw_bypass *bypass);
