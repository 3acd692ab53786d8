/* The stretches of a trace that were not observed, though no gap covers them. They are kept in a fact, as a list of
 * begin, end and CPU. */
#pragma once

#include "core/gap.h"
#include "monitor/store/db/facts.h"

#define GW_FACT_UNOBSERVED "unobserved"

/* A zeroed one is empty. */
struct gw_unobserved_list {
    GW_VECTOR(struct gw_unobserved) all;
    bool is_unsaved;
};

/* One that it has already changes nothing. Past a limit, the two nearest become one that covers both. */
void gw_unobserved_add(struct gw_unobserved_list *list, const struct gw_unobserved *stretch);

void gw_unobserved_parse(struct gw_unobserved_list *list, const char *value);
void gw_unobserved_save(struct gw_unobserved_list *list, uint64_t key, struct gw_facts *facts);
