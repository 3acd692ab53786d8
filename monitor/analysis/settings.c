#include "monitor/analysis/settings.h"

#include "monitor/settings/spelling.h"
#include "monitor/settings/values.h"

#define REPAIRERS (GW_FOR_ANALYSES | GW_FOR_REPAIR | GW_FOR_INPUTS)

static int parse_span(const char *text, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(text, ns, err) < 0)
        return -1;
    return *ns >= GW_NS_PER_MS && *ns <= 86400 * GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is not from 1ms to 24h", text);
}

static int set_strategy(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_analysis_settings *settings = ctx;
    const bool is_thesis = gw_spelling_is(value, "thesis");
    settings->tracker.strategy = is_thesis ? GW_STRATEGY_THESIS : GW_STRATEGY_BEST;
    return is_thesis || gw_spelling_is(value, "best") ? 0 : GW_FAIL(err, "\"%s\" is neither best nor thesis", value);
}

static int set_horizon(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_analysis_settings *settings = ctx;
    return parse_span(value, &settings->tracker.horizon_ns, err);
}

static int set_period(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_analysis_settings *settings = ctx;
    return parse_span(value, &settings->tracker.period_ns, err);
}

static int add_model(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_analysis_settings *settings = ctx;
    const int rc = gw_models_load(&settings->models, value, err);
    settings->tracker.machines = settings->models.machines;
    settings->tracker.machine_count = settings->models.count;
    return rc;
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_analysis_settings, member)

static const struct gw_option table[] = {
    { "max-loss", "SHARE", GW_FOR_ANALYZE | GW_FOR_CHECK, "still exit 0 with up to this loss: 1% or 0.01",
      FIELD(loss_max), "max_loss" },
    { "model", "FILE", REPAIRERS | GW_FOR_EVAL, "also follow a model in YAML", add_model, "models", true },
    { "recorder", "DIR", GW_FOR_ANALYZE | GW_FOR_REPAIR | GW_FOR_INPUTS,
      "fill gaps from the snapshots of a flight recorder", FIELD(recorder) },
    { "strategy", "best|thesis", REPAIRERS, "how to repair (best)", set_strategy, "strategy" },
    { "partial", "", REPAIRERS, "the session has filters or trackers, so call nothing certain",
      FIELD(tracker.is_partial), "partial" },
    { "horizon", "TIME", REPAIRERS, "how long a finding can wait for later evidence (2s)", set_horizon, "horizon" },
    { "period", "TIME", GW_FOR_ANALYSES, "how often to report on each thread (60s)", set_period, "period" },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_analysis_settings *settings = ctx;
    settings->tracker.horizon_ns = GW_HORIZON_NS_DEFAULT;
    settings->from_ns = GW_TIME_MIN;
    settings->to_ns = GW_TIME_MAX;
}

static void fini(void *ctx)
{
    struct gw_analysis_settings *settings = ctx;
    gw_models_fini(&settings->models);
}

const struct gw_declaration gw_analysis_declaration = { .options = table, .init = init, .fini = fini };
