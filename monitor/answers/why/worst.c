#include "monitor/answers/why/worst.h"

#include "monitor/records/patterns.h"

#include <stdlib.h>

#define REACH_NS (2 * GW_PERIOD_NS_DEFAULT) /* How far past a window the rest of a stay is looked for. */

/* Where the intervals of one instance have got to. */
struct lane {
    uint64_t state; /* A hash of it, with its detail. */
    int64_t begin_ns, end_ns;
    int64_t known_ns; /* How much of the stay is known, from its start on. */
    bool is_wanted;   /* The stay is of the kind that is sought, and its start was seen. */
    bool is_known, is_asleep, has_run;
    char *state_name, *name; /* Of a wanted stay that has not ended. */
};

struct search {
    const char *model, *pattern;
    bool is_of_wakeups;
    int64_t from_ns, to_ns;
    GW_VECTOR(struct lane) lanes;
    struct gw_map index_of_lane;
    struct gw_found_stay *found;
    struct gw_arena *arena;
    /* Intervals come in runs of one instance. */
    const struct gw_origin *last_origin;
    int64_t last_tid;
    uint32_t last_index;
};

static struct lane *lane_of(struct search *search, const struct gw_origin *origin, const struct gw_interval *interval)
{
    const struct gw_subject *subject = &interval->subject;
    if (origin == search->last_origin && subject->tid == search->last_tid && subject->key.kind == GW_FIELD_OTHER)
        return &search->lanes.at[search->last_index];
    const uint64_t key = gw_hash(gw_standing_of(subject, NULL, &interval->detail).instance, (uintptr_t)origin);
    if (gw_map_get(&search->index_of_lane, key) == GW_NONE) {
        gw_map_put(&search->index_of_lane, key, (uint32_t)search->lanes.len);
        *GW_PUSH(search->lanes) = (struct lane){ .end_ns = GW_TIME_MIN };
    }
    search->last_origin = origin;
    search->last_tid = subject->tid;
    search->last_index = gw_map_get(&search->index_of_lane, key);
    return &search->lanes.at[search->last_index];
}

static const char *keep(struct search *search, const char *text)
{
    return text ? gw_arena_strdup(search->arena, text) : NULL;
}

static void end_stay(struct search *search, struct lane *lane, const struct gw_stored *stored, const char *state,
                     const char *name)
{
    struct gw_found_stay *found = search->found;
    const bool is_longer = lane->end_ns - lane->begin_ns > found->span.end_ns - found->span.begin_ns;
    const int64_t tid = ((const struct gw_interval *)stored->record)->subject.tid;
    if (lane->is_wanted && lane->begin_ns < search->to_ns && lane->end_ns > search->from_ns &&
        (lane->known_ns == found->known_ns ? is_longer : lane->known_ns > found->known_ns))
        *found = (struct gw_found_stay){ { keep(search, stored->origin->source), keep(search, stored->origin->trace),
                                           tid, lane->begin_ns, lane->end_ns, search->model },
                                         keep(search, state),
                                         keep(search, name),
                                         lane->is_known,
                                         lane->known_ns };
    lane->is_wanted = false;
}

static void extend(struct lane *lane, const struct gw_interval *interval)
{
    lane->is_known &= gw_is_known(interval->certainty);
    lane->end_ns = interval->end_ns;
    if (lane->is_known || lane->begin_ns == interval->begin_ns)
        lane->known_ns = lane->is_known ? lane->end_ns - lane->begin_ns : 0;
}

