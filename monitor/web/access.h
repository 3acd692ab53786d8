/* Where the server listens, and whom it answers. */
#pragma once

#include "core/error.h"
#include "monitor/web/settings.h"

struct gw_address_text {
    char text[INET6_ADDRSTRLEN + 8];
};

/* PORT, IPV4:PORT, [IPV6]:PORT or localhost:PORT. A bare port is on loopback. No name is looked up. */
int gw_address_parse(const char *text, union gw_address *address, struct gw_error *err);
bool gw_address_is_loopback(const union gw_address *address);
struct gw_address_text gw_address_format(const union gw_address *address);

/* A page from elsewhere can point a name of its own at this server (DNS rebinding), so only known names pass. */
bool gw_access_knows_host(const struct gw_web_settings *settings, const char *header);

/* Takes as long wherever the two differ. */
bool gw_access_is_token(const struct gw_web_settings *settings, const char *offered);
