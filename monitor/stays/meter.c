#include "monitor/stays/meter.h"

#include <string.h>

#define SPARE_MAX (INT64_C(1) << 40)

enum flag {
    WAS_KNOWN = 1,     /* Its last interval, that is. */
    WAS_ASLEEP = 2,    /* By the same. */
    HAS_RECOVERED = 4, /* In the open stretch. */
    HAS_CHANGED = 8,   /* The timeline changes state inside it. */
    HAS_HOLE = 16,     /* The timeline leaves out part of it. */
    FOLLOWS_LOSS = 32, /* A loss came between it and the recorded event before. */
    STARTS_AT_EVENT = 64,
    STARTS_ASTRAY = 128, /* That event may be another thread's. */
    ENDS_ASTRAY = 256,
    REACHES_BACK = 512, /* It may have come inside the stay, which then began in the stretch before. */
};

/* An interval, as far as the meter needs it. */
struct piece {
    int64_t begin_ns, end_ns;
    unsigned edges;
    enum gw_wait wait;
    uint32_t name; /* GW_NONE unless it can be part of a stay that is measured. */
    int64_t form;  /* Changes with the state. */
    bool is_known, is_recovered, is_asleep, is_end_guessed;
};

static void give(const struct gw_meter *meter, struct gw_stay *stay)
{
    if (stay->end_ns <= meter->from_ns)
        return;
    /* It may have ended before the window. */
    if (stay->kind == GW_STAY_BOUNDED && stay->begin_ns + stay->least_ns <= meter->from_ns)
        stay->kind = GW_STAY_POSSIBLE;
    meter->on_stay(meter->ctx, stay);
}

static struct gw_lost lost_in(const struct gw_meter *meter, const struct gw_stay_lane *lane, int64_t begin_ns,
                              int64_t end_ns, int64_t counted_ns)
{
    return gw_losses_within(meter->losses, meter->measure.is_per_cpu ? lane->cpu : GW_NONE, begin_ns, end_ns,
                            counted_ns);
}

static struct gw_lost lost_in_stretch(const struct gw_meter *meter, const struct gw_stay_lane *lane)
{
    return lost_in(meter, lane, lane->state.doubt_from_ns, lane->state.doubt_until_ns, GW_TIME_MIN);
}

/* Ends the stay that the timeline shows, in a stretch that a loss touches. */
static void give_guess(const struct gw_meter *meter, struct gw_stay_lane *lane)
{
    struct gw_lane_state *state = &lane->state;
    const int64_t ns = state->until_ns - state->shown_ns;
    if (state->shown_name == GW_NONE)
        return;
    state->guess_ns = GW_MAX(state->guess_ns, ns);
    give(meter,
         &(struct gw_stay){ GW_STAY_GUESSED, lane, (uint32_t)state->shown_name, state->shown_ns, state->until_ns, ns });
}

/* A thread has one first run, which can only be where its timeline has not begun. */
static bool may_hide(const struct gw_meter *meter, const struct gw_lane_state *state)
{
    return meter->measure.wait != GW_WAIT_FIRST_RUN || state->flags & HAS_HOLE;
}

static void give_hidden(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_lost *lost)
{
    struct gw_lane_state *state = &lane->state;
    const uint64_t cost = meter->measure.own_cost;
    struct gw_stay stay = { GW_STAY_HIDDEN, lane, GW_NONE, lost->begin_ns, lost->end_ns, .guess_ns = state->guess_ns };
    if (!lost->events || gw_add_saturated(lost->events, (uint64_t)state->spare) < cost || !may_hide(meter, state))
        return;
    const uint64_t fresh = lost_in(meter, lane, lost->begin_ns, lost->end_ns, state->counted_ns).events;
    /* What was left over can go towards another stay only in the same loss. */
    const uint64_t left_over = fresh == lost->events ? 0 : cost - 1;
    stay.count = meter->measure.wait == GW_WAIT_FIRST_RUN ? 1
                 : lost->events == GW_COUNT_UNKNOWN       ? GW_COUNT_UNKNOWN
                                                          : (fresh + (uint64_t)state->spare + left_over) / cost;
    state->counted_ns = lost->end_ns - 1;
    give(meter, &stay);
}

