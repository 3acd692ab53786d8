/* Finds the longest stay of some kind, joining the intervals that it came as. */
#pragma once

#include "monitor/answers/why/why.h"

struct gw_found_stay {
    struct gw_why_span span; /* Its source is NULL if there is none. */
    const char *state, *name;
    bool is_known;
    int64_t known_ns; /* How long it is known to have lasted at least. */
};

/* The filter chooses the model and threads, and a window that the stay must touch. In the model `thread`, only recorded
 * wake-ups count. `pattern` may be NULL, which leaves out the states that mean rest. Stays are ranked by how long they
 * are known to have lasted. The texts go in the arena. */
int gw_worst_find(struct gw_store_reader *reader, const struct gw_filter *filter, const char *pattern,
                  struct gw_found_stay *found, struct gw_arena *arena, struct gw_error *err);
