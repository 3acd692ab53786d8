#include "monitor/store/db/facts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void gw_facts_set(struct gw_facts *facts, const char *name, const void *value, size_t len)
{
    const uint64_t key = gw_hash_bytes(name, strlen(name));
    if (gw_map_get(&facts->index, key) == GW_NONE) {
        gw_map_put(&facts->index, key, (uint32_t)facts->all.len);
        *GW_PUSH(facts->all) = (struct gw_fact){ gw_strdup(name) };
    }
    struct gw_text *own = &facts->all.at[gw_map_get(&facts->index, key)].value;
    free(own->at);
    *own = (struct gw_text){ 0 };
    if (value) {
        gw_text_add(own, value, len);
        gw_text_string(own);
    }
}

const struct gw_fact *gw_facts_find(const struct gw_facts *facts, const char *name)
{
    const uint32_t at = gw_map_get(&facts->index, gw_hash_bytes(name, strlen(name)));
    return at == GW_NONE ? NULL : &facts->all.at[at];
}

void gw_facts_fini(struct gw_facts *facts)
{
    for (size_t i = 0; i < facts->all.len; i++) {
        free(facts->all.at[i].name);
        free(facts->all.at[i].value.at);
    }
    free(facts->all.at);
    gw_map_fini(&facts->index);
    *facts = (struct gw_facts){ 0 };
}

struct gw_fact_name gw_fact_name(uint64_t key, const char *what)
{
    struct gw_fact_name name;
    snprintf(name.text, sizeof name.text, "trace/%" PRId64 "/%s", (int64_t)key, what);
    return name;
}

struct gw_doubts gw_fact_doubts(const char *value)
{
    char *at = NULL;
    struct gw_doubts doubts = { .found = (uint32_t)strtoul(value, &at, 10) & ((1U << GW_DOUBT_COUNT) - 1) };
    doubts.unobserved_cpu = (uint32_t)strtoul(at, &at, 10);
    doubts.full_cpu = (uint32_t)strtoul(at, &at, 10);
    doubts.full_ns = strtoll(at, &at, 10);
    doubts.backwards_ns = strtoll(at, &at, 10);
    doubts.backwards_events = strtoull(at, &at, 10);
    return doubts;
}
