/* Walks a thread's timeline over a span, and the timelines of what it waited for. */
#include "monitor/answers/spans.h"
#include "monitor/answers/unstored.h"
#include "monitor/answers/why/host.h"
#include "monitor/answers/why/parts.h"
#include "monitor/answers/why/wakers.h"

#include <stdlib.h>

#define PIECES_MAX 4096 /* Of one wait. */
#define ROUND_GROWTH 16
#define DOUBT_LASTS_NS GW_NS_PER_S /* After a gap, until an event shows what its CPU runs. */

/* A stretch of one of the thread's own sleeps. */
struct sleep {
    struct gw_span span;
    uint32_t index; /* Of its part. */
    struct gw_part_of_span part;
};

struct walk {
    struct gw_lanes lanes;
    struct gw_explanation *explanation;
    struct gw_parts parts;
    struct gw_spans doubts; /* Of the pieces on the way that are not certain. */
    struct gw_spans unstored;
    GW_VECTOR(struct sleep) sleeps;
    uint64_t work_max;
    int64_t longest_sleep_ns;
    bool starts_at_wakeup;
    uint32_t within; /* The blocked part whose path is being walked, or GW_NONE. */
    struct gw_chain_link chain[GW_CHAIN_MAX];
    size_t depth;
};

static void walk_thread(struct walk *walk, int64_t tid, struct gw_span whole, enum gw_certainty inherited,
                        const struct gw_waker *acts);

static struct gw_part_of_span part_of(enum gw_part_cause cause, enum gw_certainty certainty, uint32_t cpu)
{
    return (struct gw_part_of_span){ cause,       certainty, .cpu = cpu, .tid = GW_NO_TID, .priority = GW_NO_PRIORITY,
                                     .number = -1 };
}

static uint32_t add(struct walk *walk, struct gw_part_of_span part, struct gw_span span)
{
    part.duration_ns = gw_span_ns(span);
    part.chain = walk->chain;
    part.chain_len = walk->depth;
    return part.duration_ns ? gw_parts_add(&walk->parts, walk->within, &part, &walk->explanation->arena) : GW_NONE;
}

static bool is_spent(struct walk *walk)
{
    return walk->explanation->is_abridged |= walk->lanes.work > walk->work_max;
}

/* The piece that a span starts in. The span is cut at its end. */
static struct gw_piece look(struct walk *walk, enum gw_kernel_model model, int64_t id, struct gw_span *span)
{
    const struct gw_piece piece = gw_lanes_at(&walk->lanes, model, id, span->begin_ns);
    span->end_ns = GW_MIN(span->end_ns, piece.end_ns);
    if (!piece.is_absent && piece.certainty != GW_CERTAIN)
        gw_spans_add(&walk->doubts, (struct gw_span){ piece.begin_ns, piece.end_ns });
    return piece;
}

/* Puts the part down to an interrupt, if one has its CPU at the start of the span. Hard ones nest inside soft ones. */
static void take_interrupts(struct walk *walk, struct gw_part_of_span *part, struct gw_span *span)
{
    /* An interval that reaches out of a stored window is there, and the interrupts inside it are not. */
    const struct gw_span *unstored = gw_spans_after(&walk->unstored, span->begin_ns);
    const bool is_unstored = unstored && unstored->begin_ns <= span->begin_ns;
    if (unstored)
        span->end_ns = GW_MIN(span->end_ns, is_unstored ? unstored->end_ns : unstored->begin_ns);
    if (is_unstored)
        part->certainty = gw_least_certain(part->certainty, GW_INFERRED);
    for (enum gw_kernel_model model = GW_MODEL_IRQ; model <= GW_MODEL_SOFTIRQ; model++) {
        const struct gw_piece piece = look(walk, model, part->cpu, span);
        if (!piece.is_absent)
            part->certainty =
                gw_least_certain(part->certainty, piece.state == GW_NO_STATE ? GW_INFERRED : piece.certainty);
        if (piece.state == GW_INSIDE) {
            *part = part_of(model == GW_MODEL_IRQ ? GW_PART_IRQ : GW_PART_SOFTIRQ, part->certainty, part->cpu);
            part->name = piece.name;
            part->number = piece.number;
            return;
        }
    }
}

