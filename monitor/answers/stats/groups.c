/* Adds strands up into groups, and works out each group's figures. */
#include "monitor/answers/stats/stock.h"
#include "monitor/format/models.h"

#include <math.h>
#include <stdlib.h>

#define BUCKETS_PER_BIN 128 /* A power of two. */
#define FIRST_BIN_BUCKETS 256

/* The lanes that a group draws on. Their hidden stays may belong to any of their groups. */
struct pool {
    uint64_t id;
    uint32_t lane;                              /* One of them. */
    uint32_t last_strand;                       /* Of hidden stays. */
    uint32_t lanes;                             /* That have such. */
    bool has_threads, has_traces, is_unbounded; /* The first two mean more than one. */
    bool has_group;
};

struct group {
    uint64_t id;
    uint32_t pool, name, last_strand;
    int64_t longest_ns; /* At least. */
};

/* What the losses of a source's traces allow, whichever instances they belong to. */
struct allowance {
    uint64_t stays;
    uint64_t at_edge; /* More for any lane, from a loss that crosses the start of the window. */
    uint64_t strays;  /* The same, from stays that may be another thread's than they seem. */
    int64_t span_ns;
};

struct grouping {
    struct gw_stock *stock;
    GW_VECTOR(struct pool) pools;
    GW_VECTOR(struct group) groups;
    struct gw_map pool_of_id, group_of_id;
    uint32_t *earlier; /* For each strand, the one before it in its pool or its group. */
    struct allowance *allowances;
    struct gw_sorter *sorter;
};

/* A thread's own states have no name but the thread's. */
static bool is_by_comm(const struct gw_stats *stats)
{
    return stats->by == GW_BY_NAME && gw_model_number(stats->measure.model) == GW_MODEL_THREAD;
}

static uint32_t pool_of(struct grouping *grouping, uint32_t lane_at)
{
    const struct gw_stock *stock = grouping->stock;
    const struct gw_stats *stats = stock->stats;
    const struct gw_stock_lane *lane = &stock->lanes.at[lane_at];
    const struct gw_stock_trace *trace = &stock->traces.at[lane->trace];
    const uint64_t source = gw_hash(1, trace->first_of_source);
    const uint64_t id = stats->by == GW_BY_THREAD ? gw_hash(source, (uint64_t)lane->tid)
                        : stats->by == GW_BY_KEY  ? gw_hash_text(source, lane->key)
                        : is_by_comm(stats)       ? gw_hash_text(source, lane->comm)
                                                  : source;
    uint32_t at = gw_map_get(&grouping->pool_of_id, id);
    if (at == GW_NONE) {
        gw_map_put(&grouping->pool_of_id, id, at = (uint32_t)grouping->pools.len);
        *GW_PUSH(grouping->pools) = (struct pool){ id, lane_at, GW_NONE };
    }
    struct pool *pool = &grouping->pools.at[at];
    pool->has_threads |= stock->lanes.at[pool->lane].tid != lane->tid;
    pool->has_traces |= stock->lanes.at[pool->lane].trace != lane->trace;
    pool->is_unbounded |= trace->is_unbounded;
    return at;
}

static struct group *group_of(struct grouping *grouping, uint32_t pool, uint32_t name_at)
{
    const struct gw_stats *stats = grouping->stock->stats;
    const struct gw_stay_name *name = name_at == GW_NONE ? NULL : &grouping->stock->names.names.at[name_at];
    uint64_t id = grouping->pools.at[pool].id;
    if (name && stats->by != GW_BY_SOURCE && !stats->measure.state)
        id = gw_hash_text(id, name->state);
    if (name && stats->by == GW_BY_NAME && !is_by_comm(stats))
        id = gw_hash(gw_hash_text(id, name->name), (uint64_t)name->number);
    uint32_t at = gw_map_get(&grouping->group_of_id, id);
    if (at == GW_NONE) {
        gw_map_put(&grouping->group_of_id, id, at = (uint32_t)grouping->groups.len);
        *GW_PUSH(grouping->groups) = (struct group){ id, pool, name_at, GW_NONE };
    }
    grouping->pools.at[pool].has_group = true;
    return &grouping->groups.at[at];
}