/* The stay that began the stretch, as if it filled it. */
static struct gw_stay head_of(struct gw_stay_lane *lane)
{
    const struct gw_lane_state *state = &lane->state;
    const bool is_stray = state->flags & (STARTS_ASTRAY | ENDS_ASTRAY);
    return (struct gw_stay){ state->head == GW_HEAD_SURE && !is_stray ? GW_STAY_BOUNDED : GW_STAY_POSSIBLE,
                             lane,
                             (uint32_t)state->head_name,
                             state->flags & REACHES_BACK ? state->prior_ns : state->since_ns,
                             state->until_ns,
                             state->until_ns - state->since_ns,
                             state->guess_ns,
                             .is_recovered = state->flags & HAS_RECOVERED,
                             is_stray };
}

/* For a stretch that the timeline shows as one stay, between two recorded events. */
static void give_whole(const struct gw_meter *meter, struct gw_stay_lane *lane, bool has_loss)
{
    struct gw_stay stay = head_of(lane);
    stay.guess_ns = stay.least_ns;
    stay.least_ns = has_loss ? 0 : stay.least_ns;
    if (stay.kind == GW_STAY_BOUNDED)
        stay.kind = lane->state.doubt_from_ns == GW_TIME_MAX ? GW_STAY_EXACT : GW_STAY_UNPROVED;
    else
        give_guess(meter, lane);
    give(meter, &stay);
}

/* `is_over` unless the trace or the window ends inside the stretch. */
static void give_ends(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_lost *lost,
                      bool has_tail, bool is_over)
{
    const struct gw_lane_state *state = &lane->state;
    if (is_over)
        give_guess(meter, lane);
    struct gw_stay stay = head_of(lane);
    stay.kind = is_over ? stay.kind : GW_STAY_POSSIBLE;
    stay.end_ns = has_tail ? stay.end_ns : lost->end_ns; /* Or else its own end is among what was lost. */
    stay.least_ns = lost->begin_ns - state->since_ns;
    if (state->head)
        give(meter, &stay);
    if (has_tail && may_hide(meter, state) && lost->events)
        give(meter, &(struct gw_stay){ GW_STAY_POSSIBLE, lane, (uint32_t)(state->form >> 8), lost->begin_ns,
                                       state->until_ns, state->until_ns - state->doubt_until_ns, state->guess_ns,
                                       .is_stray = state->flags & ENDS_ASTRAY });
}

/* Events that were another thread's did not end this one's stay, which may then span all the stretches between them. */
static void give_spanning(const struct gw_meter *meter, struct gw_stay_lane *lane, bool has_tail)
{
    const struct gw_lane_state *state = &lane->state;
    const uint32_t tail_name = has_tail ? (uint32_t)(state->form >> 8) : GW_NONE;
    struct gw_stay stay = { GW_STAY_POSSIBLE, lane, (uint32_t)state->prior_name, state->prior_ns, state->until_ns };
    if (stay.name != GW_NONE)
        give(meter, &stay);
    stay.name = tail_name;
    if (tail_name != GW_NONE && tail_name != state->prior_name)
        give(meter, &stay);
    give(meter, &(struct gw_stay){ GW_STAY_HIDDEN, lane, GW_NONE, state->prior_ns, state->until_ns, .count = 1 });
}

