/* The one bounded queue: first in, first out, safe between any threads, with a stated answer to being full.
 *
 * An item is a pointer that is not NULL, and has a size in its owner's unit: bytes, or 1 to bound the count. An empty
 * queue takes an item of any size. Deadlines are on the clock of gw_monotonic_ms. */
#pragma once

#include "core/base.h"

#include <pthread.h>

#define GW_NEVER UINT64_MAX /* As a deadline. */

enum gw_when_full {
    GW_FULL_WAITS,        /* The producer blocks, so this is not for the loop. */
    GW_FULL_DROPS_NEWEST, /* The item that does not fit is dropped and counted. */
    GW_FULL_DROPS_OLDEST, /* Items at the front are dropped and counted, until it fits. */
};

struct gw_queue_opts {
    size_t size_max;
    enum gw_when_full when_full;
    /* Both may be NULL, and neither may call the queue. */
    void (*release)(void *item);             /* For an item that is dropped, or left at the end. */
    bool (*is_expendable)(const void *item); /* With GW_FULL_DROPS_OLDEST, these go before any other. */
};

struct gw_queue_status {
    size_t len, size;
    uint64_t dropped; /* Items. */
    bool is_closed;
};

/* Its members are private. It must not be moved. */
struct gw_queue {
    pthread_mutex_t lock;
    pthread_cond_t filled, drained;
    struct gw_queue_opts opts;
    struct gw_queue_status status;
    struct gw_queue_slot *slots; /* A ring, which grows as needed. */
    size_t first, cap;
    bool wakes_consumer, wakes_producer;
};

void gw_queue_init(struct gw_queue *queue, const struct gw_queue_opts *opts);
void gw_queue_fini(struct gw_queue *queue); /* Once no other thread can use it. */

/* Takes the item in any case. Returns false if it was dropped: by the policy, or because the queue is closed. */
bool gw_queue_push(struct gw_queue *queue, void *item, size_t size);
void *gw_queue_pop(struct gw_queue *queue); /* Does not wait. NULL if it is empty. */

/* For a sole consumer that keeps items queued until they are done, so that they count against the limit. `at` counts
 * from the front. Peeking past the end gives NULL. With GW_FULL_DROPS_OLDEST, only the producer's thread may peek. */
void *gw_queue_peek(struct gw_queue *queue, size_t at);
void gw_queue_set_size(struct gw_queue *queue, size_t at, size_t size); /* It may pass the limit, and drops nothing. */

/* Each returns whether its condition holds. It gives up at the deadline, or when it is woken. */
bool gw_queue_await_item(struct gw_queue *queue, uint64_t deadline_ms);              /* Or when it is closed. */
bool gw_queue_await_size(struct gw_queue *queue, size_t size, uint64_t deadline_ms); /* At most so much is queued. */

/* Ends the present or else the next wait: for an item, and for a size. */
void gw_queue_wake_consumer(struct gw_queue *queue);
void gw_queue_wake_producer(struct gw_queue *queue);

/* Nothing more is taken, and a push that waits drops its item. What is queued can still be popped. */
void gw_queue_close(struct gw_queue *queue);

void gw_queue_set_limit(struct gw_queue *queue, size_t size_max); /* It applies from the next push. */
struct gw_queue_status gw_queue_status(struct gw_queue *queue);
