/* Watches one folder: reads the traces under it as they appear and grow. */
#pragma once

#include "monitor/analysis/source.h"
#include "monitor/app/options.h"

#include <uv.h>

struct gw_follow;

struct gw_follow_opts {
    uv_loop_t *loop;
    const struct gw_options *options;
    struct gw_analysis *analysis; /* Both outlive the follow. */
    bool is_final;                /* Nothing writes there any more: read what there is, and be done. */
    void *ctx;
    /* May be NULL. Is asked once about each trace, in place of --include and --exclude. uuid may be NULL. */
    bool (*wants)(void *ctx, const char *source, const char *uuid);
    /* For the folder of one session that the caller runs: the name of its source, and gw_scanner_opts' flush_ns. */
    const char *own_source;
    int64_t flush_ns;
};

/* Copies the path. The folder need not exist yet. */
struct gw_follow *gw_follow_new(const struct gw_follow_opts *opts, const char *path);

/* For the caller's own session. Opens its source, so that it gets a summary even if nothing is ever written. */
struct gw_source *gw_follow_open(struct gw_follow *follow);

/* Whether it has had traces, and their writer is known to have closed them all. */
bool gw_follow_was_closed(const struct gw_follow *follow);

/* Nothing writes there any more: it reads what there is, and is then done. With a fault, its sessions are gone. */
void gw_follow_finish(struct gw_follow *follow, const struct gw_error *fault);

void gw_follow_tick(struct gw_follow *follow);

/* Whether there is nothing left to follow or to wait for. */
bool gw_follow_is_done(const struct gw_follow *follow);

/* Gives out the rest of every session's records. The follow can be freed once the loop has run out. */
void gw_follow_stop(struct gw_follow *follow);
enum gw_exit_status gw_follow_free(struct gw_follow *follow);
