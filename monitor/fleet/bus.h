/* A connection to NATS and its JetStream stream. Calls block for a few seconds at most, so they belong on a worker. */
#pragma once

#include "monitor/fleet/message.h"
#include "monitor/fleet/settings.h"

#include <nats/nats.h>

struct gw_bus {
    char *name; /* The URLs without their passwords, for messages and labels. */
    int url_count;
    natsOptions *options;
    natsConnection *connection;
    jsCtx *js;
    bool has_stream;
    int64_t stream_created_ns; /* Tells the stream from an earlier one of the same name. */
    struct gw_text body;
};

/* urls has commas between the servers of one cluster. */
int gw_bus_check_urls(const char *urls, struct gw_error *err);

/* Reads the files of the settings, and does not connect. Call gw_bus_fini whether or not it fails. */
int gw_bus_init(struct gw_bus *bus, const char *urls, const struct gw_fleet_settings *settings, const char *client,
                struct gw_error *err);
void gw_bus_fini(struct gw_bus *bus);

/* Connects and finds the stream, or makes it, unless that is done already. */
int gw_bus_reach(struct gw_bus *bus, struct gw_error *err);

/* Connects, and returns how many bytes of a batch one message can hold, or 0. */
size_t gw_bus_room(struct gw_bus *bus, struct gw_error *err);

/* Returns once the stream holds the message, with its place there. After a failure it may hold it or not, and sending
 * again is safe. */
int gw_bus_publish(struct gw_bus *bus, const struct gw_message *message, uint64_t *place, struct gw_error *err);

/* The result borrows from `received`. */
int gw_bus_decode(const natsMsg *received, struct gw_message *message, struct gw_error *err);

/* Says why a call to the library has just failed, and has the next gw_bus_reach look again. Returns -1. */
int gw_bus_fail(struct gw_bus *bus, natsStatus status, const char *what, struct gw_error *err);