static struct allowance *allowance_of(const struct grouping *grouping, uint32_t lane)
{
    const struct gw_stock *stock = grouping->stock;
    return &grouping->allowances[stock->traces.at[stock->lanes.at[lane].trace].first_of_source];
}

static void sort_strands(struct grouping *grouping)
{
    const struct gw_stock *stock = grouping->stock;
    for (uint32_t i = 0; i < stock->strands.len; i++) {
        const struct gw_strand *strand = &stock->strands.at[i];
        if (!strand->is_chosen)
            continue;
        const uint32_t at = pool_of(grouping, strand->lane);
        struct pool *pool = &grouping->pools.at[at];
        struct group *group = strand->name == GW_NONE ? NULL : group_of(grouping, at, strand->name);
        uint32_t *last = group ? &group->last_strand : &pool->last_strand;
        if (group)
            group->longest_ns = GW_MAX(group->longest_ns, GW_MAX(strand->extremes.sure_ns, strand->extremes.seen_ns));
        pool->lanes += !group;
        grouping->earlier[i] = *last;
        *last = i;
    }
    /* A thread may have been woken only in the gaps. */
    const bool is_named =
        !stock->stats->measure.state || (stock->stats->by == GW_BY_NAME && !gw_measure_is_wait(&stock->stats->measure));
    for (uint32_t i = 0; !is_named && i < grouping->pools.len; i++)
        if (!grouping->pools.at[i].has_group && grouping->pools.at[i].lanes)
            group_of(grouping, i, GW_NONE);
}

static uint64_t stays_for(uint64_t events, unsigned cost)
{
    return events == GW_COUNT_UNKNOWN ? events : events / cost;
}

/* Whether instances that the trace never shows can be in the pool. */
static bool is_open_to_all(const struct gw_stock *stock)
{
    const struct gw_stats *stats = stock->stats;
    const bool is_of_threads =
        gw_question_has_threads(stock->question) || (stock->question->who.instance && !stats->measure.is_users);
    return (stats->by == GW_BY_NAME || stats->by == GW_BY_SOURCE) && !is_of_threads && !stats->measure.is_per_cpu &&
           !stats->measure.is_scheduler;
}

static void allow(struct grouping *grouping, struct gw_stock_trace *trace)
{
    const struct gw_stock *stock = grouping->stock;
    const struct gw_measure *measure = &stock->stats->measure;
    struct gw_losses *losses = gw_store_stays_losses(trace->stays);
    struct allowance *allowance = &grouping->allowances[trace->first_of_source];
    /* A hidden stay that ends in the window has lost its last event there, and its first there or before. */
    const struct gw_lost inside = gw_losses_within(losses, GW_NONE, trace->from_ns, stock->to_ns, GW_TIME_MIN);
    const struct gw_lost so_far = gw_losses_within(losses, GW_NONE, GW_TIME_MIN, stock->to_ns, GW_TIME_MIN);
    const struct gw_lost edge = gw_losses_within(losses, GW_NONE, trace->from_ns - 1, trace->from_ns + 1, GW_TIME_MIN);
    allowance->strays = gw_add_saturated(allowance->strays, trace->strays);
    if (!inside.events)
        return;
    allowance->stays =
        gw_add_saturated(allowance->stays, GW_MIN(inside.events, stays_for(so_far.events, measure->shared_cost)));
    allowance->at_edge = gw_add_saturated(allowance->at_edge, edge.events);
    allowance->span_ns = GW_MAX(allowance->span_ns, so_far.end_ns - so_far.begin_ns);
    if (allowance->stays && is_open_to_all(stock))
        trace->free_room = so_far;
}

