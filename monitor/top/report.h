/* What a server has said about one source: the answers to a round of questions. A zeroed one is empty. */
#pragma once

#include "monitor/top/client.h"

/* In the order in which they are asked. */
enum gw_resource { GW_API_SOURCES, GW_API_RATES, GW_API_THREADS, GW_API_ALERTS, GW_API_ADVICE, GW_API_COUNT };

struct gw_report {
    json_t *answers[GW_API_COUNT];
    const json_t *source; /* Its entry among the sources. NULL if there is none, and then only alerts are asked for. */
    size_t place;         /* Of that entry. */
};

/* The list that the answer is there for, or NULL. */
const json_t *gw_report_list(const struct gw_report *report, enum gw_resource question);

/* Finds the source of this name, which may be NULL. Unless it is pinned, it gives way to one that matters more. */
void gw_report_choose(struct gw_report *report, const char *name, bool is_pinned);

void gw_report_ask(const struct gw_report *report, struct gw_client *client, enum gw_resource question, int64_t last_ns,
                   int buckets);
void gw_report_fini(struct gw_report *report);

/* Members of an object, which may be NULL. What is missing or of another type is "" or 0. */
const char *gw_member_text(const json_t *object, const char *name);
uint64_t gw_member_count(const json_t *object, const char *name);
int64_t gw_member_ns(const json_t *object, const char *name);
bool gw_member_is(const json_t *object, const char *name, const char *text);

static inline int64_t gw_answer_span_ns(const json_t *answer)
{
    return GW_MAX(gw_member_ns(answer, "to_ns") - gw_member_ns(answer, "from_ns"), 1);
}
