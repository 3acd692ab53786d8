#include "monitor/store/db/unobserved.h"

#include <inttypes.h>
#include <stdlib.h>

#define STRETCHES_MAX 1024

static void join_nearest(struct gw_unobserved_list *list)
{
    struct gw_unobserved *all = list->all.at, *end = all + list->all.len, *best = all;
    for (struct gw_unobserved *it = all; it + 1 < end; it++)
        if ((double)it[1].begin_ns - (double)it->end_ns < (double)best[1].begin_ns - (double)best->end_ns)
            best = it;
    *best = (struct gw_unobserved){ GW_MIN(best->begin_ns, best[1].begin_ns), GW_MAX(best->end_ns, best[1].end_ns),
                                    best->cpu == best[1].cpu ? best->cpu : GW_NONE };
    memmove(best + 1, best + 2, (size_t)(end - best - 2) * sizeof *best);
    list->all.len--;
}

void gw_unobserved_add(struct gw_unobserved_list *list, const struct gw_unobserved *stretch)
{
    for (size_t i = 0; i < list->all.len; i++) {
        const struct gw_unobserved *known = &list->all.at[i];
        if (known->begin_ns <= stretch->begin_ns && known->end_ns >= stretch->end_ns &&
            (known->cpu == GW_NONE || known->cpu == stretch->cpu))
            return;
    }
    *GW_PUSH(list->all) = *stretch;
    list->is_unsaved = true;
    if (list->all.len > STRETCHES_MAX)
        join_nearest(list);
}

void gw_unobserved_parse(struct gw_unobserved_list *list, const char *value)
{
    for (char *at = NULL;; value = at) {
        const int64_t begin_ns = strtoll(value, &at, 10), end_ns = strtoll(at, &at, 10);
        const uint32_t cpu = (uint32_t)strtoul(at, &at, 10);
        if (at == value)
            return;
        *GW_PUSH(list->all) = (struct gw_unobserved){ GW_CLAMP(begin_ns, GW_TIME_MIN, GW_TIME_MAX),
                                                      GW_CLAMP(end_ns, GW_TIME_MIN, GW_TIME_MAX), cpu };
    }
}

void gw_unobserved_save(struct gw_unobserved_list *list, uint64_t key, struct gw_facts *facts)
{
    if (!list->is_unsaved)
        return;
    struct gw_text value = { 0 };
    for (const struct gw_unobserved *it = list->all.at; it < list->all.at + list->all.len; it++)
        gw_text_printf(&value, "%" PRId64 " %" PRId64 " %" PRIu32 "\n", it->begin_ns, it->end_ns, it->cpu);
    gw_facts_set(facts, gw_fact_name(key, GW_FACT_UNOBSERVED).text, value.at, value.len);
    free(value.at);
    list->is_unsaved = false;
}