static void walk_run(struct walk *walk, uint32_t cpu, struct gw_span whole, enum gw_certainty certainty)
{
    for (struct gw_span span = whole; span.begin_ns < whole.end_ns;
         span = (struct gw_span){ span.end_ns, whole.end_ns }) {
        struct gw_part_of_span part = part_of(GW_PART_RUNNING, certainty, cpu);
        if (cpu != GW_NONE && !is_spent(walk))
            take_interrupts(walk, &part, &span);
        add(walk, part, span);
    }
}

/* A wait in the queue of one CPU. */
static void walk_queue(struct walk *walk, int64_t tid, uint32_t cpu, struct gw_span whole, enum gw_certainty certainty)
{
    for (struct gw_span span = whole; span.begin_ns < whole.end_ns;
         span = (struct gw_span){ span.end_ns, whole.end_ns }) {
        struct gw_part_of_span part = part_of(GW_PART_RUNNABLE, certainty, cpu);
        if (cpu == GW_NONE || is_spent(walk)) {
            add(walk, part, span);
            continue;
        }
        const struct gw_piece run = look(walk, GW_MODEL_CPU, cpu, &span);
        if (run.state == GW_IDLE) {
            part = part_of(GW_PART_IDLE, gw_least_certain(certainty, run.certainty), cpu);
        } else if (run.state == GW_BUSY && run.number != tid) {
            const struct gw_piece other = gw_lanes_at(&walk->lanes, GW_MODEL_THREAD, run.number, span.begin_ns);
            part = part_of(GW_PART_THREAD, gw_least_certain(certainty, run.certainty), cpu);
            part.tid = run.number;
            part.comm = other.comm;
            part.priority = other.causes.priority;
        }
        take_interrupts(walk, &part, &span);
        add(walk, part, span);
    }
}

/* Follows a wait to its end. Returns the CPU that the thread then ran on, or GW_NONE, and whether it moves on the way.
 */
static uint32_t find_next_cpu(struct walk *walk, int64_t tid, struct gw_piece piece, bool *migrates)
{
    for (size_t left = PIECES_MAX; left && piece.state == GW_RUNNABLE; left--) {
        *migrates |= piece.causes.migration_count != 0;
        piece = gw_lanes_at(&walk->lanes, GW_MODEL_THREAD, tid, piece.end_ns);
    }
    return piece.state == GW_RUNNING ? piece.cpu : GW_NONE;
}

static void walk_wait(struct walk *walk, int64_t tid, const struct gw_piece *wait, struct gw_span span,
                      enum gw_certainty certainty)
{
    const struct gw_causes *causes = &wait->causes;
    bool migrates = false;
    const uint32_t next_cpu = is_spent(walk) ? GW_NONE : find_next_cpu(walk, tid, *wait, &migrates);
    /* Where migrations are not traced, a thread can run on another CPU than it was queued for, and when it moved is not
     * known. Nor is where it was queued, if the wait's start was lost. */
    const bool is_placed =
        causes->target_cpu != GW_NONE && (migrates || next_cpu == GW_NONE || next_cpu == causes->target_cpu);
    uint32_t cpu = causes->target_cpu != GW_NONE || causes->migration_count ? causes->target_cpu : next_cpu;
    enum gw_certainty in_queue = is_placed || cpu == GW_NONE ? certainty : gw_least_certain(certainty, GW_INFERRED);
    if (causes->target_cpu == GW_NONE)
        gw_spans_add(&walk->doubts, (struct gw_span){ wait->begin_ns - 1, wait->begin_ns });
    for (size_t i = 0; i < causes->migration_count; i++) {
        const int64_t moved_ns = GW_CLAMP(causes->migrations[i].time_ns, span.begin_ns, span.end_ns);
        /* The last one that is kept may stand for several. */
        if (i + 1 == GW_MIGRATIONS_MAX)
            in_queue = gw_least_certain(certainty, GW_INFERRED);
        walk_queue(walk, tid, cpu, (struct gw_span){ span.begin_ns, moved_ns }, in_queue);
        span.begin_ns = moved_ns;
        cpu = causes->migrations[i].cpu;
        in_queue = certainty;
    }
    walk_queue(walk, tid, cpu, span, in_queue);
}

