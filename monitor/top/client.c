#include "monitor/top/client.h"

#include "monitor/notify/destination.h"

#include <curl/curl.h>
#include <stdlib.h>

#define ANSWER_BYTES_MAX ((size_t)32 << 20)
#define ANSWER_SECONDS_MAX 15L

struct gw_client {
    CURLM *multi;
    CURL *request;
    CURLU *url;
    char *name, *api_path;
    struct gw_text answer;
};

/* Empty if the URL has no such part. */
static char *part_of(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    char *copy = gw_strdup(part ? part : "");
    curl_free(part);
    return copy;
}

static void use_token(struct gw_client *client, const char *token)
{
    curl_easy_setopt(client->request, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(client->request, CURLOPT_XOAUTH2_BEARER, token);
}

static void use_token_of_link(struct gw_client *client)
{
    static const char name[] = "token=";
    char *query = part_of(client->url, CURLUPART_QUERY);
    for (char *rest = query; rest;) {
        const char *parameter = strsep(&rest, "&");
        if (strncmp(parameter, name, sizeof name - 1) == 0)
            use_token(client, parameter + sizeof name - 1);
    }
    free(query);
}

static int parse_address(struct gw_client *client, const char *address, struct gw_error *err)
{
    if (strncmp(address, "net", 3) == 0 && strstr(address, "://"))
        return GW_FAIL(err, "that is a relay; run \"gapwatch watch %s --listen 9464\", then \"gapwatch top 9464\"",
                       address);
    const char *port = address + (address[0] == ':');
    const bool is_port = port[0] && !port[strspn(port, "0123456789")], has_scheme = strstr(address, "://");
    char *whole = gw_format("%s%s",
                            is_port      ? "http://127.0.0.1:"
                            : has_scheme ? ""
                                         : "http://",
                            is_port ? port : address);
    const bool is_valid = (has_scheme || strchr(address, ':') || is_port) && gw_http_check_url(whole, err) == 0 &&
                          curl_url_set(client->url, CURLUPART_URL, whole, 0) == CURLUE_OK;
    free(whole);
    if (!is_valid)
        return GW_FAIL(err, "top needs the address of \"gapwatch watch --listen\" or \"gapwatch serve\", such as "
                            "http://127.0.0.1:9464");

    use_token_of_link(client);
    /* The address may have been copied from a browser, and a proxy may serve it under a folder. */
    curl_url_set(client->url, CURLUPART_QUERY, NULL, 0);
    curl_url_set(client->url, CURLUPART_FRAGMENT, NULL, 0);
    char *path = part_of(client->url, CURLUPART_PATH);
    client->api_path = gw_format("%s%sapi/", path, path[0] && path[strlen(path) - 1] == '/' ? "" : "/");
    free(path);
    CURLU *shown = curl_url_dup(client->url);
    curl_url_set(shown, CURLUPART_USER, NULL, 0);
    curl_url_set(shown, CURLUPART_PASSWORD, NULL, 0);
    client->name = part_of(shown, CURLUPART_URL);
    curl_url_cleanup(shown);
    return 0;
}

static int set_token(struct gw_client *client, const char *path, struct gw_error *err)
{
    const char *variable = getenv("GAPWATCH_TOKEN");
    if (!path && !(variable && variable[0]))
        return 0;
    char *token = path ? gw_http_load_token(path, err) : gw_strndup(variable, strcspn(variable, " \t\r\n"));
    if (!token)
        return -1;
    use_token(client, token);
    free(token);
    return 0;
}

static size_t on_bytes(const char *bytes, size_t size, size_t count, void *ctx)
{
    struct gw_text *answer = ctx;
    if (answer->len + size * count > ANSWER_BYTES_MAX)
        return 0;
    gw_text_add(answer, bytes, size * count);
    return size * count;
}

struct gw_client *gw_client_new(const char *address, const char *token_path, struct gw_error *err)
{
    struct gw_client *client = GW_NEW(struct gw_client);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        *client = (struct gw_client){ curl_multi_init(), curl_easy_init(), curl_url() };
    if (!client->multi || !client->request || !client->url)
        gw_error_add(err, "cannot start libcurl");
    if (err->text[0] || parse_address(client, address, err) < 0 || set_token(client, token_path, err) < 0) {
        gw_client_free(client);
        return NULL;
    }
    curl_easy_setopt(client->request, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(client->request, CURLOPT_WRITEDATA, &client->answer);
    curl_easy_setopt(client->request, CURLOPT_TIMEOUT, ANSWER_SECONDS_MAX);
    curl_easy_setopt(client->request, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->request, CURLOPT_USERAGENT, "gapwatch/" GW_VERSION);
    /* A proxy from the environment has another loopback, and should not see the token. */
    char *host = part_of(client->url, CURLUPART_HOST);
    if (strncmp(host, "127.", 4) == 0 || strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0)
        curl_easy_setopt(client->request, CURLOPT_PROXY, "");
    free(host);
    return client;
}

void gw_client_free(struct gw_client *client)
{
    if (!client)
        return;
    curl_multi_remove_handle(client->multi, client->request);
    curl_easy_cleanup(client->request);
    curl_multi_cleanup(client->multi);
    curl_url_cleanup(client->url);
    curl_global_cleanup();
    free(client->name);
    free(client->api_path);
    free(client->answer.at);
    free(client);
}

const char *gw_client_name(const struct gw_client *client)
{
    return client->name;
}

void gw_client_ask(struct gw_client *client, const char *query, const char *source)
{
    curl_multi_remove_handle(client->multi, client->request);
    curl_url_set(client->url, CURLUPART_PATH, client->api_path, 0);
    char *base = part_of(client->url, CURLUPART_URL);
    char *escaped = source ? curl_easy_escape(client->request, source, 0) : NULL;
    char *url = gw_format("%s%s%s%s", base, query, escaped ? "&source=" : "", escaped ? escaped : "");
    curl_easy_setopt(client->request, CURLOPT_URL, url);
    free(url);
    curl_free(escaped);
    free(base);
    client->answer.len = 0;
    curl_multi_add_handle(client->multi, client->request);
}

void gw_client_wait(struct gw_client *client, int fd, int timeout_ms)
{
    struct curl_waitfd extra = { fd, CURL_WAIT_POLLIN };
    curl_multi_poll(client->multi, &extra, fd >= 0, timeout_ms, NULL);
}

static int judge(struct gw_client *client, CURLcode result, const json_t *answer, struct gw_error *err)
{
    long status = 0, cause = 0;
    curl_easy_getinfo(client->request, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(client->request, CURLINFO_OS_ERRNO, &cause);
    const char *refusal = json_string_value(json_object_get(answer, "error"));
    if (result == CURLE_WRITE_ERROR)
        return GW_FAIL(err, "its answer is over %zu MiB", ANSWER_BYTES_MAX >> 20);
    if (result != CURLE_OK)
        return GW_FAIL(err, "%s",
                       result == CURLE_COULDNT_CONNECT && cause ? strerror((int)cause) : curl_easy_strerror(result));
    if (status == 401)
        return GW_FAIL(err, "the token is missing or wrong; give the whole link that gapwatch printed, or --token-file "
                            "FILE, or set GAPWATCH_TOKEN");
    if (refusal)
        return GW_FAIL(err, "%s", refusal);
    if (status != 200 || !json_is_object(answer))
        return GW_FAIL(err, "its answer, with HTTP status %ld, is not one of gapwatch", status);
    return 0;
}

int gw_client_take(struct gw_client *client, json_t **answer, struct gw_error *err)
{
    int count;
    curl_multi_perform(client->multi, &count);
    const CURLMsg *message = curl_multi_info_read(client->multi, &count);
    if (!message || message->msg != CURLMSG_DONE)
        return 0;
    /* A count from a damaged trace may not fit a signed integer. */
    *answer = json_loads(gw_text_string(&client->answer), JSON_DECODE_INT_AS_REAL, NULL);
    if (judge(client, message->data.result, *answer, err) == 0)
        return 1;
    json_decref(*answer);
    return -1;
}
