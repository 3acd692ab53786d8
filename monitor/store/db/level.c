#include "monitor/store/db/level.h"

#include <stdlib.h>

#define WHAT "a chunk of the timeline"

static bool load(struct gw_level *level, size_t index, struct gw_text *into)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(level->db, "SELECT data FROM chunks WHERE id = ?",
                                      GW_ITEMS(GW_INT(gw_chunk_id(level->segment, level->number, index))));
    const bool is_whole = gw_db_next(level->db, query, row) &&
                          gw_unsqueeze(level->squeezer, row[0].at, row[0].len, GW_CHUNK_BYTES_MAX, into);
    gw_db_end(query);
    if (!is_whole)
        gw_db_damaged(level->db, WHAT);
    return is_whole;
}

bool gw_level_open(struct gw_level *level, int64_t segment, unsigned number)
{
    level->segment = segment;
    level->number = number;
    if (load(level, 0, &level->head_bytes) && !gw_head_parse(&level->head, level->head_bytes.at, level->head_bytes.len))
        gw_db_damaged(level->db, WHAT);
    return !level->db->code;
}

void gw_level_fini(struct gw_level *level)
{
    gw_head_fini(&level->head);
    free(level->head_bytes.at);
    free(level->chunk_bytes.at);
}

struct gw_scan gw_level_chunk(struct gw_level *level, size_t entry, struct gw_lane_run *run)
{
    *run = (struct gw_lane_run){ .head = &level->head, .has_cells = level->number > 0 };
    const bool is_loaded = load(level, entry + 1, &level->chunk_bytes);
    return gw_scan_of(level->chunk_bytes.at, is_loaded ? level->chunk_bytes.len : 0);
}

bool gw_level_check(struct gw_level *level, const struct gw_scan *chunk)
{
    if (chunk->is_bad)
        gw_db_damaged(level->db, WHAT);
    return !level->db->code;
}
