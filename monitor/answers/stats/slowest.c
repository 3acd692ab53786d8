/* Finds the slowest stays. Each part knows its longest, so only the slices that can hold one are measured again. */
#include "monitor/answers/stats/stock.h"

#include <stdlib.h>

enum list { KNOWN, POSSIBLE, LIST_COUNT };

struct entry {
    uint32_t lane, name;
    int64_t begin_ns, end_ns;
    struct gw_range ns;
    enum gw_certainty certainty;
};

struct candidate {
    int64_t ns;
    uint32_t lane, slice;
};

struct search {
    struct gw_stock *stock;
    size_t count;
    GW_VECTOR(struct entry) lists[LIST_COUNT]; /* Longest first. */
    struct gw_map measured;                    /* The slices and threads that have been. */
    uint32_t trace;
    struct entry
        stretch; /* The stays that one stretch may hold are told as one. Its lane is GW_NONE if there is none. */
    bool is_suspect;
};

/* What a stay must exceed to get on the list. */
static int64_t bar_ns(const struct search *search, enum list list)
{
    return search->lists[list].len == search->count ? search->lists[list].at[search->count - 1].ns.max : 0;
}

static void offer(struct search *search, enum list list, const struct entry *entry)
{
    if (entry->ns.max <= bar_ns(search, list))
        return;
    if (search->lists[list].len < search->count)
        (void)GW_PUSH(search->lists[list]);
    struct entry *at = &search->lists[list].at[search->lists[list].len - 1];
    for (; at > search->lists[list].at && at[-1].ns.max < entry->ns.max; at--)
        *at = at[-1];
    *at = *entry;
}

static void end_stretch(struct search *search)
{
    if (search->stretch.lane != GW_NONE && search->is_suspect)
        offer(search, POSSIBLE, &search->stretch);
    search->stretch.lane = GW_NONE;
}

static void add_to_stretch(struct search *search, const struct entry *entry, bool is_suspect)
{
    struct entry *stretch = &search->stretch;
    if (stretch->lane != entry->lane || entry->begin_ns >= stretch->end_ns) {
        end_stretch(search);
        *stretch = *entry;
        search->is_suspect = is_suspect;
    } else if (entry->ns.max > stretch->ns.max) {
        const struct entry shorter = *stretch;
        *stretch = *entry;
        stretch->name = entry->name == GW_NONE ? shorter.name : entry->name;
    }
    search->is_suspect |= is_suspect;
}

static void on_stay(void *ctx, const struct gw_stay *stay, const struct gw_stay_name *name)
{
    struct search *search = ctx;
    struct gw_stock *stock = search->stock;
    const bool is_known = stay->kind == GW_STAY_EXACT || (stay->kind == GW_STAY_UNPROVED && stay->least_ns);
    const int64_t most_ns = stay->end_ns - stay->begin_ns;
    if (stay->kind == GW_STAY_GUESSED || stay->kind == GW_STAY_OPEN ||
        most_ns <= bar_ns(search, is_known ? KNOWN : POSSIBLE))
        return;
    const uint32_t lane = gw_stock_find_lane(stock, search->trace, stay->lane->tid, stay->lane->key);
    if (lane == GW_NONE || !gw_stock_chooses(stock, &stock->lanes.at[lane], name))
        return;
    const int64_t least_ns = is_known || stay->kind == GW_STAY_BOUNDED ? stay->least_ns : 0;
    struct entry entry = { lane,
                           name ? gw_meter_name(&stock->names, name) : GW_NONE,
                           stay->begin_ns,
                           stay->end_ns,
                           { least_ns, GW_CLAMP(stay->guess_ns, least_ns, most_ns), most_ns },
                           !is_known                        ? GW_UNKNOWN
                           : stay->kind == GW_STAY_UNPROVED ? GW_INFERRED
                           : stay->is_recovered             ? GW_RECOVERED
                                                            : GW_CERTAIN };
    if (is_known)
        offer(search, KNOWN, &entry);
    else
        add_to_stretch(search, &entry, name || stay->guess_ns || gw_question_suspects_all(stock->question));
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->ns != b->ns       ? GW_ORDER(b->ns, a->ns)
           : a->lane != b->lane ? GW_ORDER(a->lane, b->lane)
                                : GW_ORDER(a->slice, b->slice);
}

static int measure_again(struct search *search, const struct candidate *candidate, struct gw_error *err)
{
    const struct gw_stock_lane *lane = &search->stock->lanes.at[candidate->lane];
    const uint64_t id = gw_hash(gw_hash(lane->trace, (uint64_t)candidate->slice << 32), (uint64_t)lane->tid);
    if (gw_map_get(&search->measured, id) != GW_NONE)
        return 0;
    gw_map_put(&search->measured, id, 0);
    search->trace = lane->trace;
    const int rc = gw_store_stays_list(search->stock->traces.at[lane->trace].stays, candidate->slice, lane->tid,
                                       on_stay, search, err);
    end_stretch(search);
    return rc;
}

