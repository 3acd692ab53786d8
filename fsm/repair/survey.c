#include "fsm/repair/survey.h"

#include <stdlib.h>

#define RECORDS_MAX 131072
#define RECORDS_AFTER_PER_CPU 4096
#define RECORDS_AFTER_MAX 16384
#define LATER_SIGHTINGS_MAX 3
#define RUNS_AFTER_MAX 128
#define HOLES_READ_PER_CPU 8

uint32_t gw_survey_candidate(struct gw_survey *survey, uint32_t thread)
{
    uint32_t index = thread == GW_NONE ? GW_NONE : survey->candidate_of_thread.at[thread];
    if (index != GW_NONE || thread == GW_NONE || survey->candidates.len == GW_CANDIDATES_MAX)
        return index;
    index = survey->candidate_of_thread.at[thread] = (uint32_t)survey->candidates.len;
    *GW_PUSH(survey->candidates) = (struct gw_candidate){ .thread = thread, .first = GW_NONE, .last = GW_NONE };
    return index;
}

static void sight(struct gw_survey *survey, uint32_t thread, const struct gw_record *record, uint8_t kind,
                  uint32_t way_out, uint32_t cpu)
{
    const uint32_t index = gw_is_thread(thread) ? gw_survey_candidate(survey, thread) : GW_NONE;
    if (index == GW_NONE || survey->candidates.at[index].later_count == LATER_SIGHTINGS_MAX)
        return;
    struct gw_candidate *candidate = &survey->candidates.at[index];
    const uint32_t at = (uint32_t)survey->sightings.len;
    *GW_PUSH(survey->sightings) =
        (struct gw_sighting){ record->time_ns, GW_NONE, (uint16_t)cpu, kind, (uint8_t)way_out };
    *(candidate->last == GW_NONE ? &candidate->first : &survey->sightings.at[candidate->last].next) = at;
    candidate->last = at;
    candidate->later_count += record->time_ns >= survey->end_ns;
}

/* Returns whether the thread's later calls can add anything. */
static bool note_own(struct gw_survey *survey, uint32_t thread, const struct gw_record *record)
{
    const uint32_t index = gw_is_thread(thread) ? gw_survey_candidate(survey, thread) : GW_NONE;
    if (index == GW_NONE)
        return false;
    struct gw_candidate *candidate = &survey->candidates.at[index];
    const bool is_call = gw_is_syscall(record->kind);
    if (is_call && !candidate->call_count) {
        candidate->first_call_ns = record->time_ns;
        candidate->first_call_cpu = record->cpu;
        candidate->calls_are_next = !candidate->has_acted;
        candidate->has_acted = false;
    }
    if (is_call && candidate->call_count < GW_OWN_AHEAD && !candidate->has_acted)
        candidate->calls[candidate->call_count++] = gw_symbol_of(record);
    candidate->has_acted |= !is_call;
    return !candidate->call_count || (candidate->call_count < GW_OWN_AHEAD && !candidate->has_acted);
}

static void read_record(struct gw_survey *survey, const struct gw_record *record)
{
    uint32_t *current = &survey->currents.at[record->cpu];
    switch (record->kind) {
    case GW_REC_SWITCH:
        sight(survey, record->subject, record, GW_REC_SWITCH, record->detail, record->cpu);
        sight(survey, record->other, record, GW_REC_SWITCH, GW_SWITCH_IN, record->cpu);
        if (record->detail != GW_PREEMPT)
            note_own(survey, record->subject, record);
        *current = record->other;
        break;
    case GW_REC_SYSCALL_ENTRY:
    case GW_REC_SYSCALL_EXIT:
        if (record->subject != GW_NONE)
            note_own(survey, record->subject, record);
        else if (!note_own(survey, *current, record))
            *current = GW_NONE;
        break;
    case GW_REC_WAKING:
    case GW_REC_WAKEUP:
    case GW_REC_WAKEUP_NEW:
    case GW_REC_MIGRATE:
        sight(survey, record->other, record, record->kind, 0, record->detail);
        if (record->kind == GW_REC_WAKING)
            note_own(survey, *current, record);
        break;
    case GW_REC_FORK:
    case GW_REC_FREE:
        sight(survey, record->other, record, record->kind, 0, GW_RECORD_NO_CPU);
        break;
    default:
        break;
    }
    if (record->kind >= GW_REC_FORK && record->kind <= GW_REC_EXIT && record->subject != GW_NONE) {
        sight(survey, record->subject, record, GW_REC_EXEC, 0, record->cpu);
        note_own(survey, record->subject, record);
        *current = record->subject;
    }
}

static void add_run(struct gw_survey *survey, uint32_t thread, int64_t begin_ns, int64_t end_ns, bool is_cut)
{
    const uint32_t index = gw_survey_candidate(survey, thread);
    if (index != GW_NONE && begin_ns < end_ns)
        *GW_PUSH(survey->runs) = (struct gw_cpu_run){ begin_ns, end_ns, index, .is_cut = is_cut };
}

