#include "monitor/store/read/repairs.h"

#include <stdlib.h>

#define LOOK_BACK_NS (60 * GW_NS_PER_S) /* For the repair of one incoherence. */

static uint64_t within(const struct gw_origin *origin, uint64_t hash)
{
    hash = gw_hash(hash, gw_hash_bytes(origin->source, strlen(origin->source)));
    return origin->trace ? gw_hash(hash, gw_hash_bytes(origin->trace, strlen(origin->trace))) : hash;
}

static uint64_t hash_detail(const struct gw_datum *detail)
{
    return detail->name && detail->kind <= GW_FIELD_TEXT ? gw_value_hash(1, detail->kind, &detail->value) : 0;
}

static bool add_incoherence(void *ctx, const struct gw_stored *stored)
{
    struct gw_derived_repairs *repairs = ctx;
    const struct gw_incoherence *found = stored->record;
    struct gw_derived_repair *repair = GW_PUSH(repairs->list);
    *repair = (struct gw_derived_repair){ gw_standing_of(&found->subject, found->state, &found->detail),
                                          hash_detail(&found->detail),
                                          within(stored->origin, gw_incoherence_id(found)),
                                          found->time_ns,
                                          GW_TIME_MIN,
                                          .links.are_known = true };
    repair->believed.instance = within(stored->origin, repair->believed.instance);
    return true;
}

static int order(const struct gw_derived_repair *repair, uint64_t instance, int64_t time_ns)
{
    return repair->believed.instance != instance ? GW_ORDER(repair->believed.instance, instance)
                                                 : GW_ORDER(repair->time_ns, time_ns);
}

static int by_instance(const void *left, const void *right)
{
    const struct gw_derived_repair *other = right;
    return order(left, other->believed.instance, other->time_ns);
}

/* The instance's first incoherence from a time on, or NULL. */
static struct gw_derived_repair *next_of(const struct gw_derived_repairs *repairs, uint64_t instance, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = repairs->list.len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (order(&repairs->list.at[middle], instance, time_ns) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < repairs->list.len && repairs->list.at[low].believed.instance == instance ? &repairs->list.at[low]
                                                                                          : NULL;
}

/* What was inferred before the instance was last certain to be in the believed state is no part of the repair. */
static bool add_interval(void *ctx, const struct gw_stored *stored)
{
    const struct gw_interval *interval = stored->record;
    const struct gw_standing standing = gw_standing_of(&interval->subject, interval->state, &interval->detail);
    struct gw_derived_repair *repair = next_of(ctx, within(stored->origin, standing.instance), interval->end_ns);
    if (repair && repair->believed.state == standing.state && repair->detail == hash_detail(&interval->detail))
        repair->agreed_ns = GW_MAX(repair->agreed_ns, interval->begin_ns);
    return true;
}

static bool add_inferred(void *ctx, const struct gw_stored *stored)
{
    const struct gw_inferred *inferred = stored->record;
    const int64_t time_ns = inferred->guess.time_ns;
    struct gw_standing steps[GW_STEPS_MAX];
    for (size_t i = 0, count = gw_inferred_steps(inferred, steps); i < count; i++) {
        struct gw_derived_repair *repair = next_of(ctx, within(stored->origin, steps[i].instance), time_ns);
        if (repair && time_ns >= repair->agreed_ns)
            gw_links_add(&repair->links, gw_inferred_id(inferred), time_ns, steps[i].state == repair->believed.state);
    }
    return true;
}

int gw_repairs_derive(struct gw_derived_repairs *repairs, struct gw_store_reader *reader, struct gw_filter filter,
                      struct gw_error *err)
{
    filter.records = 1U << GW_OUT_INCOHERENCE;
    if (gw_store_read(reader, &filter, add_incoherence, repairs, err) < 0)
        return -1;
    if (!repairs->list.len)
        return 0;
    qsort(repairs->list.at, repairs->list.len, sizeof *repairs->list.at, by_instance);
    for (uint32_t i = 0; i < repairs->list.len; i++)
        gw_map_put(&repairs->index_of_key, repairs->list.at[i].key, i);
    filter.records = 1U << GW_OUT_INTERVAL;
    filter.certainties = 1U << GW_CERTAIN;
    if (gw_store_read(reader, &filter, add_interval, repairs, err) < 0)
        return -1;
    filter.records = 1U << GW_OUT_INFERRED;
    filter.certainties = 0;
    filter.model = NULL; /* A switch repairs a CPU as well as its threads. */
    return gw_store_read(reader, &filter, add_inferred, repairs, err);
}

const struct gw_links *gw_repairs_find(const struct gw_derived_repairs *repairs, const struct gw_origin *origin,
                                       const struct gw_incoherence *incoherence)
{
    const uint32_t index = gw_map_get(&repairs->index_of_key, within(origin, gw_incoherence_id(incoherence)));
    return index == GW_NONE ? NULL : &repairs->list.at[index].links;
}

void gw_repairs_fini(struct gw_derived_repairs *repairs)
{
    free(repairs->list.at);
    gw_map_fini(&repairs->index_of_key);
}

struct search {
    struct gw_links links;
    const struct gw_origin *origin;
    gw_stored_fn *on_record;
    void *ctx;
};

static bool give_if_linked(void *ctx, const struct gw_stored *stored)
{
    const struct search *search = ctx;
    const uint64_t id = gw_inferred_id(stored->record);
    for (size_t i = 0; i < search->links.count; i++)
        if (search->links.ids[i] == id && strcmp(stored->origin->source, search->origin->source) == 0)
            return search->on_record(search->ctx, stored);
    return true;
}

int gw_store_repair(struct gw_store_reader *reader, const struct gw_origin *origin,
                    const struct gw_incoherence *incoherence, gw_stored_fn *on_record, void *ctx, struct gw_error *err)
{
    struct search search = { incoherence->links, origin, on_record, ctx };
    struct gw_filter filter = { .to_ns = incoherence->time_ns + 1, .trace = origin->trace };
    if (!search.links.are_known) {
        struct gw_derived_repairs repairs = { 0 };
        struct gw_filter own = filter;
        own.from_ns = incoherence->time_ns - LOOK_BACK_NS;
        own.model = incoherence->subject.model;
        own.tids = &incoherence->subject.tid;
        own.tid_count = incoherence->subject.tid != GW_NO_TID;
        const int rc = gw_repairs_derive(&repairs, reader, own, err);
        const struct gw_links *links = gw_repairs_find(&repairs, origin, incoherence);
        search.links = links ? *links : search.links;
        gw_repairs_fini(&repairs);
        if (rc < 0)
            return -1;
    }
    filter.records = 1U << GW_OUT_INFERRED;
    filter.from_ns = search.links.from_ns;
    return search.links.count ? gw_store_read(reader, &filter, give_if_linked, &search, err) : 0;
}