static int fill(struct search *search, enum list list, struct gw_error *err)
{
    const struct gw_stock *stock = search->stock;
    /* One stretch can be the longest of three parts: that of its first stay, of its last, and of the hidden ones. */
    const size_t needed = list == KNOWN ? search->count : 3 * search->count;
    GW_VECTOR(struct candidate) candidates = { 0 };
    int64_t least_ns = list == KNOWN ? 0 : bar_ns(search, KNOWN);
    GW_RESERVE(candidates, 2 * needed);
    for (size_t i = 0; i < stock->strands.len; i++) {
        const struct gw_strand *strand = &stock->strands.at[i];
        for (size_t k = 0; strand->is_chosen && k < strand->parts.len; k++) {
            const struct gw_stock_part *part = &strand->parts.at[k];
            const int64_t ns = list == KNOWN ? part->longest_ns : part->suspect_ns;
            if (ns > least_ns)
                *GW_PUSH(candidates) = (struct candidate){ ns, strand->lane, part->slice };
            if (candidates.len < 2 * needed)
                continue;
            qsort(candidates.at, candidates.len, sizeof *candidates.at, compare_candidates);
            least_ns = candidates.at[(candidates.len = needed) - 1].ns;
        }
    }
    qsort(candidates.at, candidates.len, sizeof *candidates.at, compare_candidates);
    int rc = 0;
    for (size_t i = 0; i < candidates.len && candidates.at[i].ns > bar_ns(search, list) && rc == 0; i++)
        rc = measure_again(search, &candidates.at[i], err);
    free(candidates.at);
    return rc;
}

struct blame {
    struct gw_slow_stay *stay;
    int64_t covered_ns;
};

static bool blame_gap(void *ctx, const struct gw_stored *stored)
{
    struct blame *blame = ctx;
    const struct gw_gap *gap = stored->record;
    struct gw_slow_stay *stay = blame->stay;
    const int64_t covered_ns = GW_MIN(gap->end_ns, stay->end_ns) - GW_MAX(gap->begin_ns, stay->begin_ns);
    if (!stay->gap_count++ || covered_ns > blame->covered_ns) {
        blame->covered_ns = covered_ns;
        stay->gap = gap->id;
        stay->gap_ns = gap->begin_ns;
    }
    return true;
}

static int publish(struct search *search, const struct entry *entry, struct gw_error *err)
{
    struct gw_stock *stock = search->stock;
    const struct gw_stock_lane *lane = &stock->lanes.at[entry->lane];
    struct gw_slow_stay *stay = GW_PUSH(stock->stats->slowest);
    *stay = (struct gw_slow_stay){ gw_stock_label(stock, lane,
                                                  entry->name == GW_NONE ? NULL : &stock->names.names.at[entry->name]),
                                   entry->begin_ns, entry->end_ns, entry->ns, entry->certainty };
    if (entry->certainty != GW_UNKNOWN)
        return 0;
    const struct gw_filter filter = { 1U << GW_OUT_GAP,
                                      .from_ns = entry->begin_ns,
                                      entry->end_ns,
                                      stay->label.source,
                                      stay->label.trace,
                                      .cpus = &lane->cpu,
                                      .cpu_count = stock->stats->measure.is_per_cpu };
    return gw_store_read(stock->store, &filter, blame_gap, &(struct blame){ stay }, err);
}

static bool has_unlisted_room(const struct search *search)
{
    const struct gw_stock *stock = search->stock;
    const int64_t listed_ns = stock->stats->slowest.len ? stock->stats->slowest.at[0].duration_ns.max : 0;
    for (size_t i = 0; i < stock->strands.len; i++)
        if (stock->strands.at[i].is_chosen && stock->strands.at[i].extremes.room_ns > listed_ns)
            return true;
    return false;
}

int gw_stock_slowest(struct gw_stock *stock, struct gw_error *err)
{
    struct search search = { stock, GW_MIN(stock->question->slowest, GW_SLOWEST_MAX), .stretch.lane = GW_NONE };
    int rc = fill(&search, KNOWN, err);
    rc = rc < 0 ? rc : fill(&search, POSSIBLE, err);
    const struct entry *known = search.lists[KNOWN].at, *possible = search.lists[POSSIBLE].at;
    size_t known_left = search.lists[KNOWN].len, possible_left = search.lists[POSSIBLE].len;
    while (possible_left && possible[possible_left - 1].ns.max <= bar_ns(&search, KNOWN))
        possible_left--;
    while (rc == 0 && known_left + possible_left) {
        const bool is_known = known_left && (!possible_left || known->ns.max >= possible->ns.max);
        rc = publish(&search, is_known ? known++ : possible++, err);
        --*(is_known ? &known_left : &possible_left);
    }
    if (has_unlisted_room(&search))
        *GW_PUSH(stock->stats->notes) = "the upper bounds also allow for stays that no event points to; the slowest "
                                        "include those only for threads that are chosen";
    for (enum list list = 0; list < LIST_COUNT; list++)
        free(search.lists[list].at);
    gw_map_fini(&search.measured);
    return rc;
}