static bool can_follow(struct walk *walk, const struct gw_waker *waker)
{
    bool is_new = waker->tid != walk->explanation->tid;
    for (size_t i = 0; i < walk->depth; i++)
        is_new &= walk->chain[i].tid != waker->tid;
    return waker->kind == GW_WAKER_THREAD && is_new && walk->depth < GW_CHAIN_MAX && !is_spent(walk);
}

/* Puts the time of a blocked part on the path: what its waker did meanwhile, if that is a thread. */
static void follow(struct walk *walk, struct gw_part_of_span blocked, struct gw_span span)
{
    const struct gw_waker *waker = &blocked.woken_by.waker;
    if (waker->kind && waker->kind != GW_WAKER_UNKNOWN)
        blocked.certainty = gw_least_certain(blocked.certainty, waker->certainty);
    if (walk->depth)
        walk->chain[walk->depth - 1].call = blocked.call;
    if (can_follow(walk, waker)) {
        const int64_t woken_ns = GW_CLAMP(waker->time_ns, span.begin_ns, span.end_ns);
        walk->chain[walk->depth++] = (struct gw_chain_link){ waker->tid, blocked.woken_by.comm };
        walk_thread(walk, waker->tid, (struct gw_span){ span.begin_ns, woken_ns }, blocked.certainty, waker);
        add(walk, part_of(GW_PART_WAKING, blocked.certainty, GW_NONE), (struct gw_span){ woken_ns, span.end_ns });
        walk->depth--;
    } else {
        add(walk, blocked, span);
    }
    if (walk->depth)
        walk->chain[walk->depth - 1].call = NULL;
}

static void walk_sleep(struct walk *walk, int64_t tid, const struct gw_piece *sleep, struct gw_span whole,
                       enum gw_certainty certainty)
{
    const struct gw_why_waker woken_by =
        is_spent(walk) ? (struct gw_why_waker){ 0 } : gw_waker_of_sleep(&walk->lanes, tid, sleep);
    if (!walk->depth && !walk->starts_at_wakeup && gw_span_ns(whole) > walk->longest_sleep_ns) {
        walk->longest_sleep_ns = gw_span_ns(whole);
        walk->explanation->woken_by = woken_by;
    }
    if (woken_by.waker.kind && woken_by.waker.certainty != GW_CERTAIN)
        gw_spans_add(&walk->doubts, (struct gw_span){ sleep->end_ns, GW_MAX(sleep->end_ns, woken_by.waker.time_ns) });
    for (struct gw_span span = whole; span.begin_ns < whole.end_ns;
         span = (struct gw_span){ span.end_ns, whole.end_ns }) {
        const struct gw_piece call = is_spent(walk) ? (struct gw_piece){ 0 } : look(walk, GW_MODEL_SYSCALL, tid, &span);
        struct gw_part_of_span part = part_of(GW_PART_BLOCKED, certainty, GW_NONE);
        part.woken_by = woken_by;
        if (call.state == GW_INSIDE && call.name) {
            part.call = call.name;
            part.certainty = gw_least_certain(certainty, call.certainty);
        }
        if (walk->depth)
            follow(walk, part, span);
        else
            *GW_PUSH(walk->sleeps) = (struct sleep){ span, add(walk, part, span), part };
    }
}

