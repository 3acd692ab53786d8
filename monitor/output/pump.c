#include "monitor/output/pump.h"

#include "core/alloc.h"
#include "core/clock.h"
#include "core/invariant.h"
#include "core/queue.h"
#include "core/thread.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_MS 500
#define RETRY_STEP_MS 100 /* How soon a thread that waits to retry sees that it is to end. */
#define CHUNK_OVERHEAD_BYTES 64

struct chunk {
    size_t len;
    char lines[];
};

struct gw_pump {
    struct gw_queue queue;    /* The chunk that is being written stays at its front. */
    struct gw_line_file file; /* The thread's. */
    pthread_t thread;
    _Atomic uint64_t given, written, dropped, moved_ms;
    _Atomic int fault;
    _Atomic bool wants_reopening;
};

/* Of those that begin a line within the bytes from `at` to `end`. */
static uint64_t count_records(const char *lines, size_t at, size_t end)
{
    uint64_t count = 0;
    while (at < end) {
        count += (!at || lines[at - 1] == '\n') && lines[at] != ' ' && lines[at] != '\n';
        const char *last = memchr(lines + at, '\n', end - at);
        at = last ? (size_t)(last + 1 - lines) : end;
    }
    return count;
}

static void pause_after_failure(struct gw_pump *pump)
{
    for (int ms = 0; ms < RETRY_MS && !gw_queue_status(&pump->queue).is_closed; ms += RETRY_STEP_MS)
        poll(NULL, 0, RETRY_STEP_MS);
}

static void *run(void *arg)
{
    struct gw_pump *pump = arg;
    for (size_t at = 0;;) {
        gw_queue_await_item(&pump->queue, GW_NEVER);
        const bool is_closed = gw_queue_status(&pump->queue).is_closed;
        const struct chunk *chunk = gw_queue_peek(&pump->queue, 0);
        if (atomic_exchange(&pump->wants_reopening, false))
            gw_line_file_reopen(&pump->file);
        if (!chunk && is_closed)
            break;
        if (!chunk)
            continue;
        const size_t before = at;
        pump->fault = gw_line_file_write(&pump->file, chunk->lines, chunk->len, &at);
        pump->written += count_records(chunk->lines, before, at);
        if (at > before)
            pump->moved_ms = gw_monotonic_ms();
        if (at == chunk->len) {
            free(gw_queue_pop(&pump->queue));
            at = 0;
        } else if (pump->fault && is_closed) {
            break;
        } else if (pump->fault) {
            pause_after_failure(pump);
        }
    }
    while (gw_queue_peek(&pump->queue, 0))
        free(gw_queue_pop(&pump->queue));
    return NULL;
}

struct gw_pump *gw_pump_new(const struct gw_line_file *file, size_t queue_bytes, struct gw_error *err)
{
    struct gw_pump *pump = GW_NEW(struct gw_pump);
    pump->file = *file;
    gw_queue_init(&pump->queue, &(struct gw_queue_opts){ queue_bytes, GW_FULL_DROPS_NEWEST, free });
    const int fault = gw_thread_spawn(&pump->thread, run, pump);
    if (!fault)
        return pump;
    gw_error_add(err, "cannot start a thread: %s", strerror(fault));
    gw_queue_fini(&pump->queue);
    free(pump);
    return NULL;
}

void gw_pump_add(struct gw_pump *pump, const char *lines, size_t len)
{
    struct chunk *chunk = gw_malloc(sizeof *chunk + len);
    chunk->len = len;
    memcpy(chunk->lines, lines, len);
    const uint64_t records = count_records(lines, 0, len);
    if (!gw_queue_status(&pump->queue).len)
        pump->moved_ms = gw_monotonic_ms();
    pump->given += records;
    if (!gw_queue_push(&pump->queue, chunk, CHUNK_OVERHEAD_BYTES + len))
        pump->dropped += records;
}

void gw_pump_reopen(struct gw_pump *pump)
{
    pump->wants_reopening = true;
    gw_queue_wake_consumer(&pump->queue);
}

struct gw_pump_status gw_pump_status(struct gw_pump *pump)
{
    /* In this order, since a record is given before it is written or dropped. */
    const uint64_t written = pump->written, dropped = pump->dropped, given = pump->given;
    GW_ASSERT(written + dropped <= given);
    return (struct gw_pump_status){ written, given - written - dropped, dropped, pump->moved_ms, pump->fault };
}

bool gw_pump_await_room(struct gw_pump *pump, size_t queued_bytes, uint64_t deadline_ms)
{
    return gw_queue_await_size(&pump->queue, queued_bytes, deadline_ms);
}

static bool await_empty(struct gw_pump *pump, uint64_t deadline_ms, uint64_t patience_ms)
{
    /* One that has been failing for long still gets the time for a last attempt. */
    const uint64_t soonest_ms = gw_monotonic_ms() + 2 * RETRY_STEP_MS;
    for (;;) {
        const uint64_t due_ms = GW_MIN(deadline_ms, gw_add_saturated(pump->moved_ms, patience_ms));
        if (gw_monotonic_ms() >= GW_MAX(due_ms, soonest_ms))
            return !gw_queue_status(&pump->queue).len;
        if (gw_queue_await_size(&pump->queue, 0, GW_MAX(due_ms, soonest_ms)))
            return true;
    }
}

bool gw_pump_drain(struct gw_pump *pump, uint64_t deadline_ms, uint64_t patience_ms)
{
    gw_queue_close(&pump->queue);
    const bool is_empty = await_empty(pump, deadline_ms, patience_ms);
    if (is_empty)
        pthread_join(pump->thread, NULL);
    else
        pthread_detach(pump->thread);
    return is_empty;
}

int gw_pump_free(struct gw_pump *pump)
{
    const int fault = gw_line_file_close(&pump->file);
    gw_queue_fini(&pump->queue);
    free(pump);
    return fault;
}