/* `has_end` if a recorded event ends the stay that the timeline shows there. */
static void end_stretch(const struct gw_meter *meter, struct gw_stay_lane *lane, bool has_end, bool is_over)
{
    struct gw_lane_state *state = &lane->state;
    const int64_t flags = state->flags;
    const bool has_tail = has_end && state->form >> 8 != GW_NONE;
    const bool is_whole = state->head && has_tail && !(flags & (HAS_CHANGED | HAS_HOLE));
    const struct gw_lost lost =
        state->doubt_from_ns == GW_TIME_MAX ? (struct gw_lost){ 0 } : lost_in_stretch(meter, lane);
    /* Large events can be lost almost anywhere in a full packet, so a few of them cast doubt on many whole stays. */
    const bool is_likely_whole = is_whole && !meter->measure.is_scheduler && lost.events &&
                                 lost.events != GW_COUNT_UNKNOWN && state->doubt_from_ns == state->since_ns;
    if (lost.is_any ? is_likely_whole : is_whole)
        give_whole(meter, lane, lost.is_any);
    else if (lost.is_any)
        give_ends(meter, lane, &lost, has_tail, is_over);
    if (lost.is_any)
        give_hidden(meter, lane, &lost);
    if ((flags & (STARTS_ASTRAY | ENDS_ASTRAY)) == STARTS_ASTRAY)
        give_spanning(meter, lane, has_tail);

    const bool follows_loss = lost.is_any || (flags & (FOLLOWS_LOSS | STARTS_AT_EVENT)) == FOLLOWS_LOSS;
    if (!(flags & ENDS_ASTRAY)) {
        state->prior_ns = lost.is_any ? lost.begin_ns : state->until_ns;
        state->prior_name = GW_NONE;
    } else if (!(flags & STARTS_ASTRAY)) {
        state->prior_ns = state->head ? state->since_ns : lost.is_any ? lost.begin_ns : state->until_ns;
        state->prior_name = state->head ? state->head_name : GW_NONE;
    }
    state->since_ns = state->until_ns;
    state->doubt_from_ns = GW_TIME_MAX;
    state->doubt_until_ns = GW_TIME_MIN;
    state->shown_name = GW_NONE;
    state->head = state->guess_ns = state->spare = 0;
    state->flags = (flags & (WAS_KNOWN | WAS_ASLEEP)) | (follows_loss ? FOLLOWS_LOSS : 0) |
                   (has_end ? STARTS_AT_EVENT : 0) | (has_end && flags & ENDS_ASTRAY ? STARTS_ASTRAY : 0);
}

static void doubt(struct gw_lane_state *state, int64_t end_ns, int64_t spare)
{
    state->doubt_from_ns = GW_MIN(state->doubt_from_ns, state->until_ns);
    state->doubt_until_ns = end_ns;
    state->spare = GW_MIN(state->spare + spare, SPARE_MAX);
}

/* For time that the timeline leaves out. The event at its end may have ended a stay that is not shown. */
static void skip(const struct gw_meter *meter, struct gw_stay_lane *lane, int64_t end_ns)
{
    struct gw_lane_state *state = &lane->state;
    const struct gw_lost lost = lost_in(meter, lane, state->until_ns, end_ns, GW_TIME_MIN);
    if (meter->measure.is_scheduler ? lost.is_unrecovered : lost.is_any)
        doubt(state, end_ns, meter->measure.own_cost - 1);
    state->flags = (state->flags & ~(WAS_KNOWN | WAS_ASLEEP)) | HAS_HOLE;
    state->shown_name = GW_NONE;
    state->form = (int64_t)GW_NONE << 8;
    state->until_ns = end_ns;
}

static bool is_other_wait(const struct gw_meter *meter, enum gw_wait wait)
{
    return gw_measure_is_wait(&meter->measure) && wait != GW_WAIT_UNKNOWN && wait != meter->measure.wait &&
           wait != GW_WAIT_DOUBTED_WAKEUP;
}

struct gw_stay_form gw_meter_form(struct gw_meter *meter, const struct gw_interval *interval)
{
    const struct gw_measure *measure = &meter->measure;
    const char *state = interval->state;
    const bool is_measured = state && (!measure->state || strcmp(state, measure->state) == 0);
    struct gw_stay_form form = { is_measured ? gw_meter_name_of(meter, interval) : GW_NONE,
                                 interval->edges,
                                 interval->wait,
                                 interval->certainty,
                                 .has_state = state,
                                 .is_asleep = state && gw_measure_is_wait(measure) && strcmp(state, "blocked") == 0,
                                 .is_end_guessed = interval->is_end_guessed };
    form.is_whole = interval->edges == (GW_EDGES_TOLD | GW_STAY_BEGINS | GW_STAY_ENDS) &&
                    interval->certainty == GW_CERTAIN && !interval->is_end_guessed &&
                    interval->wait != GW_WAIT_DOUBTED_WAKEUP;
    form.is_outside = form.name == GW_NONE || is_other_wait(meter, interval->wait);
    form.counts = !form.is_outside && (!gw_measure_is_wait(measure) || interval->wait == measure->wait);
    return form;
}

