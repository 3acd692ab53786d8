/* The relay of `record --relay-ports`: one that already listens there, or else one that is started for the purpose. */
#pragma once

#include "monitor/session/settings.h"

#include <sys/types.h>

struct gw_own_relay {
    uint16_t ports[GW_PORT_COUNT];
    pid_t pid;    /* 0 unless it was started here, and is running. */
    char *folder; /* Temporary. NULL unless it was made here. */
    char *output; /* Where it writes, if it was started here. */
    bool is_ready;
};

/* Without trace_dir, the files of one that is started are removed with it. Call gw_own_relay_end even if this fails. */
int gw_own_relay_start(struct gw_own_relay *relay, const uint16_t ports[GW_PORT_COUNT], const char *trace_dir,
                       const char *session, struct gw_error *err);

/* 1 once it listens, 0 until then, and -1 if it has ended. */
int gw_own_relay_poll(struct gw_own_relay *relay, struct gw_error *err);

void gw_own_relay_end(struct gw_own_relay *relay); /* Blocks, for a few seconds at most. */
