#include "monitor/web/access.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_BYTES 256

/* Splits NAME, NAME:PORT or [NAME]:PORT. The port is -1 when there is none. */
static bool split(const char *text, char name[NAME_BYTES], long *port)
{
    const size_t len = text[0] == '[' ? strcspn(text, "]") + 1 : strcspn(text, ":");
    if (len > strlen(text) || len >= NAME_BYTES)
        return false;
    memcpy(name, text, len);
    name[len] = '\0';
    *port = -1;
    if (!text[len])
        return true;
    const char *digits = text + len + 1;
    if (text[len] != ':' || !digits[0] || digits[strspn(digits, "0123456789")])
        return false;
    *port = strtol(digits, NULL, 10);
    return *port <= UINT16_MAX;
}

static bool parse_literal(const char *name, uint16_t port, union gw_address *address)
{
    memset(address, 0, sizeof *address);
    if (name[0] == '[') {
        char bare[NAME_BYTES];
        snprintf(bare, sizeof bare, "%.*s", (int)strlen(name) - 2, name + 1);
        address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
        return inet_pton(AF_INET6, bare, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
    return inet_pton(AF_INET, strcasecmp(name, "localhost") == 0 ? "127.0.0.1" : name, &address->v4.sin_addr) == 1;
}

int gw_address_parse(const char *text, union gw_address *address, struct gw_error *err)
{
    char name[NAME_BYTES], *whole = gw_format("%s%s", strchr(text, ':') ? "" : ":", text);
    long port;
    const bool is_valid =
        split(whole, name, &port) && port >= 0 && parse_literal(name[0] ? name : "localhost", (uint16_t)port, address);
    free(whole);
    if (!is_valid)
        return GW_FAIL(err, "\"%s\" is not a port up to 65535, or an address and a port such as 127.0.0.1:9464", text);
    return 0;
}

bool gw_address_is_loopback(const union gw_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

struct gw_address_text gw_address_format(const union gw_address *address)
{
    struct gw_address_text out;
    char name[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6)
        snprintf(out.text, sizeof out.text, "[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, name, sizeof name),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(out.text, sizeof out.text, "%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, name, sizeof name),
                 ntohs(address->v4.sin_port));
    return out;
}

bool gw_access_knows_host(const struct gw_web_settings *settings, const char *header)
{
    /* The port is not checked: a tunnel or a proxy has its own. */
    char name[NAME_BYTES], own[NAME_BYTES] = "";
    long port;
    if (!header || !split(header, name, &port) || !name[0])
        return false;
    for (size_t i = 0; i < settings->hosts.len; i++)
        if (strcasecmp(name, settings->hosts.at[i]) == 0)
            return true;
    const bool is_public = !gw_address_is_loopback(&settings->address);
    union gw_address literal;
    if (parse_literal(name, 0, &literal))
        return is_public || gw_address_is_loopback(&literal);
    return is_public && gethostname(own, sizeof own - 1) == 0 && strcasecmp(name, own) == 0;
}

bool gw_access_is_token(const struct gw_web_settings *settings, const char *offered)
{
    const size_t len = strlen(offered);
    volatile unsigned char difference = len >= sizeof settings->token;
    for (size_t i = 0; i < sizeof settings->token; i++)
        difference |= (unsigned char)(settings->token[i] ^ (i < len ? offered[i] : 0));
    return !difference;
}
