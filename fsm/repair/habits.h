/* Learns what tends to come next on a CPU and in a thread, and how soon. It counts what followed each of several
 * contexts, from the last event alone up to a thread's last eight, and blends them, trusting the longest that it has
 * met. Memory is fixed: rare contexts give way to new ones. */
#pragma once

#include "fsm/kernel/planned.h"
#include "fsm/repair/symbol.h"

#define GW_CHOICES_MAX 48

struct gw_habits;

/* Where a CPU is in its stream of events. */
struct gw_cpu_context {
    uint64_t recent;       /* A byte for each event, the last one lowest. */
    uint16_t irq, softirq; /* The open one's number plus 1, or 0. */
    bool has_woken;        /* It has woken a thread for itself since its last switch. */
    uint32_t last_target;
    gw_symbol last;
};

struct gw_situation {
    struct gw_cpu_context cpu;
    struct gw_task actor;
    uint64_t own; /* The actor's own last events, without the interrupts between them. */
};

struct gw_choices {
    struct gw_choice_of {
        uint32_t value;
        float chance;
    } at[GW_CHOICES_MAX];
    size_t len;
    float rest; /* The chance of anything else. */
};

struct gw_habits *gw_habits_new(void);
void gw_habits_free(struct gw_habits *habits); /* Accepts NULL. */

void gw_habits_learn(struct gw_habits *habits, const struct gw_kernel *k, const struct gw_note *note);
struct gw_cpu_context gw_habits_cpu(struct gw_habits *habits, uint32_t cpu);
uint64_t gw_habits_own(const struct gw_habits *habits, uint32_t tid);

/* Whether an event is the thread's own doing, and not something that happens to it. */
bool gw_is_own(const struct gw_kernel *k, const struct gw_situation *at, gw_symbol symbol);
void gw_situation_advance(const struct gw_kernel *k, struct gw_situation *at, gw_symbol symbol, uint32_t target_tid);
uint64_t gw_own_advance(uint64_t own, gw_symbol symbol);

void gw_habits_predict(const struct gw_habits *habits, const struct gw_situation *at, struct gw_choices *symbols);
float gw_habits_chance(const struct gw_habits *habits, const struct gw_kernel *k, const struct gw_situation *at,
                       gw_symbol symbol);
float gw_habits_own_chance(const struct gw_habits *habits, struct gw_task actor, uint64_t own, gw_symbol symbol);

/* Whom an event is for: by thread id, and by program. */
void gw_habits_predict_target(const struct gw_habits *habits, const struct gw_situation *at, gw_symbol symbol,
                              struct gw_choices *tids, struct gw_choices *programs);

/* The logarithm of the nanoseconds before an event. */
struct gw_delay {
    float mean, variance;
};

struct gw_delay gw_habits_delay(const struct gw_habits *habits, const struct gw_situation *at, gw_symbol symbol);

/* When a thread was last woken, the usual time between its wake-ups, and the share of them that keep to it. */
struct gw_rhythm {
    int64_t last_ns;
    float period_ns, regularity;
};

struct gw_rhythm gw_habits_rhythm(const struct gw_habits *habits, uint32_t tid);

float gw_choices_chance(const struct gw_choices *choices, uint32_t value); /* 0 if it is not among them. */
void gw_choices_add(struct gw_choices *choices, uint32_t value, float chance);
