#include "transport/live/link.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define READ_BYTES (128u << 10)
#define RETRY_MS_MIN 16
#define GRACE_MS 250

struct gw_link {
    struct gw_link_opts opts;
    unsigned refs; /* The owner's, and one for each handle or request that libuv holds. */
    bool is_closed, is_connected, has_socket, is_writing, is_awaiting, is_overdue;
    uv_getaddrinfo_t lookup;
    struct addrinfo *addresses, *next_address;
    int last_status;
    uv_tcp_t socket;
    uv_connect_t connect;
    uv_write_t write;
    uv_timer_t timer;
    uint8_t *writing;
    uint64_t awaited_ms; /* Since when a reply has been awaited, with no byte of it. */
};

static void try_next_address(struct gw_link *link);

static void release(struct gw_link *link)
{
    if (--link->refs)
        return;
    uv_freeaddrinfo(link->addresses);
    free(link);
}

static void on_timer_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void on_socket_closed(uv_handle_t *handle)
{
    struct gw_link *link = handle->data;
    if (!link->is_closed)
        try_next_address(link);
    release(link);
}

static void close_socket(struct gw_link *link)
{
    if (link->has_socket)
        uv_close((uv_handle_t *)&link->socket, on_socket_closed);
    link->has_socket = false;
}

void gw_link_close(struct gw_link *link)
{
    if (!link || link->is_closed)
        return;
    link->is_closed = true;
    if (link->lookup.data)
        uv_cancel((uv_req_t *)&link->lookup);
    close_socket(link);
    uv_close((uv_handle_t *)&link->timer, on_timer_closed);
}

static void fail(struct gw_link *link, enum gw_link_fault fault, const char *cause)
{
    if (link->is_closed)
        return;
    struct gw_error err = { 0 };
    gw_error_add(&err, "%s", cause);
    gw_link_close(link);
    link->opts.on_fault(link->opts.ctx, fault, &err);
}

/* A reset leaves at once, while an orderly close would wait behind requests that are still being retransmitted. Until
 * the relay hears of it, it keeps the session for this connection. */
static void abandon(struct gw_link *link, const char *cause)
{
    link->has_socket = uv_tcp_close_reset(&link->socket, on_socket_closed) < 0;
    fail(link, GW_LINK_BROKEN, cause);
}

static void on_timeout(uv_timer_t *timer)
{
    static const struct gw_error silence = { "it does not answer" };
    struct gw_link *link = timer->data;
    /* The timer is left running from one request to the next, since to move it is a good part of an idle poll's cost.
     */
    const uint64_t waited_ms = uv_now(timer->loop) - link->awaited_ms;
    if (link->is_connected && !link->is_awaiting)
        return;
    if (link->is_connected && waited_ms < link->opts.timeout_ms) {
        uv_timer_start(timer, on_timeout, link->opts.timeout_ms - waited_ms, 0);
        return;
    }
    /* The answer may be waiting, if it was this process that stood still. */
    link->is_overdue = !link->is_overdue;
    if (link->is_overdue)
        uv_timer_start(timer, on_timeout, GRACE_MS, 0);
    else if (!link->is_connected)
        fail(link, GW_LINK_UNREACHABLE, uv_strerror(link->last_status));
    else if (link->opts.on_silence && link->opts.on_silence(link->opts.ctx, &silence))
        uv_timer_start(timer, on_timeout, link->opts.timeout_ms, 0);
    else
        abandon(link, silence.text);
}

static void on_written(uv_write_t *write, int status)
{
    struct gw_link *link = write->data;
    free(link->writing);
    link->is_writing = false;
    if (status < 0)
        fail(link, GW_LINK_BROKEN, uv_strerror(status));
    gw_link_flush(link);
}

void gw_link_flush(struct gw_link *link)
{
    struct gw_wire *wire = link->opts.wire;
    if (link->is_closed || !link->is_connected || link->is_writing || !wire->out.len)
        return;
    link->awaited_ms = link->is_awaiting ? link->awaited_ms : uv_now(link->opts.loop);
    link->is_awaiting = true;
    if (!uv_is_active((uv_handle_t *)&link->timer))
        uv_timer_start(&link->timer, on_timeout, link->opts.timeout_ms, 0);
    uv_buf_t buffer = uv_buf_init((char *)wire->out.at, (unsigned)wire->out.len);
    const int sent = uv_try_write((uv_stream_t *)&link->socket, &buffer, 1);
    wire->out.len = 0;
    if (sent == (int)buffer.len)
        return;
    /* The rest waits in a buffer that the request owns. A lasting error comes back through its callback. */
    link->writing = wire->out.at;
    wire->out.at = NULL;
    wire->out.cap = 0;
    buffer.base += GW_MAX(sent, 0);
    buffer.len -= (size_t)GW_MAX(sent, 0);
    link->is_writing = uv_write(&link->write, (uv_stream_t *)&link->socket, &buffer, 1, on_written) == 0;
    if (!link->is_writing)
        free(link->writing);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    /* Each read is used up before the next, so all links share one buffer, which stays in the cache. */
    static char bytes[READ_BYTES];
    (void)handle, (void)suggested;
    *buffer = uv_buf_init(bytes, READ_BYTES);
}