static void add_past_runs(struct gw_survey *survey, const struct gw_kernel *k)
{
    const struct gw_cpu *cpu = survey->cpu;
    add_run(survey, cpu->current, cpu->run_begin_ns, survey->begin_ns, true);
    for (uint64_t i = cpu->run_count; i > cpu->run_count - GW_MIN(cpu->run_count, GW_RUNS_PER_CPU); i--) {
        const struct gw_cpu_run *run = &cpu->runs[(i - 1) % GW_RUNS_PER_CPU];
        const struct gw_thread *thread = gw_thread_at(k, run->thread);
        if (thread->is_live && thread->tid == run->tid && (!run->thread || thread->life.exists))
            add_run(survey, run->thread, run->begin_ns, run->end_ns, run->is_cut);
    }
}

/* Follows this CPU after the stretch, and through its later holes. */
struct sequel {
    const struct gw_hole *hole, *holes_end; /* Those still to come. */
    bool has_passed_hole, is_cut;
    int64_t run_begin_ns;
    uint32_t current;
    size_t runs, events, switches;
};

static void follow(struct gw_survey *survey, struct sequel *sequel, const struct gw_record *record)
{
    for (; sequel->hole < sequel->holes_end && sequel->hole->begin_ns <= record->time_ns; sequel->hole++) {
        if (sequel->hole->end_ns <= survey->end_ns)
            continue;
        add_run(survey, sequel->current, sequel->run_begin_ns, sequel->hole->begin_ns, true);
        sequel->current = survey->currents.at[record->cpu] = GW_NONE;
        sequel->run_begin_ns = sequel->hole->end_ns;
        sequel->has_passed_hole = sequel->is_cut = true;
    }
    if (!sequel->has_passed_hole && survey->following_count < GW_FOLLOWING_MAX)
        survey->following[survey->following_count++] = record;
    sequel->events++;
    if (record->kind != GW_REC_SWITCH)
        return;
    sequel->switches++;
    if (sequel->runs++ < RUNS_AFTER_MAX)
        add_run(survey, record->subject, sequel->run_begin_ns, record->time_ns, sequel->is_cut);
    sequel->is_cut = false;
    sequel->current = sequel->runs < RUNS_AFTER_MAX ? record->other : GW_NONE;
    sequel->run_begin_ns = GW_MAX(sequel->run_begin_ns, record->time_ns);
}

/* The thread that the CPU runs when the stretch is over. Adds the records that it read to *work. */
static uint32_t find_last(const struct gw_survey *survey, const struct gw_window *window, const struct sequel *sequel,
                          size_t *work)
{
    const struct gw_hole *hole = sequel->hole;
    while (hole < sequel->holes_end && hole->end_ns <= survey->end_ns)
        hole++;
    const int64_t until_ns = hole < sequel->holes_end ? hole->begin_ns : GW_TIME_MAX;
    for (uint64_t number = window->head; number < window->tail && gw_window_at(window, number)->time_ns <= until_ns;
         number++, ++*work) {
        const struct gw_record *record = gw_window_at(window, number);
        if (record->cpu == survey->cpu->id && record->kind < GW_REC_RENAME && record->subject != GW_NONE)
            return record->subject;
    }
    return GW_NONE;
}

static void reset(struct gw_survey *survey, const struct gw_kernel *k)
{
    for (size_t i = 0; i < survey->candidates.len; i++)
        survey->candidate_of_thread.at[survey->candidates.at[i].thread] = GW_NONE;
    while (survey->candidate_of_thread.len < k->threads.len)
        *GW_PUSH(survey->candidate_of_thread) = GW_NONE;
    survey->candidates.len = survey->sightings.len = survey->runs.len = survey->following_count = 0;
    GW_RESERVE(survey->currents, k->cpus.len);
    for (size_t i = 0; i < k->cpus.len; i++)
        survey->currents.at[i] = k->cpus.at[i] ? k->cpus.at[i]->current : GW_NONE;
    gw_survey_candidate(survey, GW_IDLE_THREAD);
}

