#include "monitor/web/server.h"

#include "monitor/alert/service.h"
#include "monitor/store/db/file.h"
#include "monitor/web/access.h"
#include "monitor/web/api/api.h"
#include "monitor/web/assets.h"
#include "monitor/web/peer.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define CLIENTS_MAX 96U
#define REQUEST_BYTES_MAX ((size_t)16 * 1024)
#define IDLE_SECONDS_MAX 15U
#define CLIENT_NICENESS 10
#define STREAM_POLL_MS 250
#define STREAM_POLLS_PER_PING 20

#define STREAM_BLOCK_BYTES 4096
#define CHANGE_EVENT "event: change\ndata: {}\n\n"
#define JSON "application/json"
#define PLAIN "text/plain; charset=utf-8"

static const char *const headers[][2] = {
    { "Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                                 "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                                 "require-trusted-types-for 'script'" },
    { "X-Content-Type-Options", "nosniff" },
    { "Referrer-Policy", "no-referrer" },
    { "Cross-Origin-Resource-Policy", "same-origin" },
    { "Cache-Control", "no-store" },
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < GW_COUNT(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    /* A browser asks its user for a password. It is not to do that again and again for a page whose link has expired.
     */
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate",
                                MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token")
                                    ? "Bearer"
                                    : "Basic realm=\"gapwatch: the password is the token\"");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Takes the text. */
static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status, const char *type,
                                 struct gw_text *text)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(text->len, text->at, MHD_RESPMEM_MUST_FREE);
    if (!response)
        free(text->at);
    return respond(connection, status, type, response);
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *cause)
{
    struct gw_text text = { 0 };
    gw_text_put(&text, "{\"error\":");
    gw_text_json_string(&text, cause, SIZE_MAX);
    gw_text_put(&text, "}\n");
    return send_text(connection, status, JSON, &text);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static const char *parameter(void *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

/* The link has the token, and programs send it as a bearer's. Failing that a browser asks for it, as a password. It is
 * never a cookie, which a browser would also send to another user's port on this host. */
static bool has_token(const struct gw_web_settings *settings, struct MHD_Connection *connection)
{
    static const char bearer[] = "Bearer ";
    const char *authorization = header(connection, "Authorization"), *of_link = parameter(connection, "token");
    if (of_link && gw_access_is_token(settings, of_link))
        return true;
    if (authorization && strncasecmp(authorization, bearer, sizeof bearer - 1) == 0)
        return gw_access_is_token(settings, authorization + sizeof bearer - 1);
    char *password = NULL, *user = MHD_basic_auth_get_username_password(connection, &password);
    const bool is_right = password && gw_access_is_token(settings, password);
    MHD_free(user);
    MHD_free(password);
    return is_right;
}

/* Root can read the store anyway. A proxy speaks for someone else, whoever runs it. */
static bool is_owner(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    uid_t user;
    return !header(connection, "Forwarded") && !header(connection, "X-Forwarded-For") && info &&
           gw_peer_user(info->connect_fd, &user) && (user == geteuid() || user == 0);
}

/* The page's scripts and styles are the same everywhere, and a browser asks for them without the link's token. */
static bool is_part_of_page(const char *path)
{
    const struct gw_asset *asset = gw_assets;
    while (asset->path && strcmp(path, asset->path) != 0)
        asset++;
    return asset->path && strcmp(path, "/") != 0;
}

static bool is_admitted(const struct gw_web_settings *settings, struct MHD_Connection *connection, const char *path)
{
    if (has_token(settings, connection))
        return true;
    return !settings->is_token_given && (strcmp(path, "/metrics") == 0 || strcmp(path, "/healthz") == 0 ||
                                         is_part_of_page(path) || is_owner(connection));
}

struct stream {
    struct gw_web_service *web;
    struct gw_feed_client *client;
    uint64_t version;
    struct gw_text unsent;
    size_t sent;
};

static bool await_events(struct stream *stream)
{
    stream->unsent.len = stream->sent = 0;
    for (int polls = 1; !stream->unsent.len; polls++) {
        if (!gw_feed_read(stream->client, STREAM_POLL_MS, &stream->unsent))
            return false;
        const uint64_t version = stream->web->version;
        if (version != stream->version)
            gw_text_put(&stream->unsent, CHANGE_EVENT);
        stream->version = version;
        /* Only a write finds out that the client has gone. */
        if (polls == STREAM_POLLS_PER_PING)
            gw_text_put(&stream->unsent, "event: ping\ndata: {}\n\n");
    }
    return true;
}

static ssize_t read_stream(void *ctx, uint64_t offset, char *into, size_t room)
{
    (void)offset;
    struct stream *stream = ctx;
    if (stream->sent == stream->unsent.len && !await_events(stream))
        return MHD_CONTENT_READER_END_OF_STREAM;
    const size_t len = GW_MIN(room, stream->unsent.len - stream->sent);
    memcpy(into, stream->unsent.at + stream->sent, len);
    stream->sent += len;
    return (ssize_t)len;
}

static void free_stream(void *ctx)
{
    struct stream *stream = ctx;
    gw_feed_leave(&stream->web->feed, stream->client);
    free(stream->unsent.at);
    free(stream);
}

static enum MHD_Result send_events(struct gw_web_service *web, struct MHD_Connection *connection)
{
    struct gw_feed_client *client = gw_feed_join(&web->feed);
    if (!client)
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "too many clients are following the events");
    struct stream *stream = GW_NEW(struct stream);
    *stream = (struct stream){ .web = web, .client = client, .version = web->version };
    gw_text_put(&stream->unsent, "retry: 1000\n" CHANGE_EVENT);
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, stream, free_stream);
    if (!response)
        free_stream(stream);
    else
        MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* nginx would hold the events back. */
    return respond(connection, MHD_HTTP_OK, "text/event-stream", response);
}

