/* Named values that a run leaves for the next one. They are rows of the table `facts`, named `kind/which`. */
#pragma once

#include "core/doubt.h"
#include "core/map.h"
#include "core/text.h"

struct gw_fact {
    char *name;
    struct gw_text value; /* It is followed by a NUL. `at` is NULL in a fact that is to be removed. */
};

/* In the order in which they were first set. A zeroed one is empty. */
struct gw_facts {
    GW_VECTOR(struct gw_fact) all;
    struct gw_map index;
};

void gw_facts_set(struct gw_facts *facts, const char *name, const void *value, size_t len); /* Copies both. */
const struct gw_fact *gw_facts_find(const struct gw_facts *facts, const char *name);        /* NULL if absent. */
void gw_facts_fini(struct gw_facts *facts);                                                 /* Leaves it empty. */

/* A fact about a row of the table of traces is named after the row's key, and is removed with the row. */
#define GW_FACT_DOUBTS "doubts"
#define GW_FACT_WINDOW "window"       /* See monitor/store/service/import.h. */
#define GW_FACT_UNCHECKED "unchecked" /* See gw_stored_trace. */
#define GW_FACT_OF(row, what) "(SELECT value FROM facts WHERE name = 'trace/' || " row ".key || '/" what "')"
#define GW_FACTS_REMOVE_ORPHANS \
    "DELETE FROM facts WHERE name GLOB 'trace/*' AND CAST(substr(name, 7) AS INTEGER) NOT IN (SELECT key FROM traces)"

struct gw_fact_name {
    char text[64];
};

struct gw_fact_name gw_fact_name(uint64_t key, const char *what);
struct gw_doubts gw_fact_doubts(const char *value);