/* The relay leaves Nagle's algorithm on, so each reply of a batch waits for the acknowledgement of the last. Linux
 * sends it when this option is set. With an even value it then delays them again, so that the next request
 * carries that of the batch's last reply. */
static void acknowledge_at_once(struct gw_link *link)
{
    uv_os_fd_t fd;
    const int once = 2;
    if (uv_fileno((uv_handle_t *)&link->socket, &fd) == 0)
        setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &once, sizeof once);
}

static void on_read(uv_stream_t *socket, ssize_t len, const uv_buf_t *buffer)
{
    struct gw_link *link = socket->data;
    struct gw_wire *wire = link->opts.wire;
    if (len < 0)
        fail(link, GW_LINK_BROKEN, len == UV_EOF ? "it closed the connection" : uv_strerror((int)len));
    else if (gw_wire_receive(wire, (const uint8_t *)buffer->base, (size_t)len) < 0)
        fail(link, GW_LINK_BROKEN, wire->err.text);
    if (link->is_closed || !len)
        return;
    link->is_overdue = false;
    link->awaited_ms = uv_now(socket->loop);
    link->is_awaiting &= !gw_wire_is_idle(wire);
    if (link->is_awaiting)
        acknowledge_at_once(link);
    gw_link_flush(link);
    if (link->opts.on_received)
        link->opts.on_received(link->opts.ctx);
}

static void on_connect(uv_connect_t *connect, int status)
{
    struct gw_link *link = connect->data;
    if (link->is_closed)
        return;
    if (status == 0)
        status = uv_read_start((uv_stream_t *)&link->socket, on_allocate, on_read);
    if (status < 0) {
        link->last_status = status;
        close_socket(link);
        return;
    }
    link->is_connected = true;
    uv_tcp_nodelay(&link->socket, 1);
    gw_link_flush(link);
}

static void try_next_address(struct gw_link *link)
{
    const struct addrinfo *address = link->next_address;
    if (!address) {
        fail(link, link->last_status == UV_ECONNREFUSED ? GW_LINK_REFUSED : GW_LINK_UNREACHABLE,
             uv_strerror(link->last_status));
        return;
    }
    link->next_address = address->ai_next;
    uv_tcp_init(link->opts.loop, &link->socket);
    link->socket.data = link;
    link->has_socket = true;
    link->refs++;
    const int status = uv_tcp_connect(&link->connect, &link->socket, address->ai_addr, on_connect);
    if (status < 0)
        on_connect(&link->connect, status);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses)
{
    struct gw_link *link = lookup->data;
    lookup->data = NULL;
    link->addresses = link->next_address = addresses;
    if (status < 0)
        fail(link, GW_LINK_NO_SUCH_HOST, uv_strerror(status));
    else if (!link->is_closed)
        try_next_address(link);
    release(link);
}

uint64_t gw_link_back_off(uint64_t last_ms, uint64_t max_ms)
{
    const uint64_t doubled_ms = GW_CLAMP(2 * last_ms, RETRY_MS_MIN, max_ms);
    return doubled_ms - uv_hrtime() / 1000 % (doubled_ms / 4);
}

struct gw_link *gw_link_open(const struct gw_link_opts *opts)
{
    struct gw_link *link = GW_NEW(struct gw_link);
    link->opts = *opts;
    link->refs = 2;
    link->is_awaiting = true;
    link->awaited_ms = uv_now(opts->loop);
    link->last_status = UV_ETIMEDOUT;
    link->lookup.data = link->connect.data = link->write.data = link->timer.data = link;
    uv_timer_init(opts->loop, &link->timer);
    uv_timer_start(&link->timer, on_timeout, opts->timeout_ms, 0);

    char port[8];
    snprintf(port, sizeof port, "%u", opts->url->port);
    const struct addrinfo hints = { .ai_family = opts->url->family, .ai_socktype = SOCK_STREAM };
    const int status = uv_getaddrinfo(opts->loop, &link->lookup, on_resolved, opts->url->host, port, &hints);
    if (status < 0) {
        link->lookup.data = NULL;
        link->refs--;
        link->last_status = status;
        uv_timer_start(&link->timer, on_timeout, 0, 0);
    }
    return link;
}
