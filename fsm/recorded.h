/* Whether one kind of event is still being recorded. An event that has been disabled or filtered out looks just like a
 * state that goes on, so a stretch that no event closes is certain only while events of the closing kind keep coming.
 */
#pragma once

#include "core/base.h"

/* A silence up to twice the longest before it is ordinary, within these two limits. */
#define GW_ORDINARY_SILENCE_NS_MIN (10 * GW_NS_PER_MS)
#define GW_ORDINARY_SILENCE_NS_MAX GW_NS_PER_S

struct gw_recorded {
    int64_t last_ns; /* GW_TIME_MIN before the first. */
    int64_t longest_silence_ns;
};

#define GW_NEVER_RECORDED ((struct gw_recorded){ .last_ns = GW_TIME_MIN })

GW_INLINE void gw_recorded_note(struct gw_recorded *recorded, int64_t time_ns)
{
    if (GW_UNLIKELY(time_ns - recorded->last_ns > recorded->longest_silence_ns) && recorded->last_ns != GW_TIME_MIN)
        recorded->longest_silence_ns = time_ns - recorded->last_ns;
    recorded->last_ns = time_ns;
}

/* end_ns if the events were still coming then, or else when they stopped. */
static inline int64_t gw_recorded_until(const struct gw_recorded *recorded, int64_t end_ns)
{
    const int64_t ordinary_ns =
        2 * GW_CLAMP(recorded->longest_silence_ns, GW_ORDINARY_SILENCE_NS_MIN / 2, GW_ORDINARY_SILENCE_NS_MAX / 2);
    return recorded->last_ns != GW_TIME_MIN && end_ns - recorded->last_ns <= ordinary_ns ? end_ns : recorded->last_ns;
}