static void count_strands(struct grouping *grouping, uint32_t last_strand, struct gw_extremes *extremes)
{
    const struct gw_stock *stock = grouping->stock;
    for (uint32_t at = last_strand; at != GW_NONE; at = grouping->earlier[at]) {
        const struct gw_strand *strand = &stock->strands.at[at];
        struct gw_extremes own = strand->extremes;
        const bool is_unbounded = stock->traces.at[stock->lanes.at[strand->lane].trace].is_unbounded;
        own.seen_ns = is_unbounded ? 0 : own.seen_ns;
        gw_extremes_add(extremes, &own);
        /* They lie far apart, so all are fetched at once. */
        const struct gw_stock_part *end = strand->parts.at + strand->parts.len;
        for (const struct gw_stock_part *part = strand->parts.at; part < end; part++)
            __builtin_prefetch(part->codes), __builtin_prefetch(part->codes + part->codes_len);
        for (const struct gw_stock_part *part = strand->parts.at; part < end; part++)
            gw_stay_cell_count(&(struct gw_stay_cell){ .codes = part->codes, part->codes_len },
                               is_unbounded ? GW_SHARE_GUESSED : GW_SHARE_UNPROVED, grouping->sorter);
    }
}

static struct gw_spread spread_of(struct grouping *grouping, const struct group *group)
{
    const struct gw_stock *stock = grouping->stock;
    const struct pool *pool = &grouping->pools.at[group->pool];
    const struct allowance *allowance = allowance_of(grouping, pool->lane);
    const bool has_free_room = pool->is_unbounded || is_open_to_all(stock);
    struct gw_extremes extremes = { 0 };
    count_strands(grouping, group->last_strand, &extremes);
    if (has_free_room) {
        extremes.hidden = pool->is_unbounded ? GW_COUNT_UNKNOWN : allowance->stays;
        extremes.room_ns = pool->is_unbounded ? GW_UNBOUNDED : allowance->span_ns;
    } else {
        count_strands(grouping, pool->last_strand, &extremes);
        if (pool->last_strand != GW_NONE)
            extremes.hidden = gw_add_saturated(extremes.hidden, allowance->at_edge);
        /* Each lane has counted on the same lost events. */
        if (pool->has_threads)
            extremes.hidden = GW_MIN(extremes.hidden, gw_add_saturated(allowance->stays, pool->lanes));
        if (pool->last_strand != GW_NONE)
            extremes.hidden = gw_add_saturated(extremes.hidden, allowance->strays);
    }
    return gw_spread_of(grouping->sorter, &extremes, has_free_room);
}

/* From the first bin that is expected to hold a stay, to the last. */
static void fill_bins(struct gw_stats *stats, const struct gw_spread *spread, struct gw_stats_group *group)
{
    struct gw_stats_bin bins[GW_BUCKET_MAX / BUCKETS_PER_BIN + 1];
    const unsigned end = gw_bucket_of(group->figures[GW_MAXIMUM].estimate);
    size_t count = 0;
    for (unsigned first = 0, last = FIRST_BIN_BUCKETS - 1; first <= end; first = last + 1, last += BUCKETS_PER_BIN) {
        bins[count] =
            (struct gw_stats_bin){ gw_bucket_least_ns(first), GW_MIN(gw_bucket_most_ns(last), GW_TIME_MAX) + 1,
                                   gw_spread_between(spread, first, last) };
        count += count || bins[count].count.estimate;
    }
    group->bins = count ? gw_arena_copy(&stats->texts, bins, count, sizeof *bins) : NULL;
    group->bin_count = count;
}

/* The rank that the workload's median has in a sample is binomial. */
static void allow_for_chance(const struct gw_spread *spread, double sigmas, struct gw_stats_group *group)
{
    const double count = (double)GW_MAX(group->count.min, 1), reach = sigmas / 2 / sqrt(count) + 1 / count;
    group->by_chance[1] = (struct gw_range){ GW_UNBOUNDED, GW_UNBOUNDED, GW_UNBOUNDED };
    for (int side = 0; reach < 0.5 && side < 2; side++)
        group->by_chance[side] = gw_spread_percentile(spread, (uint32_t)((0.5 + (side ? reach : -reach)) * 1e6));
}

