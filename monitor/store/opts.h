#pragma once

#include "monitor/analysis/source.h"
#include "monitor/store/settings.h"

#include <uv.h>

/* What the store of a running command works with. All of it outlives the store. */
struct gw_store_opts {
    const struct gw_store_settings *settings;
    uv_loop_t *loop; /* NULL for an import. */
    struct gw_analysis *analysis;
    bool is_resumable; /* Traces are read whole, so their positions are worth keeping. */
    void *ctx;
    void (*before_commit)(void *ctx);                 /* The last chance for gw_store_keep. */
    void (*on_committed)(void *ctx, uint64_t commit); /* See gw_store_commit_soon. */
};
