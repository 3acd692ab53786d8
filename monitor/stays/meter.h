/* Turns one model's intervals into stays, and bounds the stays that the gaps touch. Does no I/O.
 *
 * A lane is one instance's timeline. Recorded changes of state cut it into stretches, and no stay reaches past its own.
 * A stretch that is known throughout is one stay. Any other may hold the stay that began it, the stay that ended it,
 * and as many between them as the lost events can pay for. */
#pragma once

#include "monitor/stays/losses.h"
#include "monitor/stays/measure.h"

#define GW_LANES_MAX 65536 /* Past it, lanes at rest are forgotten, oldest first. That only loosens bounds. */

enum gw_stay_kind {
    GW_STAY_EXACT,
    /* Both its ends were recorded, yet it is not certain. If a loss touches it, a hidden stay can cut it short, and its
     * least_ns is 0. */
    GW_STAY_UNPROVED,
    GW_STAY_BOUNDED,  /* It did happen. */
    GW_STAY_POSSIBLE, /* It may have. */
    GW_STAY_HIDDEN,   /* Room for stays of any name, none of whose events was recorded. */
    GW_STAY_GUESSED,  /* As the repair has it. It is one of the last three, told again for the estimate. */
    GW_STAY_OPEN, /* It had certainly lasted this long where the trace or the window ends, so it counts for nothing. */
};

/* What stays are called. Any text may be NULL. */
struct gw_stay_name {
    const char *state;
    const char *name; /* Of a system call, an interrupt, or an instance of a user's model. */
    int64_t number;   /* Of an interrupt, or -1. */
};

enum gw_stay_head { GW_HEAD_NONE, GW_HEAD_SURE, GW_HEAD_DOUBTED };

/* All that a lane carries from one interval to the next. Stores keep it, as a list of numbers. */
struct gw_lane_state {
    int64_t until_ns, since_ns;            /* Where its intervals end, and where the open stretch began. */
    int64_t doubt_from_ns, doubt_until_ns; /* In that stretch. */
    int64_t prior_ns;                      /* How far back a stay can reach, if its start is no true edge. */
    int64_t counted_ns;                    /* Losses that begin up to here have paid for hidden stays. */
    int64_t shown_ns, guess_ns;            /* Where the timeline's last stay began, and the stretch's longest. */
    int64_t head_name, shown_name;         /* Of the stay that began the stretch, and of that last one, or GW_NONE. */
    int64_t prior_name;                    /* Of a stay that began at prior_ns, or GW_NONE. */
    int64_t head, form, spare, flags;
};

struct gw_stay_lane {
    uint64_t id;
    int64_t tid;
    uint32_t cpu; /* GW_NONE unless the model has an instance for each. */
    char *key;    /* NULL without one. */
    char comm[GW_COMM_BYTES + 1];
    uint32_t mark; /* For the meter's owner. It starts as GW_NONE. */
    struct gw_lane_state state;
};

/* It is in no stretch. */
static inline bool gw_lane_is_at_rest(const struct gw_stay_lane *lane)
{
    return lane->state.since_ns == lane->state.until_ns;
}

/* Borrowed for the call only. It lies within begin_ns and end_ns, and an exact one fills them. */
struct gw_stay {
    enum gw_stay_kind kind;
    struct gw_stay_lane *lane;
    uint32_t name; /* Among the meter's. GW_NONE if it is hidden. */
    int64_t begin_ns, end_ns;
    int64_t least_ns; /* Its shortest length. */
    int64_t guess_ns; /* Unless it is exact, the longest stay that the repair puts there, or 0. */
    /* How many hidden stays it adds to its lane's, or GW_COUNT_UNKNOWN. A loss pays once for each lane, so it can be 0
     * although there is room. */
    uint64_t count;
    bool is_recovered;
    bool is_stray; /* It is possible here, and may be another thread's instead. */
};

/* Set the first six members, and zero the rest. */
struct gw_meter {
    struct gw_measure measure;
    struct gw_losses *losses; /* They must be there before the intervals that they touch. */
    int64_t from_ns, to_ns;   /* Only the stays that end after the one, and by the other. */
    void *ctx;
    void (*on_stay)(void *ctx, const struct gw_stay *stay);

    GW_VECTOR(struct gw_stay_lane) lanes;
    GW_VECTOR(struct gw_stay_name) names;
    struct gw_map lane_of_id, name_of_hash;
    struct gw_arena texts;
    size_t crowded_at;
};

/* Finds or adds the subject's lane. The address lasts until the next call. */
struct gw_stay_lane *gw_meter_lane(struct gw_meter *meter, const struct gw_subject *subject);

/* A lane's intervals must come in order. */
void gw_meter_take(struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_interval *interval);

/* What a meter makes of all intervals that differ in nothing but their lane and their times. */
struct gw_stay_form {
    uint32_t name; /* GW_NONE unless they can be part of a stay that is measured. */
    unsigned edges;
    enum gw_wait wait;
    enum gw_certainty certainty;
    bool has_state, is_asleep, is_end_guessed;
    bool is_whole;           /* Each is a certain stay from one recorded event to another. */
    bool is_outside, counts; /* That is surely none of those that are measured, or surely one. */
};

/* The same in two steps, so that the first can serve many intervals. */
struct gw_stay_form gw_meter_form(struct gw_meter *meter, const struct gw_interval *interval);
void gw_meter_take_as(const struct gw_meter *meter, struct gw_stay_lane *lane, const struct gw_stay_form *form,
                      int64_t begin_ns, int64_t end_ns);

/* How long the stay that the lane is in has certainly lasted so far, or 0. Its name is state.head_name. */
int64_t gw_lane_open_ns(const struct gw_stay_lane *lane);

/* Gives out what the open stretches may hold up to end_ns. A thread whose timeline stops at a recorded event before
 * settled_ns has exited. */
void gw_meter_finish(struct gw_meter *meter, int64_t end_ns, int64_t settled_ns);
void gw_meter_fini(struct gw_meter *meter);

uint32_t gw_meter_name(struct gw_meter *meter, const struct gw_stay_name *name); /* Finds or adds it. */
uint32_t gw_meter_name_of(struct gw_meter *meter, const struct gw_interval *interval);

/* Whether a state that was read from a store can be used. */
bool gw_meter_accepts(const struct gw_meter *meter, const struct gw_lane_state *state);
