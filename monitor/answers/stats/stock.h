/* What the store holds for one question, sorted into lanes and names. */
#pragma once

#include "monitor/answers/stats/stats.h"
#include "monitor/store/stays.h"

struct gw_stock_trace {
    struct gw_stored_trace stored;
    struct gw_store_stays *stays;
    int64_t from_ns;
    uint64_t strays;
    struct gw_lost free_room; /* Where a group has allowed for the stays of instances that the trace never shows. */
    uint32_t first_of_source; /* Among the traces. */
    bool has_lanes, has_unproved;
    bool is_partial;   /* Events of the model may be missing that no gap accounts for. */
    bool is_unbounded; /* And that, or the store's own losses, can have changed the figures. */
};

struct gw_stock_lane {
    uint32_t trace, cpu;
    int64_t tid;
    const char *key, *comm;
    bool is_chosen; /* By the question's threads. */
};

/* A strand's stays in one slice. */
struct gw_stock_part {
    const char *codes;
    uint32_t codes_len, slice;
    int64_t longest_ns, suspect_ns, room_ns;
};

/* One lane's stays of one name. */
struct gw_strand {
    uint32_t lane, name; /* The name is GW_NONE for hidden stays. */
    GW_VECTOR(struct gw_stock_part) parts;
    bool is_chosen;
    struct gw_extremes extremes;
};

struct gw_stock {
    struct gw_store_reader *store;
    const struct gw_stats_question *question;
    struct gw_stats *stats;
    int64_t from_ns, to_ns;
    GW_VECTOR(struct gw_stock_trace) traces;
    GW_VECTOR(struct gw_stock_lane) lanes;
    GW_VECTOR(struct gw_strand) strands;
    struct gw_meter names; /* Only as a table of them. */
    struct gw_map lane_of_id, name_of_address, strand_of_name;
};

/* Its index, or GW_NONE. */
uint32_t gw_stock_find_lane(const struct gw_stock *stock, uint32_t trace, int64_t tid, const char *key);

/* `name` is NULL for hidden stays. */
bool gw_stock_chooses(const struct gw_stock *stock, const struct gw_stock_lane *lane, const struct gw_stay_name *name);

/* Its texts are the answer's own. `name` may be NULL. */
struct gw_stats_label gw_stock_label(struct gw_stock *stock, const struct gw_stock_lane *lane,
                                     const struct gw_stay_name *name);

static inline bool gw_question_has_threads(const struct gw_stats_question *question)
{
    return question->filter.tid_count || question->filter.comm_count;
}

/* Any gap may hide a long stay of any sleeper. Unless threads were asked about, only the longest is told. */
static inline bool gw_question_suspects_all(const struct gw_stats_question *question)
{
    return gw_question_has_threads(question) || question->who.instance || question->by == GW_BY_SOURCE;
}

int gw_stock_groups(struct gw_stock *stock, struct gw_error *err);  /* groups.c */
int gw_stock_slowest(struct gw_stock *stock, struct gw_error *err); /* slowest.c */
