#include "monitor/answers/filter.h"

#include "core/clock.h"
#include "monitor/format/words.h"

#define HOUR_NS (3600 * GW_NS_PER_S)

struct extent {
    size_t traces;
    int64_t begin_ns, end_ns;
    const struct gw_moment *instant; /* NULL, or a time of day that is asked about. */
    int64_t instant_ns;              /* The last time that a trace has it. */
    bool is_importing;
};

static void widen(void *ctx, const struct gw_stored_trace *trace)
{
    struct extent *extent = ctx;
    extent->traces++;
    extent->is_importing |= trace->state == GW_STORED_IMPORTING;
    if (trace->begin_ns <= trace->end_ns) {
        extent->begin_ns = GW_MIN(extent->begin_ns, trace->begin_ns);
        extent->end_ns = GW_MAX(extent->end_ns, trace->end_ns);
        const int64_t ns =
            extent->instant ? gw_moment_resolve(extent->instant, trace->end_ns - 23 * HOUR_NS + 1) : GW_TIME_MIN;
        extent->instant_ns = ns >= trace->begin_ns ? GW_MAX(extent->instant_ns, ns) : extent->instant_ns;
    }
}

/* A time of day is the first at or after earliest_ns. */
static int64_t resolve(const struct gw_moment *moment, const struct extent *extent, int64_t earliest_ns)
{
    return gw_moment_resolve(moment, moment->kind == GW_MOMENT_TIME_OF_DAY ? earliest_ns + HOUR_NS : extent->begin_ns);
}

static int set_window(const struct gw_selection *selection, const struct extent *extent, struct gw_filter *filter,
                      struct gw_error *err)
{
    const struct gw_moment *from = &selection->from, *to = &selection->to;
    const int64_t last_day_ns = extent->end_ns - 24 * HOUR_NS + 1;
    filter->from_ns = from->kind ? resolve(from, extent, last_day_ns) : GW_TIME_MIN;
    const int64_t to_earliest_ns = GW_MAX(from->kind ? filter->from_ns : extent->begin_ns,
                                          from->kind == GW_MOMENT_TIME_OF_DAY ? GW_TIME_MIN : last_day_ns);
    filter->to_ns = to->kind ? resolve(to, extent, to_earliest_ns) : GW_TIME_MAX;
    if (extent->instant_ns != GW_TIME_MIN)
        filter->from_ns = filter->to_ns = extent->instant_ns;
    if (filter->from_ns > filter->to_ns)
        return GW_FAIL(err, "--from %s is after --to %s", gw_words_date(filter->from_ns).text,
                       gw_words_date(filter->to_ns).text);
    filter->to_ns += filter->to_ns == filter->from_ns; /* An instant. */
    if (filter->from_ns > extent->end_ns || filter->to_ns <= extent->begin_ns)
        gw_say("that time lies outside the stored events, which are from %s to %s",
               gw_words_date(extent->begin_ns).text, gw_words_date(extent->end_ns).text);
    return 0;
}

static bool note_found(void *ctx, const struct gw_stored *stored)
{
    (void)stored;
    *(bool *)ctx = true;
    return false;
}

/* At any time, for a misspelt name must not pass for a thread that did nothing. */
static int check_names(struct gw_store_reader *store, const struct gw_filter *filter, struct gw_error *err)
{
    static const unsigned quickest_first[] = { 1U << GW_OUT_THREAD, 1U << GW_OUT_INCOHERENCE | 1U << GW_OUT_INTERVAL };
    for (size_t i = 0; i < filter->comm_count; i++) {
        struct gw_filter named = {
            .source = filter->source, .trace = filter->trace, .comms = &filter->comms[i], .comm_count = 1
        };
        bool is_found = false;
        for (size_t k = 0; k < GW_COUNT(quickest_first) && !is_found; k++) {
            named.records = quickest_first[k];
            if (gw_store_read(store, &named, note_found, &is_found, err) < 0)
                return -1;
        }
        if (!is_found)
            return GW_FAIL(err, "--comm: no thread has a name that matches \"%s\"", filter->comms[i]);
    }
    return 0;
}

int gw_query_filter(const struct gw_selection *selection, struct gw_store_reader *store, struct gw_filter *filter,
                    struct gw_error *err)
{
    *filter = (struct gw_filter){ .certainties = selection->certainties,
                                  .source = selection->source,
                                  .trace = selection->trace,
                                  .model = selection->models.len ? selection->models.at[0] : NULL,
                                  .more_models = selection->models.len ? selection->models.at + 1 : NULL,
                                  .more_model_count = selection->models.len ? selection->models.len - 1 : 0,
                                  .tids = selection->tids.at,
                                  .comms = selection->comms.at,
                                  .cpus = selection->cpus.at,
                                  .tid_count = selection->tids.len,
                                  .comm_count = selection->comms.len,
                                  .cpu_count = selection->cpus.len };
    const struct gw_moment *from = &selection->from, *to = &selection->to;
    const bool is_instant = from->kind == GW_MOMENT_TIME_OF_DAY && to->kind == from->kind && to->ns == from->ns;
    struct extent extent = { 0, GW_TIME_MAX, GW_TIME_MIN, is_instant ? from : NULL, GW_TIME_MIN };
    if (gw_store_traces(store, filter, widen, &extent, err) < 0)
        return -1;
    if (!extent.traces && (filter->source || filter->trace))
        return GW_FAIL(err, "no stored trace matches %s; \"gapwatch query STORE --totals\" lists them",
                       !filter->trace    ? "--source"
                       : !filter->source ? "--trace"
                                         : "--source and --trace");
    if (check_names(store, filter, err) < 0)
        return extent.is_importing ? GW_FAIL(err, "an import into the store has not finished") : -1;
    if (extent.begin_ns > extent.end_ns)
        extent.begin_ns = extent.end_ns = gw_wall_clock_ns();
    return selection->from.kind || selection->to.kind ? set_window(selection, &extent, filter, err) : 0;
}