/* A stretch in which a thread has no timeline. `acts` is the wake-up that it made at the end of the walk, if any. */
static void walk_absence(struct walk *walk, int64_t tid, const struct gw_piece *absence, struct gw_span span,
                         enum gw_certainty certainty, const struct gw_waker *acts)
{
    const struct gw_piece next = acts ? gw_lanes_first(&walk->lanes, tid, absence->end_ns, acts->time_ns) : *absence;
    if (acts && next.wait == GW_WAIT_FIRST_RUN && next.causes.waker.kind) {
        struct gw_part_of_span unborn = part_of(GW_PART_BLOCKED, certainty, GW_NONE);
        unborn.woken_by = gw_waker_of_wait(&walk->lanes, tid, &next);
        follow(walk, unborn, span);
    } else if (acts && next.is_absent) {
        /* While a trace is being read, the interval that a thread is in has not been given out yet. */
        const struct gw_piece last = gw_lanes_at(&walk->lanes, GW_MODEL_THREAD, tid, span.begin_ns - 1);
        const bool has_begun = last.state == GW_RUNNABLE && last.edges & GW_STAY_ENDS;
        walk->chain[walk->depth - 1].comm = last.comm ? last.comm : walk->chain[walk->depth - 1].comm;
        walk_run(walk, acts->cpu, span, gw_least_certain(certainty, has_begun ? last.certainty : GW_INFERRED));
    } else {
        add(walk, part_of(GW_PART_UNKNOWN, GW_UNKNOWN, GW_NONE), span);
    }
}

static void note_own(struct walk *walk, const struct gw_piece *piece)
{
    struct gw_explanation *explanation = walk->explanation;
    explanation->comm = piece->comm ? piece->comm : explanation->comm;
    explanation->priority = piece->causes.priority != GW_NO_PRIORITY ? piece->causes.priority : explanation->priority;
    if (piece->begin_ns == explanation->begin_ns && piece->causes.waker.kind) {
        walk->starts_at_wakeup = true;
        explanation->woken_by = gw_waker_of_wait(&walk->lanes, explanation->tid, piece);
    }
}

static void walk_thread(struct walk *walk, int64_t tid, struct gw_span whole, enum gw_certainty inherited,
                        const struct gw_waker *acts)
{
    for (struct gw_span span = whole; span.begin_ns < whole.end_ns;
         span = (struct gw_span){ span.end_ns, whole.end_ns }) {
        if (walk->depth && is_spent(walk)) {
            add(walk, part_of(GW_PART_OTHER, inherited, GW_NONE), span);
            continue;
        }
        const struct gw_piece piece = look(walk, GW_MODEL_THREAD, tid, &span);
        const enum gw_certainty certainty = gw_least_certain(inherited, piece.certainty);
        if (!walk->depth)
            note_own(walk, &piece);
        if (piece.is_absent)
            walk_absence(walk, tid, &piece, span, inherited, acts);
        else if (piece.state == GW_RUNNING)
            walk_run(walk, piece.cpu, span, certainty);
        else if (piece.state == GW_RUNNABLE)
            walk_wait(walk, tid, &piece, span, certainty);
        else if (piece.state == GW_BLOCKED)
            walk_sleep(walk, tid, &piece, span, certainty);
        else
            add(walk, part_of(GW_PART_UNKNOWN, GW_UNKNOWN, GW_NONE), span);
    }
}

static int by_length(const void *left, const void *right)
{
    const struct gw_span a = ((const struct sleep *)left)->span, b = ((const struct sleep *)right)->span;
    return gw_span_ns(a) != gw_span_ns(b) ? GW_ORDER(gw_span_ns(b), gw_span_ns(a)) : GW_ORDER(a.begin_ns, b.begin_ns);
}

static int by_time(const void *left, const void *right)
{
    return GW_ORDER(((const struct sleep *)left)->span.begin_ns, ((const struct sleep *)right)->span.begin_ns);
}

/* The longest go first, in case the work runs out. Each round is in order of time, which reads the least. */
static void follow_sleeps(struct walk *walk)
{
    struct sleep *sleeps = walk->sleeps.at;
    const size_t count = walk->sleeps.len;
    if (count)
        qsort(sleeps, count, sizeof *sleeps, by_length);
    for (size_t first = 0, end; first < count; first = end) {
        end = GW_MIN(ROUND_GROWTH * (first + 1), count);
        qsort(sleeps + first, end - first, sizeof *sleeps, by_time);
        for (const struct sleep *sleep = sleeps + first; sleep < sleeps + end; sleep++) {
            walk->within = sleep->index;
            follow(walk, sleep->part, sleep->span);
        }
    }
    free(sleeps);
}

