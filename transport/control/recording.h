/* Creates, starts and destroys the live session of `gapwatch record`. These calls block: they belong on the worker. */
#pragma once

#include "core/error.h"

struct gw_recording_plan {
    const char *name;
    uint16_t control_port, data_port; /* Of a relay on loopback. */
    bool has_kernel, has_syscalls;
    const char *const *user_events; /* Patterns. With some, a kernel that cannot be traced is left out. */
    size_t user_event_count;
    uint64_t subbuf_bytes, subbuf_count, read_timer_us, live_timer_us; /* 0 means the default. */
    uint64_t disk_bytes;                                               /* For all of its streams together. */
};

struct gw_recording {
    bool exists; /* Only a session that was made here is ever destroyed. */
    int64_t created_s;
    struct gw_error without_kernel; /* Why the kernel was left out, if it was. */
};

/* A session that fails half way is destroyed. */
int gw_recording_start(struct gw_recording *recording, const struct gw_recording_plan *plan, struct gw_error *err);

/* Returns once the relay has everything, or has been waited for long enough. */
int gw_recording_end(struct gw_recording *recording, const char *name, struct gw_error *err);
