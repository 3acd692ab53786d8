#include "monitor/fleet/bus.h"

#include "core/clock.h"
#include "core/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SERVERS_MAX 32
#define SECRET_BYTES_MAX 65536
#define TIMEOUT_MS 3000
#define PAYLOAD_BYTES_MAX (1 << 20)
#define OVERHEAD_BYTES 256 /* The head, and the header with the message's id. */
#define PING_MS 10000
#define STREAM_AGE_NS (86400 * GW_NS_PER_S)
#define STREAM_REPLICAS 3
#define THIRD_SERVER_MS 3000 /* How long a cluster of two gets to turn out to be one of three that is starting. */
#define THIRD_SERVER_STEP_MS 250

struct servers {
    char *text;
    const char *at[SERVERS_MAX];
    int count;
    bool has_tls;
};

/* What follows the scheme and the password. */
static const char *address_of(const char *url)
{
    const char *at = strrchr(url, '@');
    return at ? at + 1 : strstr(url, "://") + 3;
}

static bool is_address(const char *address)
{
    const size_t len = address[0] == '[' ? strspn(address, "[0123456789abcdefABCDEF:.") : strcspn(address, ":/ ");
    if (!len || (address[0] == '[' && address[len] != ']'))
        return false;
    const char *rest = address + len + (address[0] == '[');
    if (*rest != ':')
        return !*rest;
    char *end;
    const long port = strtol(rest + 1, &end, 10);
    return !*end && port > 0 && port <= UINT16_MAX;
}

/* Errors do not quote a URL, which may hold a password. The caller frees servers->text. */
static int split_urls(const char *urls, struct servers *servers, struct gw_error *err)
{
    *servers = (struct servers){ .text = gw_strdup(urls) };
    for (char *left = servers->text, *url; (url = strsep(&left, ","));) {
        url += strspn(url, " ");
        const bool is_tls = strncmp(url, "tls://", 6) == 0;
        if ((!is_tls && strncmp(url, "nats://", 7) != 0) || !is_address(address_of(url)))
            return GW_FAIL(err, "a bus is nats://HOST[:PORT] or tls://HOST[:PORT], or several with commas between");
        if (servers->count == SERVERS_MAX)
            return GW_FAIL(err, "a bus can have at most %d URLs", SERVERS_MAX);
        servers->at[servers->count++] = url;
        servers->has_tls |= is_tls;
    }
    return 0;
}

int gw_bus_check_urls(const char *urls, struct gw_error *err)
{
    struct servers servers;
    const int rc = split_urls(urls, &servers, err);
    free(servers.text);
    return rc;
}

static char *name_servers(const struct servers *servers)
{
    struct gw_text name = { 0 };
    for (int i = 0; i < servers->count; i++)
        gw_text_printf(&name, "%s%.*s://%s", i ? "," : "", (int)strcspn(servers->at[i], ":"), servers->at[i],
                       address_of(servers->at[i]));
    gw_text_string(&name);
    return name.at;
}

/* The library's own account starts with a place in its source: "(conn.c:712): SSL handshake error". */
static int explain(natsStatus status, struct gw_error *err)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);
    const char *detail = text && last == status ? strstr(text, "): ") : NULL;
    if (status == NATS_NO_RESPONDERS)
        return GW_FAIL(err, "JetStream does not answer: it is not enabled, or it has no leader");
    if (status == NATS_TIMEOUT)
        return GW_FAIL(err, "no answer within %d s", TIMEOUT_MS / 1000);
    return GW_FAIL(err, "%s", detail && detail[3] ? detail + 3 : natsStatus_GetText(status));
}

int gw_bus_fail(struct gw_bus *bus, natsStatus status, const char *what, struct gw_error *err)
{
    bus->has_stream = false;
    explain(status, err);
    return GW_FAIL(err, "cannot %s", what);
}

/* Without the line's end. */
static char *load_secret(const char *path, struct gw_error *err)
{
    size_t len;
    char *text = gw_file_load(path, SECRET_BYTES_MAX, &len, err);
    if (text)
        text[strcspn(text, "\r\n")] = 0;
    if (text && *text)
        return text;
    if (text)
        gw_error_add(err, "its first line is empty");
    gw_error_add(err, "cannot use \"%s\"", path);
    free(text);
    return NULL;
}