static void add_gap(struct gw_explanation *explanation, const struct gw_gap *gap)
{
    if (explanation->gap_count < GW_WHY_GAPS_MAX) {
        explanation->gaps[explanation->gap_count] = *gap;
        explanation->gaps[explanation->gap_count].channel = NULL;
    }
    explanation->gap_count++;
}

static bool take_gap_in_doubt(void *ctx, const struct gw_stored *stored)
{
    struct walk *walk = ctx;
    const struct gw_gap *gap = stored->record;
    const struct gw_span *doubt = gw_spans_after(&walk->doubts, gap->begin_ns);
    if (doubt && doubt->begin_ns < gap->end_ns && gap->begin_ns <= GW_MAX(walk->explanation->end_ns, doubt->begin_ns))
        add_gap(walk->explanation, gap);
    return true;
}

static bool take_last_gap(void *ctx, const struct gw_stored *stored)
{
    struct walk *walk = ctx;
    walk->explanation->gap_count = 0;
    add_gap(walk->explanation, stored->record);
    return true;
}

/* A doubt can outlast its gap, so if none lies in the span, the last one before it is named. */
static void find_gaps(struct walk *walk)
{
    if (!walk->doubts.len)
        return;
    gw_spans_settle(&walk->doubts);
    struct gw_filter filter = { .records = 1U << GW_OUT_GAP,
                                .from_ns = walk->explanation->begin_ns,
                                .to_ns = walk->doubts.at[walk->doubts.len - 1].end_ns };
    gw_lanes_read(&walk->lanes, filter, take_gap_in_doubt, walk);
    filter.to_ns = filter.from_ns;
    filter.from_ns = gw_add_ns(GW_MIN(walk->doubts.at[0].begin_ns, filter.to_ns), -DOUBT_LASTS_NS);
    if (!walk->explanation->gap_count)
        gw_lanes_read(&walk->lanes, filter, take_last_gap, walk);
}

static void add_stored(void *ctx, const struct gw_stored_trace *part)
{
    struct walk *walk = ctx;
    if (strcmp(part->source, walk->lanes.source) == 0)
        gw_unstored_add(&walk->unstored, part);
}

int gw_explain(const struct gw_why_input *input, const struct gw_why_span *span, struct gw_explanation *explanation,
               struct gw_error *err)
{
    *explanation =
        (struct gw_explanation){ .begin_ns = span->begin_ns, .end_ns = span->end_ns, .priority = GW_NO_PRIORITY };
    explanation->source = gw_arena_strdup(&explanation->arena, span->source);
    if (span->begin_ns <= GW_TIME_MIN || span->end_ns < span->begin_ns || span->end_ns >= GW_TIME_MAX)
        return GW_FAIL(err, "a span must begin before it ends");
    if (input->store && gw_store_hold(input->store, err) < 0)
        return -1;
    struct walk walk = { { input, explanation->source, NULL, span->end_ns, err, &explanation->arena },
                         explanation,
                         .work_max = input->work_max * 2 / 3,
                         .within = GW_NONE };
    const enum gw_certainty certainty = gw_host_find(&walk.lanes, span, &explanation->tid);
    explanation->source = walk.lanes.source;
    explanation->trace = walk.lanes.trace;
    const struct gw_span whole = { span->begin_ns, span->end_ns };
    if (input->store && walk.lanes.trace && !walk.lanes.has_failed)
        walk.lanes.has_failed =
            gw_store_traces(input->store, &(struct gw_filter){ .trace = walk.lanes.trace }, add_stored, &walk, err) < 0;
    gw_unstored_close(&walk.unstored, whole);
    walk_thread(&walk, explanation->tid, whole, certainty, NULL);
    walk.work_max = GW_MAX(input->work_max, walk.lanes.work + input->work_max / 3);
    follow_sleeps(&walk);
    find_gaps(&walk);
    gw_parts_close(&walk.parts, explanation);
    free(walk.doubts.at);
    free(walk.unstored.at);
    gw_lanes_fini(&walk.lanes);
    if (input->store)
        gw_store_release(input->store);
    return walk.lanes.has_failed ? -1 : 0;
}

void gw_explanation_fini(struct gw_explanation *explanation)
{
    gw_arena_fini(&explanation->arena);
}