/* Changes with the state. */
static int64_t code_of(const struct gw_stay_form *form, uint32_t name)
{
    return (int64_t)name << 8 | !form->has_state << 1 | form->is_asleep;
}

static struct piece piece_of(const struct gw_stay_form *form, int64_t begin_ns, int64_t end_ns)
{
    return (struct piece){ begin_ns,
                           end_ns,
                           form->edges,
                           form->wait,
                           form->name,
                           code_of(form, form->name),
                           .is_known = gw_is_known(form->certainty),
                           .is_recovered = form->certainty == GW_RECOVERED,
                           .is_asleep = form->is_asleep,
                           .is_end_guessed = form->is_end_guessed };
}

/* Format 1 has no marks. A change of state that no loss touches was recorded. */
static void supply_marks(const struct gw_meter *meter, const struct gw_stay_lane *lane, struct piece *piece)
{
    const struct gw_lane_state *state = &lane->state;
    const bool follows = piece->begin_ns == state->until_ns && !(state->form & 2) && !(piece->form & 2);
    if (!follows || piece->form == state->form ||
        (!(piece->is_known && state->flags & WAS_KNOWN) &&
         lost_in(meter, lane, piece->begin_ns - 1, piece->begin_ns + 1, GW_TIME_MIN).is_any))
        return;
    piece->edges = GW_STAY_BEGINS;
    const bool is_doubted = state->doubt_from_ns != GW_TIME_MAX;
    if (!(state->flags & WAS_ASLEEP))
        piece->wait = GW_WAIT_PREEMPTED;
    else if (state->flags & STARTS_AT_EVENT || lost_in_stretch(meter, lane).is_any || state->flags & FOLLOWS_LOSS)
        piece->wait = is_doubted || !(state->flags & STARTS_AT_EVENT) ? GW_WAIT_DOUBTED_WAKEUP : GW_WAIT_WAKEUP;
}

/* For a piece that begins at a recorded event. */
static enum gw_stay_head judge_head(const struct gw_meter *meter, const struct gw_stay_lane *lane,
                                    const struct piece *piece)
{
    const struct gw_measure *measure = &meter->measure;
    const bool follows_loss = lane->state.flags & FOLLOWS_LOSS;
    if (piece->name == GW_NONE)
        return GW_HEAD_NONE;
    if (lane->state.flags & REACHES_BACK)
        return GW_HEAD_DOUBTED;
    if (!gw_measure_is_wait(measure) || piece->wait == measure->wait)
        return GW_HEAD_SURE;
    if (measure->wait == GW_WAIT_WAKEUP && piece->wait == GW_WAIT_DOUBTED_WAKEUP)
        return follows_loss || !(lane->state.flags & WAS_ASLEEP) ? GW_HEAD_DOUBTED : GW_HEAD_SURE;
    return measure->wait == GW_WAIT_WAKEUP && piece->wait == GW_WAIT_UNKNOWN && follows_loss ? GW_HEAD_DOUBTED
                                                                                             : GW_HEAD_NONE;
}

/* Whether the repaired timeline has a stay that is measured begin with this piece. */
static bool is_shown(const struct gw_meter *meter, const struct gw_lane_state *state, const struct piece *piece)
{
    if (piece->name == GW_NONE || !gw_measure_is_wait(&meter->measure))
        return piece->name != GW_NONE;
    return piece->wait == meter->measure.wait || (meter->measure.wait == GW_WAIT_WAKEUP && state->flags & WAS_ASLEEP);
}

/* After a gap, an event that can also come inside its state is not marked as beginning a stay. */
static bool begins_at_event(const struct gw_meter *meter, const struct gw_stay_lane *lane, const struct piece *piece)
{
    const struct gw_lane_state *state = &lane->state;
    const bool is_woken = piece->wait == GW_WAIT_DOUBTED_WAKEUP && !(state->flags & WAS_KNOWN);
    return piece->edges & GW_STAY_BEGINS || (is_woken && gw_measure_is_wait(&meter->measure)) ||
           (piece->begin_ns == state->since_ns && gw_lane_is_at_rest(lane) && state->flags & STARTS_AT_EVENT);
}

