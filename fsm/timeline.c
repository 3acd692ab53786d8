#include "fsm/timeline.h"

#include "fsm/confidence.h"

static void set_mark(struct gw_instance *x, int64_t now_ns)
{
    x->mark = x->holes->count;
    x->marked_ns = now_ns;
    x->in_hole = x->holes->open;
    if (x->in_hole)
        x->doubt_from_ns = GW_MIN(x->doubt_from_ns, now_ns);
}

static void try_to_settle(struct gw_instance *x)
{
    const bool is_settled =
        x->is_sure && !gw_instance_is_doubted(x) && x->seen == x->state && x->seen_detail == x->detail;
    x->settled_at = is_settled ? x->mark : GW_UNSETTLED;
}

void gw_instance_anchor(struct gw_instance *x, uint64_t possible, int64_t now_ns)
{
    x->possible = possible;
    x->is_sure = x->state != GW_NO_STATE && possible == GW_BIT(x->state);
    x->since_ns = now_ns;
    if (x->state == x->seen && x->detail == x->seen_detail)
        x->agreed_ns = now_ns;
    x->doubt_from_ns = GW_TIME_MAX;
    x->doubt_until_ns = GW_TIME_MIN;
    x->confidence = GW_NO_CONFIDENCE;
    /* Until the state is certain again, a contradiction can still be due to an earlier loss. */
    if (x->is_sure)
        x->loss.gap = 0;
    set_mark(x, now_ns);
    try_to_settle(x);
}

void gw_instance_catch_up(struct gw_instance *x, int64_t now_ns, uint32_t cpu)
{
    const struct gw_holes *holes = x->holes;
    if (x->settled_at != GW_UNSETTLED) {
        x->mark = x->settled_at;
        x->marked_ns = x->agreed_ns = x->since_ns;
        x->settled_at = GW_UNSETTLED;
        x->seen = x->state;
        x->seen_detail = x->detail;
        x->possible = GW_BIT(x->state);
    }
    if (!x->in_hole && x->mark == holes->count)
        return;
    if (x->mark != holes->count)
        x->doubt_from_ns = GW_MIN(x->doubt_from_ns, gw_holes_first_begin(holes, x->mark));
    x->doubt_until_ns = GW_MAX(x->doubt_until_ns, gw_holes_until(holes, now_ns));
    const struct gw_hole *loss = gw_holes_pick(holes, GW_MIN(x->marked_ns, GW_MAX(x->doubt_from_ns, x->since_ns)), cpu);
    /* A loss that was revealed after its time had passed can end before the stretch began. */
    if (!loss && x->mark != holes->count)
        loss = gw_holes_pick(holes, gw_holes_first_begin(holes, x->mark), cpu);
    if (loss)
        x->loss = *loss;
    set_mark(x, now_ns);
}

void gw_instance_watch_slow(struct gw_instance *x, const struct gw_holes *holes, int64_t now_ns)
{
    gw_instance_catch_up(x, now_ns, GW_NONE);
    x->holes = holes;
    /* Doubt that began with the stretch was the old log's alone, and covered no time. */
    if (x->since_ns == now_ns && x->doubt_from_ns == now_ns && x->is_sure) {
        x->doubt_from_ns = GW_TIME_MAX;
        x->doubt_until_ns = GW_TIME_MIN;
        x->loss.gap = 0;
    }
    set_mark(x, now_ns);
    try_to_settle(x);
}

void gw_instance_watch_since(struct gw_instance *x, const struct gw_holes *holes)
{
    x->holes = holes;
    x->mark = holes->count;
    x->marked_ns = x->since_ns;
    x->in_hole = gw_instance_is_doubted(x) || holes->open || holes->last_end_ns > x->since_ns;
    x->doubt_until_ns = GW_TIME_MIN;
    if (x->in_hole)
        x->doubt_from_ns = GW_MIN(x->doubt_from_ns, x->since_ns);
}

GW_INLINE void describe(const struct gw_engine *engine, const struct gw_instance *x, struct gw_subject *subject)
{
    subject->model = engine->opts.machine->name;
    subject->tid = GW_NO_TID;
    subject->comm = NULL;
    subject->key = (struct gw_datum){ "key", GW_FIELD_OTHER };
    subject->cpu = GW_NONE;
    engine->opts.hooks->describe(engine->opts.ctx, x, subject);
}

