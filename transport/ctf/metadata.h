/* Turns the bytes of a metadata stream, packetised or plain and cut anywhere, into a growing schema. */
#pragma once

#include "transport/ctf/schema.h"

struct gw_metadata {
    struct gw_schema schema;
    enum { GW_METADATA_UNSEEN, GW_METADATA_PLAIN, GW_METADATA_PACKETS } form;
    GW_VECTOR(char) raw, text; /* What is left over: part of a packet, and part of a declaration. */
    size_t total_bytes;
    size_t skip_bytes; /* Padding of the last packet that has yet to come. */
    unsigned line;
};

void gw_metadata_init(struct gw_metadata *metadata);
void gw_metadata_fini(struct gw_metadata *metadata);
int gw_metadata_feed(struct gw_metadata *metadata, const void *bytes, size_t len, struct gw_error *err);

/* Fails if the bytes so far stop in the middle of something, or declare no trace. */
int gw_metadata_check_complete(const struct gw_metadata *metadata, struct gw_error *err);
