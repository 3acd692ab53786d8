/* Keeps each trace's segments in a tree. Whenever the newest FANOUT roots are of one tier, they give way to one of the
 * next: small ones are merged into it, and large ones become its children, of which it holds only summaries. So a
 * commit every second costs little room, and a view of weeks reads few segments. */
#include "monitor/store/chunk/pack.h"
#include "monitor/store/write/parent.h"
#include "monitor/store/write/transaction.h"

#include <stdlib.h>

#define FANOUT 16
#define MERGED_BYTES_MAX (64 << 20) /* In memory. Past it, the segments stay as they are. */
#define NO_TIER (-1)

struct group {
    int64_t trace_id, tier, stored_ms;
    struct {
        int64_t id, levels;
    } members[FANOUT]; /* Oldest first. */
    bool is_small;
};

void gw_txn_remove_chunks(struct gw_txn *txn, int64_t segment, unsigned levels)
{
    gw_db_run(&txn->db, "DELETE FROM slabs WHERE id >= ? AND id < ?",
              GW_ITEMS(GW_INT(gw_slab_id(segment, 0, 0)), GW_INT(gw_slab_id(segment, levels, 0))));
}

void gw_txn_remove_segment(struct gw_txn *txn, int64_t segment)
{
    gw_txn_remove_chunks(txn, segment, GW_LEVELS_MAX);
    gw_db_run(&txn->db,
              "UPDATE segments SET children_from_ns = max(children_from_ns, (SELECT end_ns + 1 FROM segments"
              " WHERE id = ?1)) WHERE id = (SELECT parent FROM segments WHERE id = ?1)",
              GW_ITEMS(GW_INT(segment)));
    gw_db_run(&txn->db, "DELETE FROM segments WHERE id = ?", GW_ITEMS(GW_INT(segment)));
}

static int64_t insert(struct gw_db *db, const struct group *group, const struct gw_row *segment)
{
    const int64_t id = gw_db_number(db, 0, "SELECT max(id) FROM segments", GW_NO_ITEMS) + 1;
    size_t bytes[2] = { 0 };
    const struct gw_item *items = segment->items;
    unsigned levels = 0;
    for (unsigned level = 0; level < GW_LEVELS_MAX; level++) {
        const struct gw_item *blob = &items[GW_SEGMENT_LEVEL + level];
        levels = blob->len ? level + 1 : levels;
        bytes[level > 0] += blob->len;
        for (size_t at = 0; at < blob->len; at += GW_SLAB_BYTES)
            gw_db_run(db, "REPLACE INTO slabs VALUES (?, ?)",
                      GW_ITEMS(GW_INT(gw_slab_id(id, level, at)),
                               GW_BLOB(blob->at + at, GW_MIN(blob->len - at, GW_SLAB_BYTES))));
    }
    gw_db_run(db, "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
              GW_ITEMS(GW_INT(id), GW_INT(group->trace_id), GW_INT(group->stored_ms), items[GW_SEGMENT_BEGIN],
                       items[GW_SEGMENT_END], GW_INT(levels), GW_INT(bytes[0]), GW_INT(bytes[1]), GW_INT(group->tier),
                       bytes[0] ? GW_NULL : GW_INT(GW_TIME_MIN)));
    return id;
}

static bool find_group(struct gw_txn *txn, struct group *group)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(&txn->db,
                                      "SELECT id, levels, tier, detail_bytes FROM segments"
                                      " WHERE trace_id = ? AND parent IS NULL ORDER BY id DESC",
                                      GW_ITEMS(GW_INT(group->trace_id)));
    size_t left = FANOUT;
    uint64_t bytes = 0;
    while (left && gw_db_next(&txn->db, query, row) && row[2].i == group->tier) {
        group->members[--left].id = row[0].i;
        group->members[left].levels = row[1].i;
        bytes = gw_add_saturated(bytes, row[3].i ? (uint64_t)row[3].i : UINT64_MAX);
    }
    gw_db_end(query);
    /* A digest knows its segments by their ids, so they are not merged. */
    group->is_small = !left && bytes <= 2 * gw_segment_bytes(txn->settings) &&
                      group->members[0].id > gw_txn_digested(txn, group->trace_id);
    return !left;
}

