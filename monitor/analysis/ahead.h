/* Reads a finished trace on a thread of its own, ahead of its turn. When its turn comes, the thread stops, and what it
 * found is given out in order. So the records are the same on any number of cores. */
#pragma once

#include "monitor/analysis/backlog.h"
#include "monitor/analysis/settings.h"
#include "transport/folder/folder.h"

#include <pthread.h>
#include <stdatomic.h>

struct gw_ahead {
    struct gw_backlog backlog;
    const struct gw_analysis_settings *settings;
    const struct gw_found_trace *found;
    bool is_first_pass; /* Then it gives only `withdrawn`. */
    pthread_t thread;
    atomic_bool is_stopping, is_idle;

    /* Once it has stopped. The trace is NULL if the reading must start over. The folder must outlive the trace. */
    uint32_t withdrawn;
    bool is_done;
    struct gw_trace *trace;
    struct gw_tracker *tracker;
    struct gw_folder *folder;
};

/* NULL if there is no thread to be had. */
struct gw_ahead *gw_ahead_start(const struct gw_analysis_settings *settings, const struct gw_found_trace *found,
                                bool is_first_pass);
void gw_ahead_stop(struct gw_ahead *ahead); /* A first pass is waited for. Call it once. */
void gw_ahead_free(struct gw_ahead *ahead); /* After that. Accepts NULL. */
