#include "monitor/store/read/sieve.h"

#include "monitor/records/patterns.h"

#include <stdlib.h>

#define BIT(type) (1U << GW_OUT_##type)
#define TIMELINE (BIT(INTERVAL) | BIT(INFERRED))

/* Leaves out the types that lack a field that is asked about. */
static unsigned types_of(const struct gw_filter *filter)
{
    unsigned types = filter->records ? filter->records : GW_ALL_RECORDS;
    if (filter->certainties)
        types &= filter->certainties >> GW_INFERRED & 1 ? TIMELINE : BIT(INTERVAL);
    if (filter->model)
        types &= TIMELINE | BIT(INCOHERENCE);
    if (filter->tid_count || filter->comm_count)
        types &= TIMELINE | BIT(INCOHERENCE) | BIT(THREAD);
    if (filter->cpu_count)
        types &= TIMELINE | BIT(INCOHERENCE) | BIT(GAP) | BIT(RECOVERY);
    if (filter->gap)
        types &= BIT(INFERRED) | BIT(INCOHERENCE) | BIT(GAP) | BIT(RECOVERY);
    return types;
}

struct gw_sieve gw_sieve_of(const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx)
{
    struct gw_filter own = filter ? *filter : (struct gw_filter){ 0 };
    const bool is_any_time = !own.from_ns && !own.to_ns;
    own.records = types_of(&own);
    own.certainties = own.certainties ? own.certainties : UINT32_MAX;
    own.from_ns = is_any_time ? GW_TIME_MIN : GW_CLAMP(own.from_ns, GW_TIME_MIN, GW_TIME_MAX);
    own.to_ns = is_any_time ? GW_TIME_MAX : GW_CLAMP(own.to_ns, GW_TIME_MIN, GW_TIME_MAX);
    return (struct gw_sieve){ own, own.from_ns != GW_TIME_MIN || own.to_ns != GW_TIME_MAX,
                              own.tid_count || own.comm_count, on_record, ctx };
}

bool gw_sieve_takes_origin(const struct gw_sieve *sieve, const char *source, const char *trace)
{
    const struct gw_filter *filter = &sieve->filter;
    return (!filter->source || gw_name_matches(filter->source, source)) &&
           (!filter->trace || (trace && strcmp(filter->trace, trace) == 0));
}

bool gw_sieve_takes_cpu(const struct gw_sieve *sieve, uint32_t cpu)
{
    for (size_t i = 0; i < sieve->filter.cpu_count; i++)
        if (sieve->filter.cpus[i] == cpu)
            return true;
    return !sieve->filter.cpu_count;
}

/* What is read from a store has a NUL after its comm. */
static bool takes_thread(const struct gw_sieve *sieve, int64_t tid, const char *comm)
{
    for (size_t i = 0; tid != GW_NO_TID && i < sieve->filter.tid_count; i++)
        if (sieve->filter.tids[i] == tid)
            return true;
    for (size_t i = 0; comm && i < sieve->filter.comm_count; i++)
        if (gw_comm_matches(sieve->filter.comms[i], comm))
            return true;
    return !sieve->has_threads;
}

static bool takes_model(const struct gw_sieve *sieve, const char *model)
{
    for (size_t i = 0; i < sieve->filter.more_model_count; i++)
        if (strcmp(sieve->filter.more_models[i], model) == 0)
            return true;
    return !sieve->filter.model || strcmp(sieve->filter.model, model) == 0;
}

static bool takes_gap(const struct gw_sieve *sieve, uint64_t gap)
{
    return !sieve->filter.gap || sieve->filter.gap == gap;
}

bool gw_sieve_takes_lane(const struct gw_sieve *sieve, const struct gw_subject *subject)
{
    return takes_model(sieve, subject->model) && takes_thread(sieve, subject->tid, subject->comm);
}

bool gw_sieve_may_take_intervals(const struct gw_sieve *sieve, const struct gw_chunk_entry *entry)
{
    const struct gw_filter *filter = &sieve->filter;
    uint64_t models = filter->model ? gw_model_bit(filter->model) : UINT64_MAX;
    for (size_t i = 0; i < filter->more_model_count; i++)
        models |= gw_model_bit(filter->more_models[i]);
    if (filter->model && !(entry->models & models))
        return false;
    for (size_t i = 0; i < filter->tid_count; i++)
        if (filter->tids[i] >= entry->first_group && filter->tids[i] <= entry->last_group)
            return true;
    if (sieve->has_threads)
        return filter->comm_count && entry->last_group >= 0;
    return entry->first_group < GW_GROUP_RATES || entry->last_group > GW_GROUP_INFERRED;
}

/* Whether a chunk holds only the lanes of CPUs that are not asked for. */
static bool is_of_other_cpus(const struct gw_sieve *sieve, const struct gw_chunk_entry *entry)
{
    for (size_t i = 0; i < sieve->filter.cpu_count; i++)
        if (GW_GROUP_CPU(sieve->filter.cpus[i]) >= entry->first_group &&
            GW_GROUP_CPU(sieve->filter.cpus[i]) <= entry->last_group)
            return false;
    return sieve->filter.cpu_count && entry->last_group < GW_GROUP_RATES;
}

