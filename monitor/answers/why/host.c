#include "monitor/answers/why/host.h"

#include <stdlib.h>

/* Each trace measures its clock's offset for itself, so those of one host can be a few microseconds apart. */
#define SKEW_NS 10000

/* The two events of a stay in a user's model. */
struct ends {
    const struct gw_why_span *span;
    uint64_t instance;
    uint32_t cpus[2];
};

struct search {
    struct gw_lanes *lanes;
    const char *source; /* The only one that will do, or NULL. */
};

char *gw_host_pattern(const char *source)
{
    struct gw_text pattern = { 0 };
    for (const char *at = source; *at && *at != '/'; at++)
        gw_text_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    gw_text_put(&pattern, "/*");
    gw_text_string(&pattern);
    return pattern.at;
}

static void read_input(struct gw_lanes *lanes, struct gw_filter filter, gw_stored_fn *on_record, void *ctx)
{
    filter.records = 1U << GW_OUT_INTERVAL;
    gw_lanes_read_any(lanes, &filter, on_record, ctx);
}

static bool take_origin(void *ctx, const struct gw_stored *stored)
{
    const struct search *search = ctx;
    if (!stored->origin->trace || (search->source && strcmp(stored->origin->source, search->source) != 0))
        return true;
    search->lanes->source = gw_arena_strdup(search->lanes->arena, stored->origin->source);
    search->lanes->trace = gw_arena_strdup(search->lanes->arena, stored->origin->trace);
    return false;
}

static bool take_end(void *ctx, const struct gw_stored *stored)
{
    struct ends *ends = ctx;
    const struct gw_interval *interval = stored->record;
    if (!interval->causes || strcmp(stored->origin->source, ends->span->source) != 0)
        return true;
    const uint64_t instance = gw_standing_of(&interval->subject, NULL, &interval->detail).instance;
    if (interval->begin_ns == ends->span->begin_ns && !ends->instance) {
        ends->instance = instance;
        ends->cpus[0] = interval->causes->event_cpu;
    } else if (interval->begin_ns == ends->span->end_ns && instance == ends->instance) {
        ends->cpus[1] = interval->causes->event_cpu;
    }
    return true;
}

/* An event in user space is made by the thread that the kernel has on its CPU, whatever that thread calls itself. */
static enum gw_certainty find_thread(struct gw_lanes *lanes, const struct gw_why_span *span, int64_t *tid)
{
    struct ends ends = { span, .cpus = { GW_NONE, GW_NONE } };
    const int64_t times_ns[] = { span->begin_ns, span->end_ns };
    for (size_t i = 0; i < GW_COUNT(times_ns); i++)
        read_input(lanes,
                   (struct gw_filter){ .from_ns = times_ns[i],
                                       .to_ns = times_ns[i] + 1,
                                       .source = span->source,
                                       .trace = span->trace,
                                       .model = span->model,
                                       .tids = &span->tid,
                                       .tid_count = span->tid != GW_NO_TID },
                   take_end, &ends);
    int64_t guess = GW_NO_TID;
    for (size_t i = 0; i < GW_COUNT(times_ns); i++) {
        if (ends.cpus[i] == GW_NONE)
            continue;
        const struct gw_piece run = gw_lanes_at(lanes, GW_MODEL_CPU, ends.cpus[i], times_ns[i]);
        if (run.state != GW_BUSY)
            continue;
        const bool is_clear = times_ns[i] - run.begin_ns > SKEW_NS && run.end_ns - times_ns[i] > SKEW_NS;
        if (gw_is_known(run.certainty) && (is_clear || run.number == span->tid || run.number == guess)) {
            *tid = run.number;
            return run.certainty;
        }
        guess = guess == GW_NO_TID || run.number == span->tid ? run.number : guess;
    }
    *tid = guess == GW_NO_TID ? span->tid : guess;
    return GW_INFERRED;
}

enum gw_certainty gw_host_find(struct gw_lanes *lanes, const struct gw_why_span *span, int64_t *tid)
{
    const bool is_users = span->model && strcmp(span->model, gw_kernel_machines[GW_MODEL_THREAD].name) != 0 &&
                          strcmp(span->model, gw_kernel_machines[GW_MODEL_SYSCALL].name) != 0;
    struct gw_filter filter = { .from_ns = span->begin_ns,
                                .to_ns = span->end_ns + 1,
                                .source = span->source,
                                .trace = is_users ? NULL : span->trace,
                                .model = gw_kernel_machines[is_users ? GW_MODEL_CPU : GW_MODEL_THREAD].name,
                                .tids = &span->tid,
                                .tid_count = !is_users };
    *tid = span->tid;
    read_input(lanes, filter, take_origin, &(struct search){ lanes, span->source });
    if (!is_users)
        return GW_CERTAIN;
    /* The kernel may be traced by another session. */
    char *pattern = gw_host_pattern(span->source);
    filter.source = pattern;
    if (!lanes->trace)
        read_input(lanes, filter, take_origin, &(struct search){ lanes });
    free(pattern);
    return lanes->trace ? find_thread(lanes, span, tid) : GW_UNKNOWN;
}
