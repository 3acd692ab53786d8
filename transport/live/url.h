/* Relay URLs: net://host[:port] for all of a relay's sessions, and net://host[:port]/host/HOSTNAME/SESSION for one. */
#pragma once

#include "core/error.h"

#define GW_LIVE_PORT 5344

struct gw_url {
    char host[256];
    uint16_t port;
    int family;       /* AF_UNSPEC, or what net4:// or net6:// asks for. */
    char relay[280];  /* `net://host:port`, for messages. */
    char source[324]; /* `HOSTNAME/SESSION`. Empty for all sessions. */
};

int gw_url_parse(const char *text, struct gw_url *url, struct gw_error *err);