bool gw_sieve_may_take_chunk(const struct gw_sieve *sieve, const struct gw_chunk_entry *entry)
{
    const bool has_inferred = entry->first_group <= GW_GROUP_INFERRED && entry->last_group >= GW_GROUP_INFERRED;
    return gw_sieve_touches(sieve, entry->begin_ns, entry->end_ns + 1) && !is_of_other_cpus(sieve, entry) &&
           ((has_inferred && gw_sieve_wants(sieve, GW_OUT_INFERRED)) ||
            (gw_sieve_wants(sieve, GW_OUT_INTERVAL) && gw_sieve_may_take_intervals(sieve, entry)));
}

static bool takes_record(const struct gw_sieve *sieve, const struct gw_stored *stored)
{
    if (stored->type == GW_OUT_GAP) {
        const struct gw_gap *gap = stored->record;
        return gw_sieve_takes_cpu(sieve, gap->cpu) && takes_gap(sieve, gap->id);
    }
    if (stored->type == GW_OUT_RECOVERY) {
        const struct gw_recovery *recovery = stored->record;
        return gw_sieve_takes_cpu(sieve, recovery->cpu) && takes_gap(sieve, recovery->gap);
    }
    if (stored->type == GW_OUT_INCOHERENCE) {
        const struct gw_incoherence *found = stored->record;
        return gw_sieve_takes_cpu(sieve, found->cpu) && takes_gap(sieve, found->gap) &&
               gw_sieve_takes_lane(sieve, &found->subject);
    }
    const struct gw_thread_totals *totals = stored->record;
    return stored->type != GW_OUT_THREAD || takes_thread(sieve, totals->tid, totals->comm);
}

void gw_sieve_record(struct gw_sieve *sieve, const struct gw_stored *stored)
{
    const bool is_in_time =
        !sieve->has_window || stored->type == GW_OUT_SOURCE ||
        (stored->begin_ns <= stored->end_ns && gw_sieve_touches(sieve, stored->begin_ns, stored->end_ns));
    if (is_in_time && gw_sieve_wants(sieve, stored->type) && takes_record(sieve, stored))
        sieve->is_stopped = !sieve->on_record(sieve->ctx, stored);
}

static void give_intervals(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_lane_run *run)
{
    struct gw_interval interval = { .subject = run->subject };
    while (!sieve->is_stopped && gw_run_interval(run, &interval) != GW_NONE)
        if (gw_sieve_touches(sieve, interval.begin_ns, interval.end_ns) &&
            sieve->filter.certainties >> interval.certainty & 1 && gw_sieve_takes_cpu(sieve, interval.subject.cpu))
            sieve->is_stopped =
                !sieve->on_record(sieve->ctx, &(struct gw_stored){ GW_OUT_INTERVAL, origin, interval.begin_ns,
                                                                   interval.end_ns, &interval });
}

static void give_inferred(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_lane_run *run)
{
    struct gw_inferred_room room = { 0 };
    const struct gw_inferred *inferred = &room.inferred;
    const struct gw_guess *guess = &inferred->guess;
    while (!sieve->is_stopped && gw_run_inferred(run, &room))
        if (gw_sieve_touches(sieve, guess->time_ns, guess->time_ns) && gw_sieve_takes_cpu(sieve, guess->cpu) &&
            takes_gap(sieve, guess->gap) && takes_model(sieve, inferred->subject.model) &&
            (takes_thread(sieve, inferred->tid, NULL) ||
             takes_thread(sieve, inferred->subject.tid, inferred->subject.comm)))
            sieve->is_stopped = !sieve->on_record(
                sieve->ctx, &(struct gw_stored){ GW_OUT_INFERRED, origin, guess->time_ns, guess->time_ns, inferred });
    free(room.literals.at);
}

void gw_sieve_run(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_lane_run *run)
{
    if (!gw_sieve_touches(sieve, run->begin_ns, run->end_ns + 1))
        return;
    if (run->kind == GW_RUN_INFERRED && gw_sieve_wants(sieve, GW_OUT_INFERRED))
        give_inferred(sieve, origin, run);
    else if (run->kind == GW_RUN_INTERVALS && gw_sieve_wants(sieve, GW_OUT_INTERVAL) &&
             gw_sieve_takes_lane(sieve, &run->subject))
        give_intervals(sieve, origin, run);
}

void gw_sieve_level(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_level *level)
{
    for (size_t i = 0; i < level->head.chunks.len && !sieve->is_stopped; i++) {
        if (!gw_sieve_may_take_chunk(sieve, &level->head.chunks.at[i]))
            continue;
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        while (!sieve->is_stopped && gw_run_next(&run, &chunk))
            gw_sieve_run(sieve, origin, &run);
        if (!gw_level_check(level, &chunk))
            return;
    }
}