static int set_identity(natsOptions *options, const struct gw_fleet_settings *settings, struct gw_error *err)
{
    const char *path = settings->credentials_path ? settings->credentials_path
                       : settings->token_path     ? settings->token_path
                                                  : settings->password_path;
    if (!path)
        return 0;
    char *secret = load_secret(path, err);
    if (!secret)
        return -1;
    char *password = secret;
    const char *user = settings->password_path ? strsep(&password, ":") : NULL;
    natsStatus status = NATS_OK;
    if (settings->credentials_path)
        status = natsOptions_SetUserCredentialsFromFiles(options, path, NULL);
    else if (settings->token_path)
        status = natsOptions_SetToken(options, secret);
    else if (password)
        status = natsOptions_SetUserInfo(options, user, password);
    const int rc = !password           ? GW_FAIL(err, "\"%s\" must hold USER:PASSWORD", path)
                   : status != NATS_OK ? explain(status, err)
                                       : 0;
    free(secret);
    return rc;
}

static int set_tls(natsOptions *options, const struct gw_fleet_settings *settings, struct gw_error *err)
{
    natsStatus status = natsOptions_SetSecure(options, true);
    if (status == NATS_OK && settings->ca_path)
        status = natsOptions_LoadCATrustedCertificates(options, settings->ca_path);
    if (status == NATS_OK && settings->cert_path)
        status = natsOptions_LoadCertificatesChain(options, settings->cert_path,
                                                   settings->key_path ? settings->key_path : settings->cert_path);
    return status == NATS_OK ? 0 : explain(status, err);
}

/* The library would print these. Each also makes a call fail, which is where it is reported. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *ctx)
{
    (void)connection, (void)subscription, (void)status, (void)ctx;
}

static int set_servers(struct gw_bus *bus, struct servers *servers, const char *client, struct gw_error *err)
{
    natsStatus status = natsOptions_Create(&bus->options);
    if (status == NATS_OK)
        status = natsOptions_SetServers(bus->options, servers->at, servers->count);
    if (status == NATS_OK)
        status = natsOptions_SetName(bus->options, client);
    if (status != NATS_OK)
        return explain(status, err);
    natsOptions_SetTimeout(bus->options, TIMEOUT_MS);
    natsOptions_SetWriteDeadline(bus->options, TIMEOUT_MS);
    natsOptions_SetPingInterval(bus->options, PING_MS);
    natsOptions_SetMaxReconnect(bus->options, -1);
    natsOptions_SetReconnectWait(bus->options, 500);
    natsOptions_SetReconnectJitter(bus->options, 500, 1500);
    natsOptions_SetFailRequestsOnDisconnect(bus->options, true);
    natsOptions_SetSendAsap(bus->options, true);
    natsOptions_SetErrorHandler(bus->options, ignore_error, NULL);
    return 0;
}

int gw_bus_init(struct gw_bus *bus, const char *urls, const struct gw_fleet_settings *settings, const char *client,
                struct gw_error *err)
{
    *bus = (struct gw_bus){ 0 };
    struct servers servers;
    int rc = split_urls(urls, &servers, err);
    if (rc == 0) {
        bus->name = name_servers(&servers);
        bus->url_count = servers.count;
        rc = set_servers(bus, &servers, client, err);
    }
    if (rc == 0 && (servers.has_tls || settings->ca_path || settings->cert_path))
        rc = set_tls(bus->options, settings, err);
    free(servers.text);
    return rc < 0 ? rc : set_identity(bus->options, settings, err);
}

static void disconnect(struct gw_bus *bus)
{
    jsCtx_Destroy(bus->js);
    natsConnection_Destroy(bus->connection);
    bus->js = NULL;
    bus->connection = NULL;
    bus->has_stream = false;
}

void gw_bus_fini(struct gw_bus *bus)
{
    disconnect(bus);
    if (bus->options) {
        natsOptions_Destroy(bus->options);
        nats_CloseAndWait(TIMEOUT_MS);
    }
    free(bus->name);
    free(bus->body.at);
}

static natsStatus add_stream(struct gw_bus *bus, int replicas, jsStreamInfo **info, jsErrCode *code)
{
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = GW_STREAM_NAME;
    config.Subjects = (const char *[]){ GW_SUBJECT_ROOT ".>" };
    config.SubjectsLen = 1;
    config.MaxAge = STREAM_AGE_NS;
    config.Replicas = replicas;
    *code = 0;
    return js_AddStream(info, bus->js, &config, NULL, code);
}

/* With as many replicas as the bus has servers, up to three. A stream that exists is never changed: its limits are the
 * operator's. */
