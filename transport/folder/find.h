/* Finds the traces under some folders. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "core/map.h"
#include "transport/succession.h"

#define GW_FOLDER_DEPTH_MAX 64
#define GW_FOLDER_UNREADABLE "cannot read the folder \"%s\": %s"
#define GW_RECORDER_PREFIX "gapwatch-recorder-" /* Of the sessions that are gapwatch's own flight recorders. */
#define GW_METADATA_PIECE_BYTES 65536

/* What the start of a metadata file says. */
struct gw_identity {
    char *uuid;   /* NULL if it gives none. */
    char *source; /* `hostname/session` */
    int64_t clock_offset_ns;
    struct gw_succession succession;
    bool is_known; /* It goes far enough for these four to be final. */
    struct gw_error fault;
};

void gw_identity_read(struct gw_identity *identity, const char *path, uint64_t size);
void gw_identity_fini(struct gw_identity *identity);

struct gw_found_trace {
    /* The chunks of a rotated session and the snapshots of one session share a UUID, and are one trace. */
    GW_VECTOR(char *) folders;
    char *metadata; /* The path of the longest metadata among those with the newest clock offset. */
    uint64_t metadata_bytes;
    /* `lttng regenerate metadata` mends the clock's offset. These are its newest value, and its extremes. */
    int64_t clock_offset_ns, clock_offset_min_ns, clock_offset_max_ns;
    char *uuid;   /* NULL if the metadata gives none. */
    char *source; /* `hostname/session` */
    struct gw_succession succession;
};

/* Whether a trace's folder is part of a snapshot. Only its name tells. */
bool gw_folder_is_snapshot(const char *folder);

struct gw_finder {
    GW_VECTOR(struct gw_found_trace) traces;
    struct gw_map trace_of_uuid;
    bool has_stand_in; /* Some session has been resized. */
    void *ctx;
    void (*on_error)(void *ctx, const struct gw_error *err); /* For a folder that cannot be read. */
};

/* Adds the traces at or under a path, which may also name a metadata file. Fails if there is none. */
int gw_finder_search(struct gw_finder *finder, const char *path, struct gw_error *err);
void gw_finder_remove(struct gw_finder *finder, size_t index); /* Only after the last search. */
void gw_finder_fini(struct gw_finder *finder);