struct gw_subject gw_engine_subject(const struct gw_engine *engine, const struct gw_instance *x)
{
    struct gw_subject subject;
    describe(engine, x, &subject);
    return subject;
}

struct gw_datum gw_engine_detail(const struct gw_engine *engine, uint8_t state, uint32_t detail)
{
    if (!engine->opts.hooks->name_detail || state == GW_NO_STATE)
        return gw_datum_none(NULL);
    return engine->opts.hooks->name_detail(engine->opts.ctx, state, detail);
}

GW_INLINE void hand_on(const struct gw_engine *engine, const struct gw_instance *x, struct gw_interval *interval)
{
    if (engine->opts.hooks->annotate)
        engine->opts.hooks->annotate(engine->opts.ctx, x, interval);
    engine->listener->on_interval(engine->listener->ctx, interval);
}

/* Gives a proved interval as certain, but for the part of it that rests on a flight recorder. */
GW_APART void give_in_parts(const struct gw_engine *engine, const struct gw_instance *x,
                            const struct gw_interval *whole)
{
    const struct gw_recovered_span span =
        gw_recovered_within(&engine->recovered, whole->subject.cpu, whole->begin_ns, whole->end_ns);
    const int64_t edges_ns[] = { whole->begin_ns, span.begin_ns, span.end_ns, whole->end_ns };
    for (size_t i = 0; i + 1 < GW_COUNT(edges_ns); i++) {
        struct gw_interval part = *whole;
        part.begin_ns = edges_ns[i];
        part.end_ns = edges_ns[i + 1];
        part.certainty = i == 1 ? GW_RECOVERED : GW_CERTAIN;
        part.edges &= GW_EDGES_TOLD | (part.begin_ns == whole->begin_ns ? GW_STAY_BEGINS : 0) |
                      (part.end_ns == whole->end_ns ? GW_STAY_ENDS : 0);
        if (part.begin_ns < part.end_ns)
            hand_on(engine, x, &part);
    }
}

/* left_ns is when a recorded event ends the stay, or GW_TIME_MAX. */
GW_INLINE void give_inline(struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns,
                           enum gw_proof proof, int64_t left_ns)
{
    const struct gw_machine *machine = engine->opts.machine;
    const bool is_known = x->state != GW_NO_STATE;
    if (begin_ns >= end_ns || (!is_known && !x->exists))
        return;
    const bool is_proved = proof != GW_UNPROVED && is_known;
    const bool is_certain = is_proved && proof == GW_PROVED && begin_ns >= engine->trusted_from_ns;
    if (engine->opts.hooks->account)
        engine->opts.hooks->account(engine->opts.ctx, x, begin_ns, end_ns, is_certain);
    if (is_known && machine->final >> x->state & 1)
        return;
    if (is_proved)
        engine->states[x->state].proved_ns += (uint64_t)(end_ns - begin_ns);
    if (!is_certain)
        *(is_proved ? &engine->untrusted_ns : &engine->unproved_ns) += (double)(end_ns - begin_ns);

    const struct gw_listener *listener = engine->listener;
    if (!listener->on_interval)
        return;
    if (is_proved)
        gw_confidence_learn(engine, x, end_ns - begin_ns);
    /* Member by member: an initializer clears it all first, and a copy stalls on the stores just made. */
    struct gw_interval interval;
    const struct gw_datum detail = gw_engine_detail(engine, x->state, x->detail);
    interval.state = is_known ? machine->states[x->state] : NULL;
    interval.begin_ns = begin_ns;
    interval.end_ns = end_ns;
    interval.certainty = is_certain ? GW_CERTAIN : is_known ? GW_INFERRED : GW_UNKNOWN;
    interval.confidence = is_certain ? 1 : is_known ? gw_confidence_in(engine, x, begin_ns, end_ns, proof) : 0;
    describe(engine, x, &interval.subject);
    interval.detail.name = detail.name;
    interval.detail.kind = detail.kind;
    interval.detail.value.u = detail.value.u;
    interval.detail.value.len = detail.kind == GW_FIELD_TEXT ? detail.value.len : 0;
    interval.detail.candidates = NULL;
    interval.edges = GW_EDGES_TOLD | (is_known && x->is_entered && begin_ns == x->since_ns ? GW_STAY_BEGINS : 0) |
                     (is_known && end_ns == left_ns ? GW_STAY_ENDS : 0);
    interval.has_result = interval.is_end_guessed = false;
    interval.wait = GW_WAIT_UNKNOWN;
    interval.name = NULL;
    interval.causes = NULL;
    if (GW_UNLIKELY(!gw_recovered_is_empty(&engine->recovered)) && is_certain)
        give_in_parts(engine, x, &interval);
    else
        hand_on(engine, x, &interval);
}