static void take_thread(struct search *search, struct lane *lane, const struct gw_stored *stored)
{
    const struct gw_interval *interval = stored->record;
    const char *state = interval->state ? interval->state : "";
    const bool touches = interval->begin_ns == lane->end_ns, is_runnable = strcmp(state, "runnable") == 0;
    if (touches && lane->is_wanted && strcmp(state, "running") == 0) {
        lane->is_known &= interval->edges & GW_STAY_BEGINS || !(interval->edges & GW_EDGES_TOLD);
        end_stay(search, lane, stored, NULL, NULL);
    }
    const bool has_waker = interval->causes && interval->causes->waker.kind;
    const bool is_recorded =
        has_waker && (interval->wait == GW_WAIT_WAKEUP || (interval->wait == GW_WAIT_DOUBTED_WAKEUP && lane->has_run));
    /* Format 1 shows a wake-up only as the end of a certain sleep. */
    if (is_runnable && (is_recorded || (!(interval->edges & GW_EDGES_TOLD) && touches && lane->is_asleep))) {
        lane->is_known = true;
        lane->begin_ns = interval->begin_ns;
        lane->is_wanted = true;
    } else {
        lane->is_wanted &= is_runnable && touches && !has_waker && !(interval->edges & GW_STAY_BEGINS);
    }
    extend(lane, interval);
    lane->has_run |= interval->edges & GW_STAY_BEGINS && !is_runnable;
    lane->is_asleep = gw_is_known(interval->certainty) && strcmp(state, "blocked") == 0;
    if (interval->edges & GW_STAY_ENDS)
        end_stay(search, lane, stored, NULL, NULL);
}

static bool is_sought(const struct search *search, const char *state, const char *name)
{
    if (!search->pattern)
        return strcmp(state, "none") != 0 && strcmp(state, "idle") != 0 && strcmp(state, "free") != 0;
    return gw_name_matches(search->pattern, state) ||
           (name && gw_name_matches(search->pattern, name) && is_sought(&(struct search){ 0 }, state, NULL));
}

static void take_stay(struct search *search, struct lane *lane, const struct gw_stored *stored)
{
    const struct gw_interval *interval = stored->record;
    const char *state = interval->state ? interval->state : "";
    const char *name = interval->detail.kind == GW_FIELD_TEXT ? interval->detail.value.text : interval->name;
    const bool touches = interval->begin_ns == lane->end_ns, is_told = interval->edges & GW_EDGES_TOLD;
    uint64_t hash = gw_hash_bytes(state, strlen(state));
    if (interval->detail.kind == GW_FIELD_TEXT)
        hash = gw_value_hash(hash, GW_FIELD_TEXT, &interval->detail.value);
    if (!touches || hash != lane->state || interval->edges & GW_STAY_BEGINS) {
        const bool is_recorded =
            is_told ? interval->edges & GW_STAY_BEGINS : touches && gw_is_known(interval->certainty);
        lane->is_known &= is_recorded;
        if (touches)
            end_stay(search, lane, stored, lane->state_name, lane->name);
        lane->is_wanted = (is_recorded || touches) && interval->state && is_sought(search, state, name);
        lane->is_known = is_recorded;
        lane->begin_ns = interval->begin_ns;
        lane->state = hash;
    }
    extend(lane, interval);
    if (interval->edges & GW_STAY_ENDS)
        end_stay(search, lane, stored, state, name);
    if (!lane->is_wanted)
        return;
    free(lane->state_name);
    free(lane->name);
    lane->state_name = gw_strdup(state);
    lane->name = name ? gw_strdup(name) : NULL;
}

static bool take_interval(void *ctx, const struct gw_stored *stored)
{
    struct search *search = ctx;
    struct lane *lane = lane_of(search, stored->origin, stored->record);
    (search->is_of_wakeups ? take_thread : take_stay)(search, lane, stored);
    return true;
}

int gw_worst_find(struct gw_store_reader *reader, const struct gw_filter *filter, const char *pattern,
                  struct gw_found_stay *found, struct gw_arena *arena, struct gw_error *err)
{
    struct search search = { filter->model, pattern,     strcmp(filter->model, "thread") == 0,
                             GW_TIME_MIN,   GW_TIME_MAX, .found = found,
                             .arena = arena };
    struct gw_filter own = *filter;
    own.records = 1U << GW_OUT_INTERVAL;
    if (own.from_ns || own.to_ns) {
        search.from_ns = own.from_ns;
        search.to_ns = own.to_ns;
        own.from_ns = gw_add_ns(own.from_ns, -REACH_NS);
        own.to_ns = gw_add_ns(own.to_ns, REACH_NS);
    }
    *found = (struct gw_found_stay){ 0 };
    const int rc = gw_store_read(reader, &own, take_interval, &search, err);
    for (size_t i = 0; i < search.lanes.len; i++) {
        free(search.lanes.at[i].state_name);
        free(search.lanes.at[i].name);
    }
    free(search.lanes.at);
    gw_map_fini(&search.index_of_lane);
    return rc;
}