/* Most records are calls of a thread whose first calls are known, and only need counting. Returns the next other. */
static uint64_t pass_calls(const struct gw_survey *survey, const struct gw_kernel *k, struct sequel *sequel,
                           uint64_t number, uint64_t end, size_t *left_after)
{
    const struct gw_window *window = &k->context->window;
    const bool wants_following = !sequel->has_passed_hole && survey->following_count < GW_FOLLOWING_MAX;
    const int64_t hole_ns = sequel->hole < sequel->holes_end ? sequel->hole->begin_ns : GW_TIME_MAX;
    const int64_t until_ns = wants_following ? survey->end_ns : GW_MAX(survey->end_ns, hole_ns);
    size_t after = 0, events = 0;
    for (end = GW_MIN(end, number + *left_after - 1); number < end; number++) {
        const struct gw_record *record = gw_window_at(window, number);
        if (!gw_is_syscall(record->kind) || (record->subject & survey->currents.at[record->cpu]) != GW_NONE ||
            record->time_ns >= until_ns)
            break;
        const size_t is_after = record->time_ns >= survey->end_ns;
        after += is_after;
        events +=
            is_after & (record->cpu == survey->cpu->id) & (k->classes.at[record->cls].channel == k->sched_channel);
    }
    *left_after -= after;
    sequel->events += events;
    return number;
}

size_t gw_survey_take(struct gw_survey *survey, const struct gw_kernel *k)
{
    const struct gw_window *window = &k->context->window;
    const struct gw_cpu *cpu = survey->cpu;
    struct sequel sequel = { .hole = cpu->coming.holes.at + cpu->coming.passed,
                             .holes_end = cpu->coming.holes.at + cpu->coming.holes.len,
                             .run_begin_ns = survey->end_ns,
                             .is_cut = true };
    size_t work = 0;
    reset(survey, k);
    sequel.current = survey->currents.at[cpu->id] = find_last(survey, window, &sequel, &work);
    survey->first = gw_survey_candidate(survey, cpu->current);
    survey->last = gw_survey_candidate(survey, sequel.current);
    add_past_runs(survey, k);

    uint64_t number = window->head;
    size_t left_after = GW_MIN(RECORDS_AFTER_PER_CPU * k->cpu_count, RECORDS_AFTER_MAX);
    survey->seen_until_ns = survey->begin_ns;
    for (const uint64_t end = GW_MIN(window->tail, window->head + RECORDS_MAX); number < end && left_after; number++) {
        number = pass_calls(survey, k, &sequel, number, end - 1, &left_after);
        const struct gw_record *record = gw_window_at(window, number);
        survey->seen_until_ns = record->time_ns;
        left_after -= record->time_ns >= survey->end_ns;
        if (record->kind >= GW_REC_RENAME)
            continue;
        if (record->cpu == cpu->id && record->time_ns >= survey->end_ns &&
            k->classes.at[record->cls].channel == k->sched_channel)
            follow(survey, &sequel, record);
        read_record(survey, record);
    }
    add_run(survey, sequel.current, sequel.run_begin_ns,
            GW_MIN(survey->seen_until_ns, sequel.hole < sequel.holes_end ? sequel.hole->begin_ns : GW_TIME_MAX), true);
    survey->switch_share = ((double)sequel.switches + 1) / ((double)sequel.events + 10);
    return work + (size_t)(number - window->head);
}

static int64_t overlap_ns(const struct gw_hole *hole, int64_t from_ns, int64_t to_ns)
{
    return GW_MAX(GW_MIN(hole->end_ns, to_ns) - GW_MAX(hole->begin_ns, from_ns), 0);
}

static size_t first_ending_after(const struct gw_cpu *cpu, int64_t time_ns)
{
    size_t low = cpu->coming.passed, high = cpu->coming.holes.len;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (cpu->coming.holes.at[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int64_t add_capped(int64_t total_ns, int64_t more_ns)
{
    return total_ns + GW_MIN(more_ns, GW_TIME_MAX / 2 - total_ns);
}

int64_t gw_survey_other_dark_ns(const struct gw_survey *survey, const struct gw_kernel *k, int64_t from_ns,
                                int64_t to_ns, uint32_t only_cpu)
{
    int64_t total_ns = 0;
    for (size_t id = only_cpu == GW_NONE ? 0 : only_cpu; id < k->cpus.len && id <= only_cpu; id++) {
        const struct gw_cpu *cpu = k->cpus.at[id];
        if (!cpu)
            continue;
        const int64_t after_ns = cpu == survey->cpu ? GW_MAX(from_ns, survey->end_ns) : from_ns;
        total_ns = add_capped(total_ns, overlap_ns(&cpu->holes.last_gap, after_ns, to_ns));
        const size_t first = first_ending_after(cpu, after_ns);
        for (size_t i = first;
             i < GW_MIN(cpu->coming.holes.len, first + HOLES_READ_PER_CPU) && cpu->coming.holes.at[i].begin_ns < to_ns;
             i++)
            total_ns = add_capped(total_ns, overlap_ns(&cpu->coming.holes.at[i], after_ns, to_ns));
    }
    return total_ns;
}

void gw_survey_fini(struct gw_survey *survey)
{
    free(survey->candidates.at);
    free(survey->sightings.at);
    free(survey->runs.at);
    free(survey->currents.at);
    free(survey->candidate_of_thread.at);
}