static void begin_stretch(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct piece *piece)
{
    struct gw_lane_state *state = &lane->state;
    const bool follows_loss = state->flags & FOLLOWS_LOSS;
    /* No interval ended at that event, to tell whether its thread was known. */
    if (meter->measure.has_guessed_threads && follows_loss && !(state->flags & STARTS_AT_EVENT) && !piece->is_known)
        state->flags |= STARTS_ASTRAY;
    /* A wake-up cannot come inside the wait that follows another. */
    if (!(piece->edges & GW_STAY_BEGINS) && follows_loss && !gw_measure_is_wait(&meter->measure))
        state->flags |= REACHES_BACK;
    state->head = judge_head(meter, lane, piece);
    state->head_name = piece->name;
    state->flags |= STARTS_AT_EVENT;
}

/* Follows the stays of the repaired timeline, for the estimate. */
static void follow_repair(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct piece *piece)
{
    struct gw_lane_state *state = &lane->state;
    if (!gw_lane_is_at_rest(lane)) {
        if (piece->form == state->form)
            return;
        state->flags |= HAS_CHANGED;
        if (state->shown_name != GW_NONE && lost_in_stretch(meter, lane).is_any)
            give_guess(meter, lane);
    }
    state->shown_ns = piece->begin_ns;
    state->shown_name = is_shown(meter, state, piece) ? piece->name : GW_NONE;
}

static void take_piece(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct piece *piece, bool is_told)
{
    struct gw_lane_state *state = &lane->state;
    const bool begins = begins_at_event(meter, lane, piece);
    const bool is_outside = piece->is_known && (piece->name == GW_NONE || is_other_wait(meter, piece->wait));
    if (piece->begin_ns > state->until_ns && piece->wait == GW_WAIT_FIRST_RUN && gw_lane_is_at_rest(lane))
        state->since_ns = state->until_ns = piece->begin_ns; /* The thread did not exist before. */
    else if (piece->begin_ns > state->until_ns)
        skip(meter, lane, piece->begin_ns);
    if ((begins || is_outside) && !gw_lane_is_at_rest(lane))
        end_stretch(meter, lane, begins && (!is_told || state->flags & WAS_KNOWN), true);
    if (begins)
        begin_stretch(meter, lane, piece);
    follow_repair(meter, lane, piece);
    /* An event that was recorded but changed no state can end an interval, and a hidden stay then costs one less. */
    const bool has_loops = meter->measure.is_scheduler || meter->measure.is_users;
    if (!piece->is_known)
        doubt(state, piece->end_ns, is_told ? has_loops : meter->measure.own_cost);
    state->flags = (state->flags & ~(WAS_KNOWN | WAS_ASLEEP)) | (piece->is_known ? WAS_KNOWN : 0) |
                   (piece->is_asleep ? WAS_ASLEEP : 0) | (piece->is_recovered ? HAS_RECOVERED : 0);
    state->form = is_outside ? piece->form | (int64_t)GW_NONE << 8 : piece->form;
    state->until_ns = piece->end_ns;
    if (!(piece->edges & GW_STAY_ENDS))
        return;
    if (piece->is_end_guessed && lost_in(meter, lane, GW_TIME_MIN, piece->end_ns, GW_TIME_MIN).is_any)
        state->flags |= ENDS_ASTRAY;
    end_stretch(meter, lane, true, true);
}

/* What take_piece comes to for most intervals: a whole and certain stay, right after a recorded event with no loss
 * near. */
