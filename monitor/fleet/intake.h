/* The collector's thread. It turns messages into rounds, which it hands to the loop one at a time, and acknowledges
 * them once the loop has given the round back. */
#pragma once

#include "monitor/fleet/bus_thread.h"
#include "monitor/fleet/consumer.h"

struct gw_arrival {
    enum gw_message_kind kind;
    char *host; /* For a message that is not from one, its subject. */
    uint32_t heartbeat_ms;
    uint64_t origin, number;
    struct gw_text batch; /* Whole. Empty unless it is for the store. */
    char *alert;          /* A record that came ahead of its batch, or NULL. */
    char *refusal;        /* Why it cannot be used, or NULL. */
    bool is_from_host;
    bool is_recalled; /* It is the host's last word from before this run, and no sign of life. */
    void *owner;      /* For the loop's use. */
};

struct gw_round {
    GW_VECTOR(struct gw_arrival) arrivals;
    size_t bytes;
    uint64_t waiting;     /* Messages that are still on the bus. */
    uint64_t listened_ms; /* Since the last round. 0 unless the collector is up to date. */
    bool follows_outage;
};

struct gw_intake {
    struct gw_bus_thread bus_thread;
    struct gw_consumer consumer;
    uv_async_t *on_round; /* Is sent each round, and the thread's end. */
    struct gw_round round;

    struct gw_queue lent; /* Holds the round while it is the loop's. */

    pthread_mutex_t lock; /* For what follows. */
    bool is_abandoned;    /* The loop has stopped, and must not be sent anything. */
    bool has_ended;
};

/* For the loop. gw_intake_fini must follow a start, even one that failed. */
int gw_intake_start(struct gw_intake *intake, const struct gw_fleet_opts *opts, const char *urls, uv_async_t *on_round,
                    struct gw_error *err);
struct gw_round *gw_intake_borrow(struct gw_intake *intake); /* NULL while there is none. */
void gw_intake_give_back(struct gw_intake *intake);          /* All of it is stored, or never can be. */
bool gw_intake_has_ended(struct gw_intake *intake);
void gw_intake_abandon(struct gw_intake *intake); /* A borrowed round stays valid, and will come again. */
void gw_intake_fini(struct gw_intake *intake);    /* A thread that is stuck keeps using it, so it must be static. */
