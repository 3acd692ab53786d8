/* Gives a session larger buffers with no hole in its trace: a larger copy starts before the old session ends. It goes
 * a step at a time, since most steps pass through the consumer daemon, and hold up every starting program if that is
 * stuck. These calls block: they belong on the worker. */
#pragma once

#include "transport/control/survey.h"

#define GW_RESIZE_CHANNELS_MAX 8

/* The size and the count are the least that a channel is to have. 0 leaves a setting as it is. */
struct gw_channel_size {
    char name[GW_LTTNG_NAME_BYTES]; /* Empty for every channel. */
    bool is_kernel_only, is_user_only;
    bool doubles;
    uint64_t subbuf_bytes, subbuf_count, read_timer_us;
};

/* Returns whether the size is meant for that channel. It does not block. */
bool gw_channel_size_apply(const struct gw_channel_size *size, struct gw_local_channel *channel);

struct gw_resize_plan {
    char session[GW_LTTNG_NAME_BYTES];
    int64_t created_s; /* 0 for whichever has the name. */
    struct gw_channel_size channels[GW_RESIZE_CHANNELS_MAX];
    size_t channel_count;
    uint64_t live_timer_us;
    size_t user_sets; /* How many users or processes have buffers. 0 if that is not known. */
};

uint64_t gw_resize_channel_bytes(const struct gw_resize_plan *plan, const struct gw_local_channel *channel);

struct gw_resize_status {
    bool is_over;
    bool is_changed;                    /* The old session has been destroyed. */
    uint64_t wait_ms;                   /* Before the next step. */
    uint64_t bytes_before, bytes_after; /* Of all its buffers. */
    int64_t created_s;                  /* Of the session that has the name, once it is over. */
};

/* Changes nothing yet, and does not need the consumer. It is over at once if there is nothing to change. */
int gw_resize_begin(const struct gw_resize_plan *plan, struct gw_resize_status *status, struct gw_error *err);

/* After a failure it is over, and one of the sessions is still running. */
int gw_resize_step(struct gw_resize_status *status, struct gw_error *err);

/* In the helper. Takes a resize that is under way back, or if the old session has gone, to its end. */
void gw_resize_settle(void);
