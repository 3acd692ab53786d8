#pragma once

#include "monitor/settings/declaration.h"

enum gw_relay_port { GW_PORT_CONTROL, GW_PORT_DATA, GW_PORT_LIVE, GW_PORT_COUNT };
enum gw_recover_mode { GW_RECOVER_NONE, GW_RECOVER_SCHEDULER, GW_RECOVER_ALL };

struct gw_control_settings {
    bool without_daemon, counters, compares_counters, regenerates_statedump;
    const char *group;
    int64_t statedump_interval_ns;
    enum gw_recover_mode recover;
    uint64_t recover_bytes;
    uint64_t auto_resize_bytes; /* 0 for never. */

    /* For `record`, and some for `resize`. */
    const char *session, *trace_dir, *channel;
    GW_VECTOR(const char *) user_events;
    bool without_kernel, without_syscalls;
    uint16_t ports[GW_PORT_COUNT]; /* 0 when not given. */
    uint64_t subbuf_bytes, subbuf_count, read_timer_us, live_timer_us, disk_bytes;
};

extern const struct gw_declaration gw_control_declaration;