static enum MHD_Result send_topic(struct gw_web_service *web, struct MHD_Connection *connection, enum gw_topic topic,
                                  const char *type)
{
    struct gw_text text = { 0 };
    const enum gw_answer answer = gw_mailbox_ask(&web->mailbox, topic, &text);
    if (answer == GW_ANSWER_NONE)
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the monitor does not answer: it is stuck or stopping");
    return send_text(connection, answer == GW_ANSWER_GOOD ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, type, &text);
}

static enum MHD_Result send_answer(struct gw_web_service *web, struct MHD_Connection *connection,
                                   gw_endpoint_fn *endpoint)
{
    struct gw_text advice = { 0 };
    if (endpoint == gw_api_advice && web->is_live)
        gw_mailbox_ask(&web->mailbox, GW_TOPIC_ADVICE, &advice);
    struct gw_call call = { connection, parameter, .is_live = web->is_live, .live_advice = gw_text_string(&advice) };
    call.presence = web->presence;
    call.has_writer = web->is_live || gw_store_file_has_writer(web->store_fd);
    call.reader = gw_readers_take(&web->readers, &call.err);
    const int rc = call.reader ? gw_api_run(endpoint, &call) : -1;
    if (call.reader)
        gw_readers_return(&web->readers, call.reader);
    free(advice.at);
    if (rc == 0)
        return send_text(connection, MHD_HTTP_OK, JSON, &call.out);
    free(call.out.at);
    return refuse(connection, call.is_bad_request ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_SERVICE_UNAVAILABLE, call.err.text);
}

static enum MHD_Result route(struct gw_web_service *web, struct MHD_Connection *connection, const char *path)
{
    for (const struct gw_asset *asset = gw_assets; asset->path; asset++)
        if (strcmp(path, asset->path) == 0)
            return respond(connection, MHD_HTTP_OK, asset->type,
                           MHD_create_response_from_buffer(asset->len, (void *)asset->bytes, MHD_RESPMEM_PERSISTENT));
    if (strcmp(path, "/metrics") == 0)
        return send_topic(web, connection, GW_TOPIC_METRICS, GW_METRICS_CONTENT_TYPE);
    if (strcmp(path, "/healthz") == 0)
        return send_topic(web, connection, GW_TOPIC_HEALTH, PLAIN);
    if (strcmp(path, "/api/events") == 0)
        return send_events(web, connection);
    gw_endpoint_fn *endpoint = gw_api_find(path);
    if (endpoint)
        return send_answer(web, connection, endpoint);
    return refuse(connection, MHD_HTTP_NOT_FOUND, "there is nothing at this path");
}

static enum MHD_Result on_request(void *ctx, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *body, size_t *body_len, void **state)
{
    (void)version, (void)body, (void)body_len;
    struct gw_web_service *web = ctx;
    const char *length = header(connection, "Content-Length");
    if (!gw_access_knows_host(web->settings, header(connection, "Host")))
        return refuse(connection, MHD_HTTP_FORBIDDEN, "the Host header is not a name of this server; see --allow-host");
    if (!is_admitted(web->settings, connection, path))
        return refuse(
            connection, MHD_HTTP_UNAUTHORIZED,
            web->settings->is_token_given
                ? "send the token as \"Authorization: Bearer TOKEN\""
                : "open the link that gapwatch printed, or send its token as \"Authorization: Bearer TOKEN\"");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "the API is read-only");
    if (header(connection, "Transfer-Encoding") || (length && strcmp(length, "0") != 0))
        return refuse(connection, MHD_HTTP_CONTENT_TOO_LARGE, "a request cannot have a body");
    /* An answer to the first call, which comes with the headers, would close the connection. */
    if (!*state) {
        *state = web;
        return MHD_YES;
    }
    /* On Linux this is the calling thread's alone. */
    setpriority(PRIO_PROCESS, 0, GW_MAX(CLIENT_NICENESS, getpriority(PRIO_PROCESS, 0)));
    return route(web, connection, path);
}

static int open_socket(union gw_address *address, struct gw_error *err)
{
    socklen_t len = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    const int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(fd, &address->any, len) == 0 && listen(fd, SOMAXCONN) == 0 && getsockname(fd, &address->any, &len) == 0)
        return fd;
    gw_error_add(err, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int gw_server_start(struct gw_web_service *web, struct gw_error *err)
{
    union gw_address address = web->settings->address;
    const int fd = open_socket(&address, err);
    if (fd >= 0)
        web->daemon = MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL, on_request, web,
            MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CLIENTS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
            REQUEST_BYTES_MAX, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS_MAX, MHD_OPTION_END);
    if (fd >= 0 && !web->daemon)
        gw_error_add(err, "the server cannot start; the limit on open files, threads or memory may be too low");
    if (!web->daemon)
        return GW_FAIL(err, "cannot listen on %s", gw_address_format(&address).text);
    if (web->settings->is_token_given)
        gw_say("serving http://%s/", gw_address_format(&address).text);
    else
        gw_say("serving http://%s/?token=%s", gw_address_format(&address).text, web->settings->token);
    return 0;
}

void gw_server_stop(struct gw_web_service *web)
{
    if (web->daemon)
        MHD_stop_daemon(web->daemon);
    web->daemon = NULL;
}