static natsStatus make_stream(struct gw_bus *bus, jsStreamInfo **info, jsErrCode *code)
{
    natsStatus status = add_stream(bus, STREAM_REPLICAS, info, code);
    if (*code == JSStreamReplicasNotSupportedErr)
        return add_stream(bus, 1, info, code);
    if (bus->url_count >= STREAM_REPLICAS)
        return status;
    for (const uint64_t until_ms = gw_monotonic_ms() + THIRD_SERVER_MS;
         *code == JSClusterNoPeersErr && gw_monotonic_ms() < until_ms;) {
        nats_Sleep(THIRD_SERVER_STEP_MS);
        status = add_stream(bus, STREAM_REPLICAS, info, code);
    }
    if (*code == JSClusterNoPeersErr && (status = add_stream(bus, 2, info, code)) == NATS_OK)
        gw_say("the cluster has two servers, so the stream " GW_STREAM_NAME " has two replicas, and needs both");
    return status;
}

static int find_stream(struct gw_bus *bus, struct gw_error *err)
{
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetStreamInfo(&info, bus->js, GW_STREAM_NAME, NULL, &code);
    const bool is_missing = code == JSStreamNotFoundErr;
    if (is_missing)
        status = make_stream(bus, &info, &code);
    bus->has_stream = false;
    if (code == JSClusterNoPeersErr)
        return GW_FAIL(err, "cannot make the stream " GW_STREAM_NAME
                            ": too few servers have JetStream running; start the others, or make the stream yourself "
                            "with fewer replicas");
    if (status != NATS_OK)
        return gw_bus_fail(bus, status,
                           is_missing ? "make the stream " GW_STREAM_NAME : "find the stream " GW_STREAM_NAME, err);
    bus->has_stream = true;
    bus->stream_created_ns = info->Created;
    jsStreamInfo_Destroy(info);
    return 0;
}

/* Once connected, the library reconnects by itself, also to servers that the cluster has told it of. It gives up only
 * on one that refuses it. */
static int join(struct gw_bus *bus, struct gw_error *err)
{
    if (bus->connection && natsConnection_IsClosed(bus->connection))
        disconnect(bus);
    if (bus->connection)
        return natsConnection_Status(bus->connection) == NATS_CONN_STATUS_CONNECTED
                   ? 0
                   : GW_FAIL(err, "the connection broke, and no server has taken a new one");
    natsStatus status = natsConnection_Connect(&bus->connection, bus->options);
    if (status == NATS_OK)
        status = natsConnection_JetStream(&bus->js, bus->connection, &(jsOptions){ .Wait = TIMEOUT_MS });
    if (status == NATS_OK)
        return 0;
    gw_bus_fail(bus, status, "connect", err);
    disconnect(bus);
    return -1;
}

int gw_bus_reach(struct gw_bus *bus, struct gw_error *err)
{
    return join(bus, err) < 0 ? -1 : bus->has_stream ? 0 : find_stream(bus, err);
}

size_t gw_bus_room(struct gw_bus *bus, struct gw_error *err)
{
    if (join(bus, err) < 0)
        return 0;
    const int64_t payload_max = natsConnection_GetMaxPayload(bus->connection);
    if (payload_max > (int64_t)2 * OVERHEAD_BYTES)
        return (size_t)GW_MIN(payload_max, PAYLOAD_BYTES_MAX) - OVERHEAD_BYTES;
    gw_error_add(err, "the server's max_payload is only %" PRId64 " bytes", payload_max);
    return 0;
}

int gw_bus_publish(struct gw_bus *bus, const struct gw_message *message, uint64_t *place, struct gw_error *err)
{
    if (join(bus, err) < 0)
        return -1;
    char id[96];
    snprintf(id, sizeof id, "%016" PRIx64 "-%" PRIu64 "-%" PRIu64 "-%zu", message->origin, message->number,
             message->offset, message->len);
    jsPubOptions options = { .MsgId = message->number ? id : NULL };
    const struct gw_subject_text subject = gw_subject_of_host(message->host);
    gw_message_encode(message, &bus->body);
    jsPubAck *ack = NULL;
    natsStatus status = js_Publish(&ack, bus->js, subject.text, bus->body.at, (int)bus->body.len, &options, NULL);
    /* A host only asks about the stream when nothing takes its subject, so it needs no right but to publish. */
    if (status == NATS_NO_RESPONDERS) {
        if (find_stream(bus, err) < 0)
            return -1;
        status = js_Publish(&ack, bus->js, subject.text, bus->body.at, (int)bus->body.len, &options, NULL);
    }
    if (status != NATS_OK)
        return gw_bus_fail(bus, status, "publish", err);
    *place = ack->Sequence;
    jsPubAck_Destroy(ack);
    return 0;
}

int gw_bus_decode(const natsMsg *received, struct gw_message *message, struct gw_error *err)
{
    return gw_message_decode(natsMsg_GetSubject(received), natsMsg_GetData(received),
                             (size_t)natsMsg_GetDataLength(received), message, err);
}
