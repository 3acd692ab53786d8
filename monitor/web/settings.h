#pragma once

#include "monitor/settings/declaration.h"

#include <netinet/in.h>

#define GW_SERVE_PORT "9464"
#define GW_TOKEN_BYTES_MIN 16
#define GW_TOKEN_BYTES_MAX 256

union gw_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct gw_web_settings {
    const char *listen; /* As it was typed. NULL when there is no server. */
    union gw_address address;
    const char *token_path;
    char token[GW_TOKEN_BYTES_MAX + 1];
    bool is_token_given;           /* Every request then needs it. Otherwise it is made for this run's link. */
    GW_VECTOR(const char *) hosts; /* Further names that a Host header may have. */
};

extern const struct gw_declaration gw_web_declaration;

/* Once all are known. Reads the token, or makes one. */
int gw_web_settings_check(struct gw_web_settings *web, enum gw_command_bit command, struct gw_error *err);
