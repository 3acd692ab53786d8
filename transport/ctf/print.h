/* Fingerprints of events. Two sessions that record one event give it the same, whatever their ids and layouts. */
#pragma once

#include "transport/ctf/packet.h"

/* For one channel. Starts zeroed, but for its first three members. */
struct gw_printer {
    struct gw_decoder *decoder;
    const struct gw_channel *channel;
    const char *context;                          /* One that goes into the print, beside the payload, or NULL. */
    GW_VECTOR(struct gw_print_code *) code_of_id; /* Compiled when first needed. */
};

void gw_printer_fini(struct gw_printer *printer);

/* Reads the body of the event whose header was just read. Returns false if it cannot be decoded. */
bool gw_printer_read(struct gw_printer *printer, struct gw_cursor *cursor, uint64_t *print);

/* The context that tells threads apart in both channels, or NULL. */
const char *gw_print_context(const struct gw_channel *one, const struct gw_channel *other);

/* Each session makes a state dump of its own, so these events have no twin in another. */
bool gw_print_is_statedump(const char *name);
