#include "transport/tournament.h"

#include "core/alloc.h"

#include <stdlib.h>

void gw_tournament_reserve(struct gw_tournament *tournament, size_t seats)
{
    if (seats <= tournament->seats)
        return;
    struct gw_tournament larger = { .seats = 1 };
    while (larger.seats < seats)
        larger.seats *= 2;
    larger.nodes = gw_resize(NULL, 2 * larger.seats, sizeof *larger.nodes);
    for (size_t i = 0; i < 2 * larger.seats; i++)
        larger.nodes[i] = GW_NO_CONTENDER;
    for (size_t i = tournament->seats; i--;)
        gw_tournament_enter(&larger, i, tournament->nodes[tournament->seats + i]);
    gw_tournament_fini(tournament);
    *tournament = larger;
}

void gw_tournament_fini(struct gw_tournament *tournament)
{
    free(tournament->nodes);
}