static bool take_whole(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_stay_form *form,
                       int64_t begin_ns, int64_t end_ns)
{
    struct gw_lane_state *state = &lane->state;
    if (!form->is_whole || begin_ns != state->until_ns || !gw_lane_is_at_rest(lane) || end_ns > meter->to_ns ||
        (state->flags & ~(WAS_KNOWN | WAS_ASLEEP)) != STARTS_AT_EVENT)
        return false;
    state->shown_ns = begin_ns;
    state->since_ns = state->until_ns = state->prior_ns = end_ns;
    state->head_name = form->name;
    state->prior_name = GW_NONE;
    state->form = code_of(form, form->is_outside ? GW_NONE : form->name);
    state->flags = STARTS_AT_EVENT | WAS_KNOWN | (form->is_asleep ? WAS_ASLEEP : 0);
    if (form->counts)
        give(meter, &(struct gw_stay){ GW_STAY_EXACT, lane, form->name, begin_ns, end_ns, end_ns - begin_ns,
                                       end_ns - begin_ns });
    return true;
}

void gw_meter_take(struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_interval *interval)
{
    const struct gw_stay_form form = gw_meter_form(meter, interval);
    gw_meter_take_as(meter, lane, &form, interval->begin_ns, interval->end_ns);
}

GW_APART void take_any(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_stay_form *form,
                       int64_t begin_ns, int64_t end_ns)
{
    struct piece piece = piece_of(form, begin_ns, end_ns);
    const bool is_told = form->edges & GW_EDGES_TOLD;
    if (piece.begin_ns < lane->state.until_ns) {
        piece.begin_ns = lane->state.until_ns;
        piece.edges &= ~(unsigned)GW_STAY_BEGINS;
    }
    if (piece.end_ns > meter->to_ns) {
        piece.end_ns = meter->to_ns;
        piece.edges &= ~(unsigned)GW_STAY_ENDS;
    }
    if (!is_told)
        supply_marks(meter, lane, &piece);
    take_piece(meter, lane, &piece, is_told);
}

void gw_meter_take_as(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_stay_form *form,
                      int64_t begin_ns, int64_t end_ns)
{
    if (end_ns > lane->state.until_ns && begin_ns < meter->to_ns && !take_whole(meter, lane, form, begin_ns, end_ns))
        take_any(meter, lane, form, begin_ns, end_ns);
}

int64_t gw_lane_open_ns(const struct gw_stay_lane *lane)
{
    const struct gw_lane_state *state = &lane->state;
    if (state->head != GW_HEAD_SURE || state->flags & (HAS_HOLE | STARTS_ASTRAY))
        return 0;
    if (state->doubt_from_ns != GW_TIME_MAX)
        return state->doubt_from_ns - state->since_ns;
    return state->flags & HAS_CHANGED ? 0 : state->until_ns - state->since_ns;
}

void gw_meter_finish(struct gw_meter *meter, int64_t end_ns, int64_t settled_ns)
{
    for (size_t i = 0; i < meter->lanes.len; i++) {
        struct gw_stay_lane *lane = &meter->lanes.at[i];
        if (gw_lane_is_at_rest(lane) && !lane->key && lane->state.until_ns < settled_ns)
            continue;
        const int64_t since_ns = lane->state.since_ns, open_ns = gw_lane_open_ns(lane);
        if (open_ns)
            give(meter, &(struct gw_stay){ GW_STAY_OPEN, lane, (uint32_t)lane->state.head_name, since_ns,
                                           since_ns + open_ns, open_ns });
        if (lane->state.until_ns < end_ns)
            skip(meter, lane, end_ns);
        end_stretch(meter, lane, false, false);
    }
}

bool gw_meter_accepts(const struct gw_meter *meter, const struct gw_lane_state *state)
{
    const int64_t names[] = { state->head_name, state->shown_name, state->prior_name, state->form >> 8 };
    for (size_t i = 0; i < GW_COUNT(names); i++)
        if (names[i] != GW_NONE && (names[i] < 0 || (uint64_t)names[i] >= meter->names.len))
            return false;
    const bool is_doubt_inside = state->doubt_from_ns == GW_TIME_MAX ? state->doubt_until_ns == GW_TIME_MIN
                                                                     : state->doubt_from_ns >= state->since_ns &&
                                                                           state->doubt_until_ns <= state->until_ns;
    return is_doubt_inside && state->since_ns <= state->until_ns && state->shown_ns <= state->until_ns &&
           state->prior_ns <= state->since_ns && state->spare >= 0 && (!state->head || state->head_name != GW_NONE);
}
