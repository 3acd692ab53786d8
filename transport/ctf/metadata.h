/* Turns the bytes of a metadata stream into a growing schema. They can be CTF 1.8 or CTF 2, packetised or plain, and
 * cut anywhere. A declaration that comes a second time is skipped, and counts towards no limit. */
#pragma once

#include "core/text.h"
#include "transport/ctf/schema.h"
#include "transport/ctf/splitter.h"

/* Where the reading of one copy of the metadata stands. */
struct gw_metadata_pass {
    enum { GW_METADATA_UNSEEN, GW_METADATA_PLAIN, GW_METADATA_PACKETS } form;
    char header[44];
    size_t header_len;
    size_t text_left, padding_left; /* Of the current packet. */
    size_t bytes;
    unsigned lines; /* Before the current declaration. */
    struct gw_splitter splitter;
    bool is_refused; /* Nothing after the fault can be trusted. */
};

struct gw_metadata {
    struct gw_schema schema;
    struct gw_metadata_pass pass;
    GW_VECTOR(char) text;    /* Of the current declaration. */
    struct gw_text accepted; /* Those before it that were understood, each once. */
    struct gw_map seen;      /* Their hashes. */
    size_t total_bytes;      /* That have been fed. */
    size_t new_bytes, new_values;
    unsigned faults;
    struct gw_error refusal;
};

void gw_metadata_init(struct gw_metadata *metadata);
void gw_metadata_fini(struct gw_metadata *metadata);

/* Gives the first fault. Once there are event classes, a faulty declaration costs only itself. */
int gw_metadata_feed(struct gw_metadata *metadata, const void *bytes, size_t len, struct gw_error *err);

/* The next bytes will be the start of another copy. */
void gw_metadata_restart(struct gw_metadata *metadata);

/* Fails if the bytes so far stop in the middle of something, or declare no trace. */
int gw_metadata_check_complete(const struct gw_metadata *metadata, struct gw_error *err);