static void copy_records(struct gw_encoder *encoder, struct gw_lane_run *run)
{
    struct gw_inferred_room room;
    struct gw_interval interval = { .subject = run->subject };
    room.literals = (__typeof__(room.literals)){ 0 };
    while (run->kind == GW_RUN_INFERRED && gw_run_inferred(run, &room))
        gw_encoder_inferred(encoder, &room.inferred);
    while (run->kind != GW_RUN_INFERRED && gw_run_interval(run, &interval) != GW_NONE)
        gw_encoder_interval(encoder, run->kind, &interval);
    free(room.literals.at);
}

static void copy_level(struct gw_encoder *encoder, struct gw_level *level)
{
    for (size_t i = 0; i < level->head.chunks.len && gw_encoder_bytes(encoder) <= MERGED_BYTES_MAX; i++) {
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        while (gw_run_next(&run, &chunk))
            copy_records(encoder, &run);
        gw_level_check(level, &chunk);
    }
}

static void merge(struct gw_txn *txn, struct gw_level *levels, struct gw_text *rows)
{
    struct gw_encoder *encoder = gw_encoder_new();
    for (size_t i = 0; i < FANOUT; i++)
        copy_level(encoder, &levels[i]);
    if (!txn->db.code && encoder->count && gw_encoder_bytes(encoder) <= MERGED_BYTES_MAX)
        gw_pack_segment(encoder, &txn->compressor, rows);
    gw_encoder_free(encoder);
}

/* Returns the row of the segment that stands for the group, or none if there can be none. */
static struct gw_text combine(struct gw_txn *txn, const struct group *group)
{
    struct gw_level levels[FANOUT];
    for (size_t i = 0; i < FANOUT; i++) {
        levels[i] = (struct gw_level){ &txn->db, &txn->compressor };
        gw_level_open(&levels[i], group->members[i].id, !group->is_small && group->members[i].levels > 1);
    }
    struct gw_text rows = { 0 };
    if (!txn->db.code && group->is_small)
        merge(txn, levels, &rows);
    else if (!txn->db.code)
        gw_pack_parent(levels, FANOUT, &rows);
    /* Old damage must not keep new records out. */
    if (txn->db.code == SQLITE_CORRUPT)
        gw_db_take_fault(&txn->db, &(struct gw_error){ 0 });
    for (size_t i = 0; i < FANOUT; i++)
        gw_level_fini(&levels[i]);
    return rows;
}

static bool promote(struct gw_txn *txn, struct group *group)
{
    struct gw_text rows = combine(txn, group);
    struct gw_scan in = gw_scan_of(rows.at, rows.len);
    struct gw_row segment;
    group->tier++;
    const int64_t id = gw_row_next(&in, &segment) ? insert(&txn->db, group, &segment) : 0;
    for (size_t i = 0; i < FANOUT; i++) {
        const struct gw_item member = GW_INT(group->members[i].id);
        if (!id)
            gw_db_run(&txn->db, "UPDATE segments SET tier = ? WHERE id = ?", GW_ITEMS(GW_INT(NO_TIER), member));
        else if (group->is_small)
            gw_txn_remove_segment(txn, member.i);
        else
            gw_db_run(&txn->db, "UPDATE segments SET parent = ? WHERE id = ?", GW_ITEMS(GW_INT(id), member));
    }
    free(rows.at);
    return id;
}

void gw_txn_add_segment(struct gw_txn *txn, int64_t trace_id, const struct gw_row *segment)
{
    struct group group = { trace_id, 0, txn->stored_ms };
    insert(&txn->db, &group, segment);
    while (find_group(txn, &group) && promote(txn, &group))
        continue;
}
