/* One level of one segment, in a store or in a row. Either way, a fault goes to the connection. */
#pragma once

#include "monitor/store/chunk/compress.h"
#include "monitor/store/db/schema.h"

/* Zero it, and set the first two. It can be opened again and again. */
struct gw_level {
    struct gw_db *db;
    struct gw_compressor *compressor;
    int64_t segment;
    unsigned number;
    struct gw_head head;
    struct gw_item blob; /* Of a row. */
    uint64_t chunks_at, decompressed_bytes;
    struct gw_text compressed, head_bytes, chunk_bytes;
};

bool gw_level_open(struct gw_level *level, int64_t segment, unsigned number);
bool gw_level_open_row(struct gw_level *level, const struct gw_row *segment, unsigned number); /* Borrows its bytes. */
void gw_level_fini(struct gw_level *level);

/* The chunk of that entry of the head, until the next is loaded. Empty after a fault. Readies the run for it. */
struct gw_scan gw_level_chunk(struct gw_level *level, size_t entry, struct gw_lane_run *run);

/* Notes a fault if the chunk was bad. Returns whether all is well. */
bool gw_level_check(struct gw_level *level, const struct gw_scan *chunk);
