/* Creates, starts and destroys the session of `gapwatch record`. These calls block: they belong on the worker. */
#pragma once

#include "transport/control/survey.h"

#include <limits.h>

struct gw_recording_plan {
    char name[GW_LTTNG_NAME_BYTES];
    char folder[PATH_MAX];            /* A whole path. If it is empty, the session is live. */
    bool is_folder_temporary;         /* It is removed with the session, should gapwatch be killed. */
    uint16_t control_port, data_port; /* Of a relay on loopback, for a live session. */
    bool has_kernel, has_syscalls;
    bool is_started_later;                              /* By gw_recording_start. */
    size_t user_event_count;                            /* With some, a kernel that cannot be traced is left out. */
    uint64_t subbuf_bytes, subbuf_count, read_timer_us; /* 0 means the default. */
    uint64_t flush_timer_us;                            /* The live timer, or else each channel's switch timer. */
    uint64_t disk_bytes;                                /* For all of its streams together. */
};

#define GW_RECORDING_READ_TIMER_US 50000 /* The kernel's default. */

struct gw_recording_session {
    char name[GW_LTTNG_NAME_BYTES];
    bool exists;                    /* Only a session that was made here is ever destroyed. */
    bool was_there, is_daemon_gone; /* When it was to be ended. */
    bool is_unflushed;              /* When it was destroyed. */
    int64_t created_s;
    struct gw_error without_kernel; /* Why the kernel was left out, if it was. */
};

/* user_events are patterns. A session that fails half way is destroyed. */
int gw_recording_create(struct gw_recording_session *recording, const struct gw_recording_plan *plan,
                        const char *const *user_events, struct gw_error *err);
int gw_recording_start(struct gw_recording_session *recording, struct gw_error *err);

/* Returns once everything has been written, or has been waited for long enough. */
int gw_recording_end(struct gw_recording_session *recording, struct gw_error *err);

/* The rest are for the helper. */
void gw_recording_abandon(void); /* Once gapwatch has gone. */
void gw_recording_replace(const char *name, int64_t created_s, const char *new_name, int64_t new_created_s);

/* Outside a live session, user space's metadata is otherwise written only when a program exits, and nothing can be read
 * without it. LTTng 2.16 refuses this. */
struct lttng_handle;
void gw_flush_metadata(struct lttng_handle *handle, uint64_t timer_us);