static void give(struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns,
                 enum gw_proof proof, int64_t left_ns)
{
    give_inline(engine, x, begin_ns, end_ns, proof, left_ns);
}

void gw_engine_give_certain(struct gw_engine *engine, struct gw_instance *x, int64_t end_ns)
{
    give_inline(engine, x, x->since_ns, end_ns, GW_PROVED, end_ns);
    x->is_entered = true;
}

static int64_t shown_until(const struct gw_engine *engine, const struct gw_instance *x, int64_t end_ns)
{
    return GW_CLAMP(engine->opts.hooks->shown_until(engine->opts.ctx, x, end_ns), x->since_ns, end_ns);
}

void gw_timeline_close(struct gw_engine *engine, struct gw_instance *x, int64_t end_ns, bool is_proved, bool is_left)
{
    const int64_t begin_ns = x->since_ns;
    end_ns = GW_MAX(end_ns, begin_ns);
    const int64_t sure_until_ns = x->is_sure ? GW_CLAMP(x->doubt_from_ns, begin_ns, end_ns) : begin_ns;
    const int64_t sure_from_ns = is_proved ? GW_CLAMP(x->doubt_until_ns, begin_ns, end_ns) : end_ns;
    const int64_t left_ns = is_left ? end_ns : GW_TIME_MAX;
    if (is_proved && sure_until_ns >= sure_from_ns) {
        give(engine, x, begin_ns, end_ns, GW_PROVED, left_ns);
    } else {
        const int64_t shown_until_ns = sure_until_ns > begin_ns ? shown_until(engine, x, sure_until_ns) : begin_ns;
        give(engine, x, begin_ns, shown_until_ns, GW_PROVED, left_ns);
        give(engine, x, shown_until_ns, sure_until_ns, GW_PROVED_BY_SILENCE, left_ns);
        give(engine, x, sure_until_ns, sure_from_ns, GW_UNPROVED, left_ns);
        give(engine, x, sure_from_ns, end_ns, GW_PROVED, left_ns);
    }
    x->is_entered &= end_ns == begin_ns;
    x->since_ns = end_ns;
}

void gw_engine_flush(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns)
{
    gw_instance_catch_up(x, now_ns, GW_NONE);
    gw_timeline_close(engine, x, now_ns, false, false);
    try_to_settle(x);
}

void gw_engine_flush_period(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns)
{
    if (!engine->opts.trust->opts->is_finished || !gw_instance_is_settled(x) || now_ns <= x->since_ns ||
        shown_until(engine, x, now_ns) == now_ns)
        gw_engine_flush(engine, x, now_ns);
}

void gw_engine_forget(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns)
{
    gw_engine_flush(engine, x, now_ns);
    x->state = x->seen = GW_NO_STATE;
    x->exists = x->is_entered = false;
    x->loss.gap = 0;
    gw_instance_anchor(x, UINT64_MAX, now_ns);
}

void gw_engine_assume(struct gw_engine *engine, struct gw_instance *x, uint8_t state, uint32_t detail, int64_t time_ns)
{
    /* With no hole to blame, the change may have come at any time, so none of the stretch before it is certain. */
    x->is_sure &= gw_instance_is_doubted(x);
    gw_timeline_close(engine, x, time_ns, false, false);
    x->state = state;
    x->detail = detail;
    x->is_sure = x->is_entered = false;
    x->exists = true;
    x->confidence = GW_NO_CONFIDENCE;
}

void gw_engine_confirm(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns, bool reaches_back)
{
    if (x->state == GW_NO_STATE)
        return;
    const uint64_t possible = gw_engine_drift(engine, GW_BIT(x->state));
    gw_instance_catch_up(x, now_ns, GW_NONE);
    if (!x->is_sure || gw_instance_is_doubted(x))
        gw_timeline_close(engine, x, now_ns, reaches_back, false);
    x->seen = x->state;
    x->seen_detail = x->detail;
    const int64_t since_ns = x->since_ns;
    gw_instance_anchor(x, possible, now_ns);
    x->since_ns = since_ns;
}
