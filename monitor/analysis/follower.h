/* What source.c, findings.c and gaps.c share. */
#pragma once

#include "monitor/analysis/source.h"

#define GW_TELL(source, callback, ...)                                                                   \
    for (const struct gw_observer *observer = (source)->analysis->observers.at,                          \
                                  *end = observer ? observer + (source)->analysis->observers.len : NULL; \
         observer != end; observer++)                                                                    \
        if (observer->callback)                                                                          \
    observer->callback(observer->ctx, __VA_ARGS__)

#define GW_SOURCE_SAY(source, format, ...) \
    ((source)->analysis->is_quiet ? (void)0 : gw_say("%s: " format, (source)->name, __VA_ARGS__))

static inline void gw_follower_emit(const struct gw_follower *follower, enum gw_record_type type, const void *record)
{
    gw_emit(follower->source->analysis->subscribers, type, &follower->origin, record);
}

/* An empty stretch touches the window if its instant lies in it. */
static inline bool gw_source_touches(const struct gw_source *source, int64_t begin_ns, int64_t end_ns)
{
    return begin_ns < source->analysis->settings->to_ns &&
           GW_MAX(end_ns, begin_ns + 1) > source->analysis->settings->from_ns;
}

static inline unsigned gw_domain_bit(const char *domain)
{
    return domain && strcmp(domain, "kernel") == 0 ? 1 : 2;
}

/* findings.c. Call the first before the follower's models can find anything. */
struct gw_listener gw_follower_listen(struct gw_follower *follower);
void gw_follower_describe(void *ctx); /* Gives out its `source` record, if that has changed. */
struct gw_model_share *gw_follower_share(struct gw_follower *follower, const char *model); /* Of the window. */

/* gaps.c. */
void gw_follower_take_gaps(void *ctx, const struct gw_gap *gaps, size_t count);
void gw_source_note_short_count(struct gw_source *source, const struct gw_follower *follower);
