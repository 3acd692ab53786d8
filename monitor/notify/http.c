/* Posts notices to a webhook, Alertmanager, or a chat or paging service, with libcurl driven by the loop. */
#include "core/clock.h"
#include "core/file.h"
#include "monitor/notify/destination.h"
#include "monitor/notify/paging.h"

#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#define TOKEN_BYTES_MAX 16384
#define REPLY_BYTES_SHOWN 200
#define ALERTS_PATH "/api/v2/alerts"
#define RESENDS_BEFORE_LAPSE 4

struct client {
    struct gw_destination *destination;
    CURLM *multi;
    CURL *request; /* NULL between two. */
    struct curl_slist *headers;
    struct gw_text body, reply;
    char cause[CURL_ERROR_SIZE];
    uv_timer_t timer;
    GW_VECTOR(uv_poll_t *) polls;
};

int gw_http_check_url(const char *url, struct gw_error *err)
{
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return GW_FAIL(err, "the URL must start with http:// or https://");
    CURLU *parsed = curl_url();
    const bool is_valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return is_valid ? 0 : GW_FAIL(err, "the URL is malformed");
}

char *gw_http_load_token(const char *path, struct gw_error *err)
{
    size_t len = 0;
    char *token = gw_file_load(path, TOKEN_BYTES_MAX, &len, err);
    while (token && len && isspace((unsigned char)token[len - 1]))
        token[--len] = 0;
    size_t valid = 0;
    while (token && valid < len && isgraph((unsigned char)token[valid]))
        valid++;
    if (token && len && valid == len)
        return token;
    if (token)
        gw_error_add(err, "it must hold one word, on one line");
    gw_error_add(err, "cannot read the token in \"%s\"", path);
    free(token);
    return NULL;
}

static void end_request(struct client *client)
{
    if (client->request)
        curl_multi_remove_handle(client->multi, client->request);
    curl_easy_cleanup(client->request);
    curl_slist_free_all(client->headers);
    client->request = NULL;
    client->headers = NULL;
}

static enum gw_outcome judge(struct client *client, CURLcode result, struct gw_error *err)
{
    long status = 0;
    curl_easy_getinfo(client->request, CURLINFO_RESPONSE_CODE, &status);
    /* Once it has said yes, trying again would tell it twice, however the rest of its reply went. */
    if (result != CURLE_OK && status / 100 != 2) {
        gw_error_add(err, "%s", client->cause[0] ? client->cause : curl_easy_strerror(result));
        return GW_TRY_AGAIN;
    }
    const char *reply = gw_text_string(&client->reply);
    gw_error_add(err, "HTTP status %ld%s%.*s", status, reply[0] ? ", " : "", (int)strcspn(reply, "\r\n"), reply);
    if (status / 100 == 2)
        return GW_DELIVERED;
    /* These blame the notice itself, which would hold up the others for ever. */
    return status == 400 || status == 413 || status == 422 ? GW_REFUSED : GW_TRY_AGAIN;
}

