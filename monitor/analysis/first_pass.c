#include "monitor/analysis/first_pass.h"

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    struct gw_first_pass *pass = ctx;
    pass->opts.info = info;
    pass->opts.is_partial |= info->repaired_by != NULL;
    pass->tracker = gw_tracker_new(&pass->opts);
    *sink = gw_tracker_sink(pass->tracker);
}

bool gw_first_pass_is_over(const struct gw_first_pass *pass)
{
    return pass->tracker && !gw_tracker_can_be_certain(pass->tracker);
}

void gw_first_pass_start(struct gw_first_pass *pass, const struct gw_tracker_opts *opts, struct gw_snapshots *snapshots)
{
    *pass = (struct gw_first_pass){ gw_trace_new(&(struct gw_trace_opts){ .ctx = pass, .on_open = on_open }), *opts };
    pass->opts.is_finished = true;
    /* Contradictions are between recorded events, so the cheaper repair finds the same ones. */
    pass->opts.strategy = GW_STRATEGY_THESIS;
    if (snapshots)
        gw_splice_new(pass->trace, &(struct gw_splice_opts){ snapshots });
}

uint32_t gw_first_pass_end(struct gw_first_pass *pass)
{
    if (pass->tracker)
        gw_tracker_drain(pass->tracker);
    const uint32_t withdrawn = pass->tracker ? gw_tracker_withdrawn(pass->tracker) : 0;
    gw_tracker_free(pass->tracker);
    gw_trace_free(pass->trace);
    return withdrawn;
}
