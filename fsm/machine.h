/* A state machine as a constant table. A set of states or of transitions is a mask with one bit for each. */
#pragma once

#include "core/event.h"

#define GW_STATES_MAX 64
#define GW_TRANSITIONS_MAX 64
#define GW_KEYS_MAX 4
#define GW_NO_STATE UINT8_MAX

/* A constant in a guard. `text` is always set; `kind` says whether it also reads as a number. */
struct gw_literal {
    enum gw_field_kind kind;
    struct gw_value number;
    const char *text;
};

struct gw_field_name {
    const char *name;
    bool is_context; /* If not, a context of that name still serves when the payload has none. */
};

enum gw_test {
    GW_TEST_IN,
    GW_TEST_NOT_IN,
    GW_TEST_LESS,
    GW_TEST_AT_MOST,
    GW_TEST_MORE,
    GW_TEST_AT_LEAST,
    GW_TEST_MASK
};

struct gw_guard {
    struct gw_field_name field;
    enum gw_test test;
    const struct gw_literal *values; /* Only the first two tests can have more than one. */
    size_t value_count;
};

struct gw_transition {
    const char *event;
    uint64_t from;
    uint8_t to;
    /* A state can carry a detail, such as which system call. This transition then needs the event to name it. */
    bool checks_detail;
    bool is_never_inferred;
    const struct gw_guard *guards; /* All must hold. Where two transitions could fire, the first does. */
    size_t guard_count;
    const struct gw_field_name *keys; /* The fields that name the instance: key_count of them. */
    unsigned line;                    /* In a user's file. */
};

/* An event that gives a name, such as a function's, to the instances whose events have the same values in some fields.
 */
struct gw_naming {
    const char *event;
    struct gw_field_name name;
    const struct gw_field_name *keys;
    size_t key_count;
    /* If they have names, the event tells of a binary that is loaded from `start` for `size` bytes, and an instance is
     * named after the one that holds its `address`. */
    struct gw_field_name address, start, size;
};

struct gw_machine {
    const char *name;
    const char *const *states;
    size_t state_count;
    uint64_t final; /* An instance that reaches one of these is forgotten. */
    const struct gw_transition *transitions;
    size_t transition_count;
    size_t key_count;
    const char *file;               /* Of a user's model. */
    uint64_t states_with_kinds;     /* Their detail is a small number that says what kind of stay it is. */
    const struct gw_naming *naming; /* Or NULL. */
};

/* The states from which one of the transitions leaves. */
uint64_t gw_machine_sources(const struct gw_machine *machine, uint64_t transitions);

struct gw_path {
    size_t len;
    uint8_t transitions[GW_STATES_MAX];
};

/* Dijkstra's algorithm. weights[transition * state_count + state] is the cost of taking a transition from a state.
 * Returns false if there is no path. The path from a state to itself is empty. */
bool gw_machine_find_path(const struct gw_machine *machine, const float *weights, uint8_t from, uint8_t to,
                          struct gw_path *path);
