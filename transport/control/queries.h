/* The helper's side of a survey, and what the two sides exchange. */
#pragma once

#include "transport/control/survey.h"

/* GW_CALL_LIST gives one of these, even if it fails, and then a gw_session_row for each session. */
struct gw_list_header {
    _Alignas(int64_t) bool has_daemon_ended;
    bool is_first;
};

/* GW_CALL_SAVE, GW_CALL_COUNT and GW_CALL_DUMP take one. The first gives the session's XML, or nothing if it has gone.
 */
struct gw_session_row {
    char name[GW_LTTNG_NAME_BYTES];
    int64_t created_s;
    uint64_t live_timer_us;
    bool is_active, is_snapshot;
};

/* GW_CALL_COUNT gives one for each channel. */
struct gw_channel_row {
    char name[GW_LTTNG_NAME_BYTES];
    bool is_kernel, is_overwrite;
    uint64_t subbuf_bytes, subbuf_count, read_timer_us, tracefile_count, events_discarded, packets_lost;
};

int64_t gw_query_created_s(const char *name); /* In the helper. 0 if there is no such session. */
int gw_query_session(struct gw_session_row *row, struct gw_error *err); /* Likewise, by the name in the row. */
int gw_session_destroy(const char *name, int patience_ms); /* Likewise. Returns 0, or lttng-ctl's code negated. */

/* Makes a private folder, NAME-XXXXXX, where the session daemon can see it. The caller frees the path. */
char *gw_shared_folder_make(const char *name, struct gw_error *err);
char *gw_shared_folder_base(void);

/* What gapwatch makes in a daemon is named PREFIX, then NAMESPACE-PID-NUMBER: a process id means something only within
 * its namespace. gw_owner_of returns 0 for any other name. */
unsigned long gw_pid_namespace(void);
long gw_owner_of(const char *name, const char *prefix, unsigned long *space);
