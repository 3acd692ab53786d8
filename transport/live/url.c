#include "transport/live/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static int take_scheme(const char **text, struct gw_url *url, struct gw_error *err)
{
    static const struct {
        const char *prefix;
        int family;
    } schemes[] = { { "net://", AF_UNSPEC }, { "net4://", AF_INET }, { "net6://", AF_INET6 } };
    for (size_t i = 0; i < GW_COUNT(schemes); i++) {
        if (strncmp(*text, schemes[i].prefix, strlen(schemes[i].prefix)) == 0) {
            *text += strlen(schemes[i].prefix);
            url->family = schemes[i].family;
            return 0;
        }
    }
    return GW_FAIL(err, "it does not start with net://");
}

static int take_address(const char **text, struct gw_url *url, struct gw_error *err)
{
    const bool bracketed = **text == '[';
    const char *host = *text + bracketed;
    const size_t len = strcspn(host, bracketed ? "]" : ":/");
    if (!len || len >= sizeof url->host || (bracketed && host[len] != ']'))
        return GW_FAIL(err, "it has no valid host");
    memcpy(url->host, host, len);
    *text = host + len + bracketed;
    if (**text == ':') {
        const size_t digits = strspn(++*text, "0123456789");
        const unsigned long port = digits && digits < 6 ? strtoul(*text, NULL, 10) : 0;
        if ((*text)[digits] == ':')
            return GW_FAIL(err, "it has two ports, as for \"lttng create\", and a viewer needs the live port alone");
        if (!port || port > UINT16_MAX || ((*text)[digits] && (*text)[digits] != '/'))
            return GW_FAIL(err, "its port is not a number from 1 to 65535");
        url->port = (uint16_t)port;
        *text += digits;
    }
    snprintf(url->relay, sizeof url->relay, bracketed ? "net://[%s]:%u" : "net://%s:%u", url->host, url->port);
    return 0;
}

static int take_source(const char *path, struct gw_url *url, struct gw_error *err)
{
    size_t len = strlen(path);
    while (len && path[len - 1] == '/')
        len--;
    if (!len)
        return 0;
    const size_t prefix = strlen("/host/");
    const char *slash = len > prefix ? memchr(path + prefix, '/', len - prefix) : NULL;
    if (strncmp(path, "/host/", prefix) != 0 || !slash || slash == path + prefix || len - prefix >= sizeof url->source)
        return GW_FAIL(err, "its path is not /host/HOSTNAME/SESSION");
    memcpy(url->source, path + prefix, len - prefix);
    return 0;
}

int gw_url_parse(const char *text, struct gw_url *url, struct gw_error *err)
{
    *url = (struct gw_url){ .port = GW_LIVE_PORT };
    const char *rest = text;
    struct gw_error cause = { 0 };
    if (take_scheme(&rest, url, &cause) < 0 || take_address(&rest, url, &cause) < 0 ||
        take_source(rest, url, &cause) < 0)
        return GW_FAIL(err,
                       "\"%s\" is not a relay URL: %s; use net://HOST[:PORT], or "
                       "net://HOST[:PORT]/host/HOSTNAME/SESSION for one session",
                       text, cause.text);
    return 0;
}
