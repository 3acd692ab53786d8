/* The inside of a reader. */
#pragma once

#include "core/map.h"
#include "monitor/store/db/level.h"
#include "monitor/store/read/sieve.h"

struct gw_store_reader {
    struct gw_db db;
    struct gw_compressor compressor;
    char *path;
    unsigned holds;
    bool is_frozen;
    uint64_t bytes_read;
    /* While it is held, the segments that it has opened in search of single lanes. */
    GW_VECTOR(struct gw_level *) levels;
    struct gw_map level_of_segment;
    size_t level_bytes;
};

/* Ends a call that began with gw_store_hold. Returns -1 if it met a fault. */
int gw_reading_end(struct gw_store_reader *reader, struct gw_error *err);

struct gw_stored_origin {
    int64_t id;
    struct gw_origin origin;
    bool is_unchecked; /* See gw_stored_trace. */
};

/* The origins that a filter takes, by source and then time. */
struct gw_origins {
    GW_VECTOR(struct gw_stored_origin) list;
    struct gw_map index_of_id;
    struct gw_arena texts;
};

void gw_origins_load(struct gw_origins *origins, struct gw_db *db, const struct gw_sieve *sieve);
void gw_origins_fini(struct gw_origins *origins);
