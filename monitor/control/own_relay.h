/* The relay of `gapwatch record`: one that is already on loopback, or else one that is started for the purpose. */
#pragma once

#include "core/error.h"

#include <sys/types.h>

enum gw_relay_port { GW_PORT_CONTROL, GW_PORT_DATA, GW_PORT_LIVE, GW_PORT_COUNT };

struct gw_own_relay {
    uint16_t ports[GW_PORT_COUNT];
    pid_t pid;    /* 0 unless it was started here, and is running. */
    char *folder; /* Temporary. NULL unless it was made here. */
    bool is_ready;
};

/* With no ports, a relay on LTTng's usual ones is used, or else one is started on free ones, where nobody else will
 * come to depend on it. Without trace_dir, its files are removed with it. Call gw_own_relay_end even if this fails. */
int gw_own_relay_start(struct gw_own_relay *relay, const uint16_t ports[GW_PORT_COUNT], const char *trace_dir,
                       struct gw_error *err);

/* 1 once it listens, 0 until then, and -1 if it has ended. */
int gw_own_relay_poll(struct gw_own_relay *relay, struct gw_error *err);

void gw_own_relay_end(struct gw_own_relay *relay); /* Blocks, for a few seconds at most. */