static void act(struct client *client, curl_socket_t socket, int events)
{
    int count;
    curl_multi_socket_action(client->multi, socket, events, &count);
    const CURLMsg *message = curl_multi_info_read(client->multi, &count);
    if (!message || message->msg != CURLMSG_DONE)
        return;
    struct gw_error err = { 0 };
    const enum gw_outcome outcome = judge(client, message->data.result, &err);
    end_request(client);
    gw_destination_done(client->destination, outcome, err.text);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    uv_os_fd_t fd = -1;
    uv_fileno((uv_handle_t *)poll, &fd);
    act(poll->data, fd,
        status < 0 ? CURL_CSELECT_ERR | CURL_CSELECT_IN | CURL_CSELECT_OUT
                   : (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_poll_closed(uv_handle_t *poll)
{
    free(poll);
}

static void close_poll(struct client *client, const uv_poll_t *poll)
{
    for (size_t i = client->polls.len; i--;) {
        if (client->polls.at[i] == poll) {
            uv_close((uv_handle_t *)client->polls.at[i], on_poll_closed);
            client->polls.at[i] = client->polls.at[--client->polls.len];
        }
    }
}

static int on_socket(CURL *request, curl_socket_t socket, int what, void *ctx, void *assigned)
{
    (void)request;
    struct client *client = ctx;
    uv_poll_t *poll = assigned;
    if (what == CURL_POLL_REMOVE) {
        close_poll(client, poll);
        return 0;
    }
    if (!poll) {
        poll = GW_NEW(uv_poll_t);
        if (uv_poll_init_socket(client->destination->loop, poll, socket) < 0) {
            free(poll);
            return 0; /* The request times out. */
        }
        fcntl(socket, F_SETFD, FD_CLOEXEC); /* libcurl leaves it open to the commands that are run. */
        poll->data = client;
        *GW_PUSH(client->polls) = poll;
        curl_multi_assign(client->multi, socket, poll);
    }
    uv_poll_start(poll, (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0), on_ready);
    return 0;
}

static void on_timer(uv_timer_t *timer)
{
    act(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timeout_changed(CURLM *multi, long timeout_ms, void *ctx)
{
    (void)multi;
    struct client *client = ctx;
    if (timeout_ms < 0)
        uv_timer_stop(&client->timer);
    else /* Not 0, which libuv would run again and again without polling. */
        uv_timer_start(&client->timer, on_timer, (uint64_t)GW_MAX(timeout_ms, 1), 0);
    return 0;
}

static size_t on_reply(const char *bytes, size_t size, size_t count, void *ctx)
{
    struct client *client = ctx;
    gw_text_add(&client->reply, bytes, GW_MIN(size * count, REPLY_BYTES_SHOWN - client->reply.len));
    return size * count;
}

static struct client *client_of(struct gw_destination *destination)
{
    if (destination->line)
        return destination->line;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return NULL;
    CURLM *multi = curl_multi_init();
    if (!multi)
        return NULL;
    struct client *client = destination->line = GW_NEW(struct client);
    client->destination = destination;
    client->multi = multi;
    uv_timer_init(destination->loop, &client->timer);
    client->timer.data = client;
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timeout_changed);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    return client;
}

/* The token is read each time, so that it can be replaced while gapwatch runs. */
static int make_headers(struct client *client, struct gw_error *err)
{
    const char *path = client->destination->settings.token_file;
    client->headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    const struct gw_notice *notice = client->destination->batch[0];
    char key[64];
    snprintf(key, sizeof key, "Idempotency-Key: \"%016" PRIx64 "-%u\"", notice->id, notice->update);
    if (client->destination->settings.type == GW_TO_WEBHOOK)
        client->headers = curl_slist_append(client->headers, key);
    if (!path || client->destination->settings.type == GW_TO_PAGERDUTY)
        return 0;
    char *token = gw_http_load_token(path, err);
    if (!token)
        return -1;
    char *header = gw_format("Authorization: Bearer %s", token);
    client->headers = curl_slist_append(client->headers, header);
    free(header);
    free(token);
    return 0;
}

static void set_options(struct client *client, const char *url)
{
    const struct gw_destination_settings *settings = &client->destination->settings;
    CURL *request = client->request;
    curl_easy_setopt(request, CURLOPT_URL, url);
    curl_easy_setopt(request, CURLOPT_POSTFIELDS, gw_text_string(&client->body));
    curl_easy_setopt(request, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(request, CURLOPT_USERAGENT, "gapwatch/" GW_VERSION);
    curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, (long)settings->timeout_ms);
    curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L); /* Or a timeout would wait for the name look-up's thread. */
#endif
    curl_easy_setopt(request, CURLOPT_ERRORBUFFER, client->cause);
    curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(request, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(request, CURLOPT_SSLCERT, settings->cert_file);
    curl_easy_setopt(request, CURLOPT_SSLKEY, settings->key_file);
    if (settings->ca_file) {
        curl_easy_setopt(request, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(request, CURLOPT_CAPATH, NULL);
    }
}

/* Takes the body. */
static void post(struct gw_destination *destination, const char *url, struct gw_text body)
{
    struct gw_error err = { 0 };
    struct client *client = client_of(destination);
    if (!client) {
        free(body.at);
        gw_destination_done(destination, GW_TRY_AGAIN, "libcurl cannot start");
        return;
    }
    free(client->body.at);
    client->body = body;
    client->reply.len = 0;
    client->cause[0] = 0;
    if (make_headers(client, &err) == 0 && (client->request = curl_easy_init())) {
        set_options(client, url);
        if (curl_multi_add_handle(client->multi, client->request) == CURLM_OK)
            return;
    }
    end_request(client);
    gw_destination_done(destination, GW_TRY_AGAIN, err.text[0] ? err.text : "libcurl cannot make a request");
}

static void send_to_webhook(struct gw_destination *destination)
{
    struct gw_text body = { 0 };
    gw_text_put(&body, destination->batch[0]->json);
    post(destination, destination->settings.target, body);
}

/* PagerDuty takes its key in the body. */
static void send_to_pager(struct gw_destination *destination)
{
    const struct gw_destination_settings *settings = &destination->settings;
    struct gw_error err = { 0 };
    struct gw_text body = { 0 };
    char *key = settings->type == GW_TO_PAGERDUTY ? gw_http_load_token(settings->token_file, &err) : NULL;
    if (err.text[0]) {
        gw_destination_done(destination, GW_TRY_AGAIN, err.text);
        return;
    }
    gw_paging_body(&body, settings->type, destination->batch[0], key);
    free(key);
    post(destination, settings->target, body);
}

static void send_to_alertmanager(struct gw_destination *destination)
{
    const struct gw_destination_settings *settings = &destination->settings;
    const int64_t lapses_ns = gw_wall_clock_ns() + RESENDS_BEFORE_LAPSE * (int64_t)settings->resend_ms * GW_NS_PER_MS;
    struct gw_text body = { 0 };
    for (size_t i = 0; i < destination->batch_len; i++) {
        gw_text_put(&body, i ? "," : "[");
        gw_notice_alertmanager(&body, destination->batch[i], lapses_ns);
    }
    gw_text_put(&body, "]");
    size_t len = strlen(settings->target);
    while (settings->target[len - 1] == '/')
        len--;
    char *url =
        gw_format("%.*s%s", (int)len, settings->target, strstr(settings->target, ALERTS_PATH) ? "" : ALERTS_PATH);
    post(destination, url, body);
    free(url);
}

static void on_client_closed(uv_handle_t *timer)
{
    struct client *client = timer->data;
    free(client->polls.at);
    free(client->body.at);
    free(client->reply.at);
    free(client);
}

static void close_client(struct gw_destination *destination)
{
    struct client *client = destination->line;
    if (!client)
        return;
    end_request(client);
    curl_multi_cleanup(client->multi);
    while (client->polls.len)
        close_poll(client, client->polls.at[0]);
    uv_close((uv_handle_t *)&client->timer, on_client_closed);
}

const struct gw_carrier gw_webhook_carrier = { 1, 0, send_to_webhook, close_client };
const struct gw_carrier gw_paging_carrier = { 1, 0, send_to_pager, close_client };
const struct gw_carrier gw_alertmanager_carrier = { GW_BATCH_MAX, 0, send_to_alertmanager, close_client };
