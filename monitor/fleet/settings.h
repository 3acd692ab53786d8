#pragma once

#include "monitor/settings/declaration.h"

struct gw_fleet_settings {
    const char *publish_url; /* NULL unless watch publishes. */
    const char *collect_url;
    const char *host;   /* NULL means this machine's name. */
    gw_texts timelines; /* Shell patterns of sources. */
    uint32_t heartbeat_ms;
    unsigned share, shares; /* The collector takes the hosts of share number `share`, counted from 0. */
    const char *ca_path, *cert_path, *key_path;
    const char *credentials_path, *password_path, *token_path;
};

extern const struct gw_declaration gw_fleet_declaration;
