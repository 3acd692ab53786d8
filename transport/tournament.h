/* Finds the least of several keys again after one has changed. Unlike a heap, it takes no branch that depends on them:
 * which CPU has the next event cannot be predicted. */
#pragma once

#include "core/base.h"

struct gw_contender {
    int64_t key;
    void *who;
};

#define GW_NO_CONTENDER ((struct gw_contender){ INT64_MAX, NULL })

/* A zeroed one is empty. Node n holds the winner of 2n and 2n + 1, and the seats come last. */
struct gw_tournament {
    struct gw_contender *nodes;
    size_t seats; /* A power of two. */
};

void gw_tournament_reserve(struct gw_tournament *tournament, size_t seats);
void gw_tournament_fini(struct gw_tournament *tournament);

static inline struct gw_contender gw_tournament_winner(const struct gw_tournament *tournament)
{
    return tournament->seats ? tournament->nodes[1] : GW_NO_CONTENDER;
}

/* Puts a contender in a seat, where it wins a tie, and returns the winner. */
GW_INLINE struct gw_contender gw_tournament_enter(const struct gw_tournament *tournament, size_t seat,
                                                  struct gw_contender best)
{
    size_t at = tournament->seats + seat;
    for (; at > 1; at /= 2) {
        const struct gw_contender rival = tournament->nodes[at ^ 1];
        tournament->nodes[at] = best;
        best.who = GW_UNPREDICTABLE(rival.key < best.key) ? rival.who : best.who;
        best.key = GW_MIN(rival.key, best.key);
    }
    return tournament->nodes[at] = best;
}
