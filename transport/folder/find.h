/* Finds the traces under some folders. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

struct gw_found_trace {
    /* The chunks of a rotated session and the snapshots of one session share a UUID, and are one trace. */
    GW_VECTOR(char *) folders;
    char *metadata; /* The path of the longest metadata among them. */
    uint64_t metadata_bytes;
    char *uuid;   /* NULL if the metadata gives none. */
    char *source; /* `hostname/session` */
};

struct gw_finder {
    GW_VECTOR(struct gw_found_trace) traces;
    void *ctx;
    void (*on_error)(void *ctx, const struct gw_error *err); /* For a folder that cannot be read. */
};

/* Adds the traces at or under a path, which may also name a metadata file. Fails if there is none. */
int gw_finder_search(struct gw_finder *finder, const char *path, struct gw_error *err);
void gw_finder_fini(struct gw_finder *finder);
