/* Finds the slowest stays. Each part knows its longest, so only the slices that can hold one are measured again. */
#include "monitor/answers/stats/stock.h"

#include <stdlib.h>

/* Those that did happen, by the least that they lasted. Those that an event or the repair points to, by the most. And
 * the longest of the rest, on which the upper bound of the maximum may rest. */
enum list { KNOWN, POSSIBLE, ROOM, LIST_COUNT };

#define FIRST_PARTS 2 /* Of a strand. One of them has the stay that the window starts in. */

struct entry {
    uint32_t trace, lane, name; /* The lane is GW_NONE if the stay can be of any. */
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

static size_t places_in(const struct search *search, enum list list)
{
    return list == ROOM ? 1 : search->count;
}

static int64_t rank_ns(enum list list, const struct entry *entry)
{
    return list == KNOWN ? entry->ns.min : entry->ns.max;
}

/* What a stay must exceed to get on the list. */
static int64_t bar_ns(const struct search *search, enum list list)
{
    const size_t len = search->lists[list].len;
    return len == places_in(search, list) ? rank_ns(list, &search->lists[list].at[len - 1]) : 0;
}

static void offer(struct search *search, enum list list, const struct entry *entry)
{
    if (rank_ns(list, entry) <= bar_ns(search, list))
        return;
    if (search->lists[list].len < places_in(search, list))
        (void)GW_PUSH(search->lists[list]);
    struct entry *at = &search->lists[list].at[search->lists[list].len - 1];
    for (; at > search->lists[list].at && rank_ns(list, at - 1) < rank_ns(list, entry); at--)
        *at = at[-1];
    *at = *entry;
}

static void end_stretch(struct search *search)
{
    if (search->stretch.lane != GW_NONE)
        offer(search, search->is_suspect ? POSSIBLE : ROOM, &search->stretch);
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
    const int64_t least_ns = is_known || stay->kind == GW_STAY_BOUNDED ? stay->least_ns : 0;
    const struct gw_stats_question *question = stock->question;
    if (stay->kind == GW_STAY_GUESSED || stay->kind == GW_STAY_OPEN || most_ns <= bar_ns(search, KNOWN) ||
        (question->is_seen_only && !name) || (question->begun_before_ns && stay->begin_ns >= question->begun_before_ns))
        return;
    const uint32_t lane = gw_stock_find_lane(stock, search->trace, stay->lane->tid, stay->lane->key);
    if (lane == GW_NONE || !gw_stock_chooses(stock, &stock->lanes.at[lane], name))
        return;
    struct entry entry = { .trace = search->trace,
                           .lane = lane,
                           .name = name ? gw_meter_name(&stock->names, name) : GW_NONE,
                           .begin_ns = stay->begin_ns,
                           .end_ns = stay->end_ns,
                           .ns = { least_ns, GW_CLAMP(stay->guess_ns, least_ns, most_ns), most_ns },
                           .certainty = !least_ns                     ? GW_UNKNOWN
                                        : stay->kind != GW_STAY_EXACT ? GW_INFERRED
                                        : stay->is_recovered          ? GW_RECOVERED
                                                                      : GW_CERTAIN };
    offer(search, KNOWN, &entry);
    if (!is_known)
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
    const size_t needed = list == KNOWN ? search->count : 3 * places_in(search, list);
    GW_VECTOR(struct candidate) candidates = { 0 };
    int64_t least_ns = list == KNOWN ? 0 : bar_ns(search, KNOWN);
    GW_RESERVE(candidates, 2 * needed);
    for (size_t i = 0; i < stock->strands.len; i++) {
        const struct gw_strand *strand = &stock->strands.at[i];
        if (!strand->is_chosen || (stock->question->is_seen_only && strand->name == GW_NONE))
            continue;
        for (size_t k = 0; k < GW_MIN(strand->parts.len, stock->question->begun_before_ns ? FIRST_PARTS : SIZE_MAX);
             k++) {
            const struct gw_stock_part *part = &strand->parts.at[k];
            const int64_t ns = list == KNOWN ? part->longest_ns : list == POSSIBLE ? part->suspect_ns : part->room_ns;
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
    const struct gw_stock_lane any = { entry->trace, GW_NONE, GW_NO_TID };
    const struct gw_stock_lane *lane = entry->lane == GW_NONE ? &any : &stock->lanes.at[entry->lane];
    struct gw_slow_stay *stay = GW_PUSH(stock->stats->slowest);
    *stay = (struct gw_slow_stay){ gw_stock_label(stock, lane,
                                                  entry->name == GW_NONE ? NULL : &stock->names.names.at[entry->name]),
                                   entry->begin_ns, entry->end_ns, entry->ns, entry->certainty };
    if (entry->ns.min == entry->ns.max)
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

/* Puts what the upper bound rests on at the head of the possible ones. */
static void offer_room(struct search *search)
{
    const struct gw_stock *stock = search->stock;
    const bool takes_any = !stock->question->is_seen_only && !stock->question->begun_before_ns;
    for (uint32_t i = 0; takes_any && i < stock->traces.len; i++) {
        const struct gw_lost *room = &stock->traces.at[i].free_room;
        offer(search, ROOM,
              &(struct entry){ .trace = i,
                               .lane = GW_NONE,
                               .name = GW_NONE,
                               .begin_ns = room->begin_ns,
                               .end_ns = room->end_ns,
                               .ns = { .max = room->end_ns - room->begin_ns },
                               .certainty = GW_UNKNOWN });
    }
    if (bar_ns(search, ROOM) > (search->lists[POSSIBLE].len ? search->lists[POSSIBLE].at->ns.max : 0))
        offer(search, POSSIBLE, search->lists[ROOM].at);
}

/* A stay that is on both lists ends up beside itself. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->ns.max != b->ns.max       ? GW_ORDER(b->ns.max, a->ns.max)
           : a->ns.min != b->ns.min     ? GW_ORDER(b->ns.min, a->ns.min)
           : a->begin_ns != b->begin_ns ? GW_ORDER(a->begin_ns, b->begin_ns)
                                        : GW_ORDER(a->lane, b->lane);
}

int gw_stock_slowest(struct gw_stock *stock, struct gw_error *err)
{
    struct search search = { stock, GW_MIN(stock->question->slowest, GW_SLOWEST_MAX), .stretch.lane = GW_NONE };
    int rc = 0;
    for (enum list list = 0; list < LIST_COUNT && rc == 0; list++)
        rc = fill(&search, list, err);
    offer_room(&search);
    const int64_t known_ns = bar_ns(&search, KNOWN);
    for (size_t i = 0; i < search.lists[POSSIBLE].len && search.lists[POSSIBLE].at[i].ns.max > known_ns; i++)
        *GW_PUSH(search.lists[KNOWN]) = search.lists[POSSIBLE].at[i];
    if (search.lists[KNOWN].len)
        qsort(search.lists[KNOWN].at, search.lists[KNOWN].len, sizeof(struct entry), compare_entries);
    const struct entry *all = search.lists[KNOWN].at;
    for (size_t i = 0; i < search.lists[KNOWN].len && rc == 0; i++)
        if (!i || compare_entries(&all[i - 1], &all[i]) != 0)
            rc = publish(&search, &all[i], err);
    for (enum list list = 0; list < LIST_COUNT; list++)
        free(search.lists[list].at);
    gw_map_fini(&search.measured);
    return rc;
}

static bool is_of(const struct gw_slow_stay *stay, const char *source)
{
    return !source || strcmp(stay->label.source, source) == 0;
}

const struct gw_slow_stay *gw_stats_worst(const struct gw_stats *stats, const char *source)
{
    const struct gw_slow_stay *worst = NULL;
    for (size_t i = 0; i < stats->slowest.len; i++) {
        const struct gw_slow_stay *stay = &stats->slowest.at[i];
        if (is_of(stay, source) && stay->duration_ns.min > (worst ? worst->duration_ns.min : 0))
            worst = stay;
    }
    return worst;
}

const struct gw_slow_stay *gw_stats_worst_possible(const struct gw_stats *stats, const char *source)
{
    for (size_t i = 0; i < stats->slowest.len; i++)
        if (is_of(&stats->slowest.at[i], source))
            return &stats->slowest.at[i];
    return NULL;
}
