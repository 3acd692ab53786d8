/* The thread that uses the bus, and what the loop knows of it. */
#pragma once

#include "core/queue.h"
#include "monitor/alert/service.h"
#include "monitor/fleet/bus.h"
#include "monitor/records/subscribers.h"

#include <pthread.h>

/* All of it outlives whatever it is given to. */
struct gw_fleet_opts {
    const struct gw_fleet_settings *settings;
    struct gw_store_service *store;
    struct gw_alert_service *alerts;
    struct gw_subscribers *subscribers;
};

struct gw_traffic {
    uint64_t messages, bytes;
};

struct gw_bus_thread {
    struct gw_fleet_opts opts;
    struct gw_bus bus; /* The thread's, but for its name. */
    pthread_t thread;
    bool has_thread, is_given_up;
    struct gw_queue wakings; /* Holds one at most, and is closed to stop the thread. */
    unsigned failures;       /* The thread's: how many in a row. */
    bool was_up, was_down;   /* The loop's: what the user was last told. */

    pthread_mutex_t lock; /* For what follows. */
    bool is_up;
    struct gw_error fault;
    struct gw_traffic traffic;
};

/* For the loop. gw_bus_thread_fini must follow a start, even one that failed. */
int gw_bus_thread_start(struct gw_bus_thread *bus_thread, const struct gw_fleet_opts *opts, const char *urls,
                        const char *client, struct gw_error *err);
int gw_bus_thread_run(struct gw_bus_thread *bus_thread, void *(*work)(void *ctx), void *ctx, struct gw_error *err);
void gw_bus_thread_tick(struct gw_bus_thread *bus_thread); /* Says when the bus comes and goes, and keeps its alert. */
void gw_bus_thread_wake(struct gw_bus_thread *bus_thread);
void gw_bus_thread_stop(struct gw_bus_thread *bus_thread); /* Only asks. */
/* Asks, and waits until the deadline. Returns false if the thread is still in a call to the bus, which nothing can cut
 * short. All that it uses must then be left alone until the program ends. */
bool gw_bus_thread_join(struct gw_bus_thread *bus_thread, uint64_t deadline_ms);
bool gw_bus_thread_fini(struct gw_bus_thread *bus_thread); /* Joins, unless that was tried. Returns as that does. */

/* For the thread. */
bool gw_bus_thread_is_stopping(struct gw_bus_thread *bus_thread);
void gw_bus_thread_wait(struct gw_bus_thread *bus_thread, uint64_t ms); /* Or until it is woken or stopped. */
void gw_bus_thread_succeed(struct gw_bus_thread *bus_thread, struct gw_traffic traffic);
/* Pauses, for longer after each failure in a row. */
void gw_bus_thread_fail(struct gw_bus_thread *bus_thread, const struct gw_error *err);
