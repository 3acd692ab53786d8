#include "monitor/store/db/level.h"

#include <stdlib.h>

#define WHAT "a chunk of the timeline"

/* Returns NULL if the level does not have those bytes. */
static const char *fetch(struct gw_level *level, uint64_t offset, size_t len)
{
    if (level->blob.type)
        return offset + len <= level->blob.len ? level->blob.at + offset : NULL;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(level->db, "SELECT data FROM slabs WHERE id BETWEEN ? AND ?",
                                      GW_ITEMS(GW_INT(gw_slab_id(level->segment, level->number, offset)),
                                               GW_INT(gw_slab_id(level->segment, level->number, offset + len - 1))));
    level->compressed.len = 0;
    while (gw_db_next(level->db, query, row))
        if (row[0].len)
            gw_text_add(&level->compressed, row[0].at, row[0].len);
    const size_t skipped = offset % GW_SLAB_BYTES;
    return len && skipped + len <= level->compressed.len ? level->compressed.at + skipped : NULL;
}

static bool load(struct gw_level *level, uint64_t offset, size_t len, struct gw_text *into)
{
    const char *bytes = len < GW_CHUNK_BYTES_MAX ? fetch(level, offset, len) : NULL;
    const bool is_whole = bytes && gw_decompress(level->compressor, bytes, len, GW_CHUNK_BYTES_MAX, into);
    if (!is_whole)
        gw_db_damaged(level->db, WHAT);
    level->decompressed_bytes += into->len;
    return is_whole;
}

static bool open_head(struct gw_level *level, unsigned number)
{
    level->number = number;
    const uint8_t *start = (const uint8_t *)fetch(level, 0, GW_HEAD_AT);
    size_t len = 0;
    for (size_t i = 0; start && i < GW_HEAD_AT; i++)
        len |= (size_t)start[i] << 8 * i;
    level->chunks_at = GW_HEAD_AT + len;
    if (load(level, GW_HEAD_AT, len, &level->head_bytes) &&
        !gw_head_parse(&level->head, level->head_bytes.at, level->head_bytes.len))
        gw_db_damaged(level->db, WHAT);
    return !level->db->code;
}

bool gw_level_open(struct gw_level *level, int64_t segment, unsigned number)
{
    level->segment = segment;
    level->blob = GW_NULL;
    return open_head(level, number);
}

bool gw_level_open_row(struct gw_level *level, const struct gw_row *segment, unsigned number)
{
    level->blob = segment->items[GW_SEGMENT_LEVEL + number];
    return open_head(level, number);
}

void gw_level_fini(struct gw_level *level)
{
    gw_head_fini(&level->head);
    free(level->compressed.at);
    free(level->head_bytes.at);
    free(level->chunk_bytes.at);
}

struct gw_scan gw_level_chunk(struct gw_level *level, size_t entry, struct gw_lane_run *run)
{
    *run = (struct gw_lane_run){ .head = &level->head, .has_cells = level->number > 0 };
    const struct gw_chunk_entry *place = &level->head.chunks.at[entry];
    const bool is_loaded = load(level, level->chunks_at + place->offset, (size_t)place->len, &level->chunk_bytes);
    return gw_scan_of(level->chunk_bytes.at, is_loaded ? level->chunk_bytes.len : 0);
}

bool gw_level_check(struct gw_level *level, const struct gw_scan *chunk)
{
    if (chunk->is_bad)
        gw_db_damaged(level->db, WHAT);
    return !level->db->code;
}
