#include "monitor/web/settings.h"

#include "core/file.h"
#include "monitor/web/access.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define LISTENERS (GW_FOR_SERVICES | GW_FOR_SERVE)
#define TOKEN_VARIABLE "GAPWATCH_TOKEN"
#define TOKEN_FILE_BYTES_MAX 4096
#define MADE_TOKEN_BYTES 24

static int set_listen(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_web_settings *settings = ctx;
    settings->listen = value;
    return gw_address_parse(value, &settings->address, err);
}

static int add_host(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_web_settings *settings = ctx;
    if (!value[0] || strpbrk(value, ":/ *"))
        return GW_FAIL(err, "\"%s\" is not a host's name alone", value);
    *GW_PUSH(settings->hosts) = value;
    return 0;
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_web_settings, member)

static const struct gw_option table[] = {
    { "listen", "[ADDRESS:]PORT", LISTENERS, "serve the web page and /metrics; a bare port is on loopback", set_listen,
      "web.listen" },
    { "token-file", "FILE", LISTENERS, "what clients must present; also $" TOKEN_VARIABLE, FIELD(token_path),
      "web.token_file" },
    { "allow-host", "NAME", LISTENERS, "also answer under this host name", add_host, "web.allow_hosts", true },
    { 0 },
};

static int take_token(struct gw_web_settings *web, const char *text, struct gw_error *err)
{
    size_t len = 0;
    while (text[len] > ' ' && text[len] <= '~')
        len++;
    if (text[len + strspn(text + len, " \t\r\n")] || len < GW_TOKEN_BYTES_MIN || len > GW_TOKEN_BYTES_MAX)
        return GW_FAIL(err, "a token is %d to %d ASCII characters with no space; \"openssl rand -hex 24\" makes one",
                       GW_TOKEN_BYTES_MIN, GW_TOKEN_BYTES_MAX);
    memcpy(web->token, text, len);
    web->is_token_given = true;
    return 0;
}

static int make_token(struct gw_web_settings *web, struct gw_error *err)
{
    uint8_t bytes[MADE_TOKEN_BYTES];
    const int rc = uv_random(NULL, NULL, bytes, sizeof bytes, 0, NULL);
    if (rc < 0)
        return GW_FAIL(err, "cannot make a token for the page: %s", uv_strerror(rc));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(web->token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

static int read_token(struct gw_web_settings *web, struct gw_error *err)
{
    const char *variable = getenv(TOKEN_VARIABLE);
    if (!web->token_path)
        return !variable || !variable[0] || take_token(web, variable, err) == 0 ? 0 : GW_FAIL(err, TOKEN_VARIABLE);
    size_t len;
    char *text = gw_file_load(web->token_path, TOKEN_FILE_BYTES_MAX, &len, err);
    const int rc = text ? take_token(web, text, err) : -1;
    free(text);
    return rc == 0 ? 0 : GW_FAIL(err, "--token-file \"%s\"", web->token_path);
}

int gw_web_settings_check(struct gw_web_settings *web, enum gw_command_bit command, struct gw_error *err)
{
    if (!web->listen && command == GW_FOR_SERVE && set_listen(web, GW_SERVE_PORT, err) < 0)
        return -1;
    if (!web->listen)
        return 0;
    if (read_token(web, err) < 0)
        return -1;
    if (!web->is_token_given && !gw_address_is_loopback(&web->address))
        return GW_FAIL(err,
                       "--listen %s is open to other hosts, so it needs a token: give --token-file FILE, or set %s",
                       web->listen, TOKEN_VARIABLE);
    return web->is_token_given ? 0 : make_token(web, err);
}

static void fini(void *ctx)
{
    struct gw_web_settings *settings = ctx;
    free(settings->hosts.at);
}

const struct gw_declaration gw_web_declaration = { .options = table, .fini = fini };
