#include "monitor/store/write/parent.h"

#include "monitor/store/chunk/pack.h"
#include "monitor/store/chunk/summary.h"

#include <stdlib.h>

#define BYTES_MAX (32 << 20) /* Of its first level, and of one group of its children. */
#define BYTES_PER_INTERVAL 3 /* Roughly. */

/* A child, at its next run. */
struct cursor {
    struct gw_level *level;
    size_t next_chunk;
    struct gw_scan chunk;
    struct gw_packed_run run;
    int64_t group;
    uint64_t lane;
    bool has_run;
};

struct member {
    uint64_t lane;
    size_t offset; /* Of its bytes. */
    struct gw_packed_run run;
};

/* The runs of one group, from all the children. */
struct gathering {
    GW_VECTOR(struct member) members;
    GW_VECTOR(struct gw_packed_run) lane;
    struct gw_text bytes;
};

static uint64_t count_of(struct gw_lane_run *run)
{
    if (!run->has_cells && run->kind == GW_RUN_INTERVALS)
        return (uint64_t)(run->body.end - run->body.at) / BYTES_PER_INTERVAL;
    uint64_t count = 0;
    for (struct gw_cell cell; gw_run_cell(run, &cell);)
        count = gw_add_saturated(count, run->has_cells ? cell.count : 1);
    return count;
}

static bool advance(struct cursor *cursor)
{
    struct gw_level *level = cursor->level;
    struct gw_lane_run run;
    while (gw_level_check(level, &cursor->chunk)) {
        if (cursor->chunk.at == cursor->chunk.end) {
            if (cursor->next_chunk == level->head.chunks.len)
                break;
            cursor->chunk = gw_level_chunk(level, cursor->next_chunk++, &run);
            cursor->run = (struct gw_packed_run){ run.head, run.has_cells };
        } else if (!gw_packed_next(&cursor->run, &cursor->chunk) || !gw_run_open(&run, &cursor->run)) {
            gw_scan_fail(&cursor->chunk);
        } else if (run.kind != GW_RUN_INFERRED) {
            cursor->group = gw_group_of(run.kind, &run.subject);
            cursor->lane = gw_run_lane(&run);
            cursor->run.count = count_of(&run);
            return true;
        }
    }
    return false;
}

/* Of the least group that any child is at. Returns that. */
static int64_t gather(struct gathering *gathering, struct cursor *cursors, size_t count)
{
    int64_t group = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        group = cursors[i].has_run ? GW_MIN(group, cursors[i].group) : group;
    gathering->members.len = gathering->bytes.len = 0;
    for (struct cursor *cursor = cursors; cursor < cursors + count; cursor++) {
        while (cursor->has_run && cursor->group == group && gathering->bytes.len <= BYTES_MAX) {
            *GW_PUSH(gathering->members) = (struct member){ cursor->lane, gathering->bytes.len, cursor->run };
            gw_text_add(&gathering->bytes, cursor->run.bytes, cursor->run.len);
            cursor->has_run = advance(cursor);
        }
    }
    return group;
}

static int by_lane(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return a->lane != b->lane ? GW_ORDER(a->lane, b->lane) : GW_ORDER(a->offset, b->offset);
}

static bool summarise(struct gathering *gathering, struct gw_summary_maker *maker, int64_t group)
{
    qsort(gathering->members.at, gathering->members.len, sizeof *gathering->members.at, by_lane);
    const struct member *member = gathering->members.at, *end = member + gathering->members.len;
    while (member < end) {
        gathering->lane.len = 0;
        for (const uint64_t lane = member->lane; member < end && member->lane == lane; member++) {
            struct gw_packed_run *run = GW_PUSH(gathering->lane);
            *run = member->run;
            run->bytes = gathering->bytes.at + member->offset;
        }
        if (!gw_summary_add_lane(maker, group, gathering->lane.at, gathering->lane.len))
            return false;
    }
    return true;
}

void gw_pack_parent(struct gw_level *children, size_t count, struct gw_text *rows)
{
    struct gw_packer levels[GW_LEVELS_MAX] = { 0 };
    struct gw_summary_maker *maker = gw_summary_maker_new(levels + 1, children->compressor);
    struct cursor *cursors = gw_alloc(count, sizeof *cursors);
    for (size_t i = 0; i < count; i++) {
        gw_summary_add_head(maker, &children[i].head);
        cursors[i].level = &children[i];
        cursors[i].has_run = advance(&cursors[i]);
    }
    struct gathering gathering = { 0 };
    bool is_sound = true;
    do {
        const int64_t group = gather(&gathering, cursors, count);
        is_sound = !children->db->code && gathering.bytes.len <= BYTES_MAX && levels[1].plain_bytes <= BYTES_MAX &&
                   (!gathering.members.len || summarise(&gathering, maker, group));
    } while (is_sound && gathering.members.len);
    if (is_sound && levels[1].plain_bytes)
        gw_pack_levels(levels, rows);
    for (size_t i = 0; i < GW_LEVELS_MAX; i++)
        gw_packer_fini(&levels[i]);
    gw_summary_maker_free(maker);
    free(gathering.members.at);
    free(gathering.lane.at);
    free(gathering.bytes.at);
    free(cursors);
}