/* Keeps of a lane and a name what the whole group has in common. */
static struct gw_stats_label label_of(struct grouping *grouping, const struct group *group)
{
    struct gw_stock *stock = grouping->stock;
    const enum gw_stats_by by = stock->stats->by;
    const struct pool *pool = &grouping->pools.at[group->pool];
    struct gw_stats_label label = gw_stock_label(stock, &stock->lanes.at[pool->lane],
                                                 group->name == GW_NONE ? NULL : &stock->names.names.at[group->name]);
    const bool has_comm = is_by_comm(stock->stats);
    const bool is_one_thread =
        by == GW_BY_THREAD || (!pool->has_threads && (by == GW_BY_KEY || gw_question_has_threads(stock->question)));
    label.trace = pool->has_traces ? NULL : label.trace;
    label.name = has_comm                                                                  ? label.comm
                 : by == GW_BY_NAME || (by == GW_BY_KEY && stock->stats->measure.is_users) ? label.name
                                                                                           : NULL;
    label.number = by == GW_BY_NAME ? label.number : -1;
    label.state = by == GW_BY_SOURCE ? NULL : label.state;
    label.tid = is_one_thread ? label.tid : GW_NO_TID;
    label.comm = is_one_thread || has_comm ? label.comm : NULL;
    label.key = by == GW_BY_KEY ? label.key : NULL;
    label.cpu = by == GW_BY_KEY ? label.cpu : GW_NONE;
    return label;
}

static void add_group(struct grouping *grouping, const struct group *group)
{
    struct gw_stats *stats = grouping->stock->stats;
    const struct gw_spread spread = spread_of(grouping, group);
    struct gw_stats_group *result = GW_PUSH(stats->groups);
    *result = (struct gw_stats_group){ label_of(grouping, group), gw_spread_count(&spread),
                                       .open_ns = spread.extremes.open_ns };
    for (enum gw_figure figure = 0; figure < GW_FIGURE_COUNT; figure++)
        result->figures[figure] = gw_spread_percentile(&spread, gw_figure_millionths(figure));
    fill_bins(stats, &spread, result);
    if (grouping->stock->question->sigmas > 0)
        allow_for_chance(&spread, grouping->stock->question->sigmas, result);
    /* Only a limit has a use for a stay that has not ended. */
    stats->groups.len -= !result->count.max && stats->by != GW_BY_SOURCE;
}

/* Then by what they are, so that the order does not depend on how the store is laid out. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return a->longest_ns != b->longest_ns ? GW_ORDER(b->longest_ns, a->longest_ns) : GW_ORDER(a->id, b->id);
}

int gw_stock_groups(struct gw_stock *stock, struct gw_error *err)
{
    struct gw_stats *stats = stock->stats;
    const struct gw_stock_lane *lane = &stock->lanes.at[0];
    if (stats->by == GW_BY_THREAD && lane->tid == GW_NO_TID)
        return GW_FAIL(err, "the instances of \"%s\" are not threads; group them by key or by name",
                       stats->measure.name);
    if (stats->by == GW_BY_KEY && !lane->key)
        return GW_FAIL(err, "the instances of \"%s\" are threads, with no key; group them by thread",
                       stats->measure.name);
    struct grouping grouping = { stock, .earlier = gw_alloc(stock->strands.len + 1, sizeof *grouping.earlier),
                                 gw_alloc(stock->traces.len, sizeof *grouping.allowances), GW_NEW(struct gw_sorter) };
    for (size_t i = 0; i < stock->traces.len; i++)
        if (stock->traces.at[i].has_lanes)
            allow(&grouping, &stock->traces.at[i]);
    sort_strands(&grouping);
    if (grouping.groups.len)
        qsort(grouping.groups.at, grouping.groups.len, sizeof *grouping.groups.at, compare_groups);
    const size_t groups_max = stock->question->groups_max ? stock->question->groups_max : SIZE_MAX;
    size_t done = 0;
    while (done < grouping.groups.len && stats->groups.len < groups_max)
        add_group(&grouping, &grouping.groups.at[done++]);
    stats->group_count = stats->groups.len + grouping.groups.len - done;
    free(grouping.pools.at);
    free(grouping.groups.at);
    free(grouping.earlier);
    free(grouping.allowances);
    gw_sorter_free(grouping.sorter);
    gw_map_fini(&grouping.pool_of_id);
    gw_map_fini(&grouping.group_of_id);
    return 0;
}
