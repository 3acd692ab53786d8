#include "core/queue.h"

#include "core/alloc.h"
#include "core/invariant.h"

#include <stdlib.h>
#include <time.h>

struct gw_queue_slot {
    void *item;
    size_t size;
};

void gw_queue_init(struct gw_queue *queue, const struct gw_queue_opts *opts)
{
    GW_ASSERT(opts->size_max > 0);
    *queue = (struct gw_queue){ .opts = *opts };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->filled, &monotonic);
    pthread_cond_init(&queue->drained, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&queue->lock, NULL);
}

/* The static functions are called with the lock held. */
static struct gw_queue_slot *slot_at(const struct gw_queue *queue, size_t at)
{
    GW_ASSERT(at < queue->status.len);
    return &queue->slots[(queue->first + at) & (queue->cap - 1)];
}

static void *take(struct gw_queue *queue, size_t at)
{
    const struct gw_queue_slot taken = *slot_at(queue, at);
    for (; at; at--)
        *slot_at(queue, at) = *slot_at(queue, at - 1);
    queue->first = (queue->first + 1) & (queue->cap - 1);
    GW_ASSERT(taken.size <= queue->status.size);
    queue->status.size -= taken.size;
    queue->status.len--;
    GW_ASSERT(queue->status.len || !queue->status.size);
    pthread_cond_broadcast(&queue->drained);
    return taken.item;
}

static void append(struct gw_queue *queue, void *item, size_t size)
{
    if (queue->status.len == queue->cap) {
        const size_t cap = GW_MAX(queue->cap * 2, 8);
        struct gw_queue_slot *slots = gw_alloc(cap, sizeof *slots);
        for (size_t at = 0; at < queue->status.len; at++)
            slots[at] = *slot_at(queue, at);
        free(queue->slots);
        queue->slots = slots;
        queue->cap = cap;
        queue->first = 0;
    }
    *slot_at(queue, queue->status.len++) = (struct gw_queue_slot){ item, size };
    queue->status.size += size;
    pthread_cond_signal(&queue->filled);
}

static void drop(struct gw_queue *queue, void *item)
{
    queue->status.dropped++;
    if (queue->opts.release)
        queue->opts.release(item);
}

static size_t first_to_go(const struct gw_queue *queue)
{
    for (size_t at = 0; queue->opts.is_expendable && at < queue->status.len; at++)
        if (queue->opts.is_expendable(slot_at(queue, at)->item))
            return at;
    return 0;
}

static bool fits(const struct gw_queue *queue, size_t size)
{
    return !queue->status.len || gw_add_saturated(queue->status.size, size) <= queue->opts.size_max;
}

/* Returns false once the deadline has passed. */
static bool sleep_on(struct gw_queue *queue, pthread_cond_t *condition, uint64_t deadline_ms)
{
    if (deadline_ms == GW_NEVER)
        return pthread_cond_wait(condition, &queue->lock) == 0;
    const struct timespec until = { (time_t)(deadline_ms / 1000), (long)(deadline_ms % 1000) * GW_NS_PER_MS };
    return pthread_cond_timedwait(condition, &queue->lock, &until) == 0;
}

void gw_queue_fini(struct gw_queue *queue)
{
    while (queue->status.len)
        drop(queue, take(queue, 0));
    free(queue->slots);
    pthread_cond_destroy(&queue->filled);
    pthread_cond_destroy(&queue->drained);
    pthread_mutex_destroy(&queue->lock);
}

bool gw_queue_push(struct gw_queue *queue, void *item, size_t size)
{
    GW_ASSERT(item && size); /* Items of no size would have no limit. */
    pthread_mutex_lock(&queue->lock);
    const enum gw_when_full when_full = queue->opts.when_full;
    while (when_full == GW_FULL_WAITS && !queue->status.is_closed && !fits(queue, size))
        sleep_on(queue, &queue->drained, GW_NEVER);
    bool is_taken = !queue->status.is_closed && (when_full == GW_FULL_DROPS_OLDEST || fits(queue, size));
    if (is_taken)
        append(queue, item, size);
    else
        drop(queue, item);
    while (is_taken && queue->status.len > 1 && queue->status.size > queue->opts.size_max) {
        GW_ASSERT(when_full == GW_FULL_DROPS_OLDEST);
        const size_t at = first_to_go(queue);
        is_taken = at + 1 < queue->status.len;
        drop(queue, take(queue, at));
    }
    pthread_mutex_unlock(&queue->lock);
    return is_taken;
}

void *gw_queue_pop(struct gw_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    void *item = queue->status.len ? take(queue, 0) : NULL;
    pthread_mutex_unlock(&queue->lock);
    return item;
}

void *gw_queue_peek(struct gw_queue *queue, size_t at)
{
    pthread_mutex_lock(&queue->lock);
    void *item = at < queue->status.len ? slot_at(queue, at)->item : NULL;
    pthread_mutex_unlock(&queue->lock);
    return item;
}

void gw_queue_set_size(struct gw_queue *queue, size_t at, size_t size)
{
    GW_ASSERT(size);
    pthread_mutex_lock(&queue->lock);
    struct gw_queue_slot *slot = slot_at(queue, at);
    queue->status.size += size - slot->size;
    slot->size = size;
    pthread_cond_broadcast(&queue->drained);
    pthread_mutex_unlock(&queue->lock);
}

bool gw_queue_await_item(struct gw_queue *queue, uint64_t deadline_ms)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->status.len && !queue->status.is_closed && !queue->wakes_consumer &&
           sleep_on(queue, &queue->filled, deadline_ms))
        continue;
    queue->wakes_consumer = false;
    const bool has_item = queue->status.len;
    pthread_mutex_unlock(&queue->lock);
    return has_item;
}

bool gw_queue_await_size(struct gw_queue *queue, size_t size, uint64_t deadline_ms)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->status.size > size && !queue->wakes_producer && sleep_on(queue, &queue->drained, deadline_ms))
        continue;
    queue->wakes_producer = false;
    const bool is_small = queue->status.size <= size;
    pthread_mutex_unlock(&queue->lock);
    return is_small;
}

static void set_flag(struct gw_queue *queue, bool *flag)
{
    pthread_mutex_lock(&queue->lock);
    *flag = true;
    pthread_cond_broadcast(&queue->filled);
    pthread_cond_broadcast(&queue->drained);
    pthread_mutex_unlock(&queue->lock);
}

void gw_queue_wake_consumer(struct gw_queue *queue)
{
    set_flag(queue, &queue->wakes_consumer);
}

void gw_queue_wake_producer(struct gw_queue *queue)
{
    set_flag(queue, &queue->wakes_producer);
}

void gw_queue_close(struct gw_queue *queue)
{
    set_flag(queue, &queue->status.is_closed);
}

void gw_queue_set_limit(struct gw_queue *queue, size_t size_max)
{
    GW_ASSERT(size_max > 0);
    pthread_mutex_lock(&queue->lock);
    queue->opts.size_max = size_max;
    pthread_cond_broadcast(&queue->drained);
    pthread_mutex_unlock(&queue->lock);
}

struct gw_queue_status gw_queue_status(struct gw_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const struct gw_queue_status status = queue->status;
    pthread_mutex_unlock(&queue->lock);
    return status;
}
