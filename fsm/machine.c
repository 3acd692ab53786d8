#include "fsm/machine.h"

#include <math.h>

uint64_t gw_machine_sources(const struct gw_machine *machine, uint64_t transitions)
{
    uint64_t states = 0;
    for (; transitions; transitions &= transitions - 1)
        states |= machine->transitions[__builtin_ctzll(transitions)].from;
    return states;
}

struct node {
    float cost;
    uint8_t previous, transition, hops;
    bool is_done;
};

static uint8_t cheapest_open(const struct node *nodes, size_t count)
{
    uint8_t best = GW_NO_STATE;
    for (size_t state = 0; state < count; state++)
        if (!nodes[state].is_done && nodes[state].cost < (best == GW_NO_STATE ? INFINITY : nodes[best].cost))
            best = (uint8_t)state;
    return best;
}

bool gw_machine_find_path(const struct gw_machine *machine, const float *weights, uint8_t from, uint8_t to,
                          struct gw_path *path)
{
    struct node nodes[GW_STATES_MAX];
    for (size_t state = 0; state < GW_STATES_MAX; state++)
        nodes[state] = (struct node){ .cost = state == from ? 0 : INFINITY };
    for (uint8_t at = from; at != to; at = cheapest_open(nodes, machine->state_count)) {
        if (at == GW_NO_STATE)
            return false;
        nodes[at].is_done = true;
        for (size_t i = 0; i < machine->transition_count; i++) {
            const struct gw_transition *transition = &machine->transitions[i];
            if (!(transition->from >> at & 1) || transition->is_never_inferred)
                continue;
            const float cost = nodes[at].cost + weights[i * machine->state_count + at];
            if (!nodes[transition->to].is_done && cost < nodes[transition->to].cost)
                nodes[transition->to] = (struct node){ cost, at, (uint8_t)i, (uint8_t)(nodes[at].hops + 1), false };
        }
    }
    path->len = nodes[to].hops;
    for (uint8_t at = to; at != from; at = nodes[at].previous)
        path->transitions[nodes[at].hops - 1] = nodes[at].transition;
    return true;
}
