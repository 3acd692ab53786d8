#include "monitor/app/options.h"

#include "monitor/app/part.h"
#include "monitor/records/patterns.h"
#include "monitor/settings/config.h"
#include "monitor/settings/yaml_file.h"
#include "transport/live/url.h"
#include "transport/succession.h"

#include <stdlib.h>

static int set_reader(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_options *settings = ctx;
    settings->uses_babeltrace = strcmp(value, "babeltrace") == 0;
    if (!settings->uses_babeltrace && strcmp(value, "native") != 0)
        return GW_FAIL(err, "\"%s\" is neither native nor babeltrace", value);
    return 0;
}

static int set_max_lag(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_options *settings = ctx;
    return gw_parse_ms(value, 1, &settings->lag_ms_max, err);
}

static int read_sources(void *ctx, struct gw_yaml *yaml, const yaml_node_t *node)
{
    struct gw_options *settings = ctx;
    const bool is_wanted = settings->args.command == GW_FOR_WATCH && !settings->args.operands.len;
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(yaml, node, i);
        const char *source = gw_yaml_text(yaml, item, "a source");
        struct gw_url url;
        if (!source)
            return -1;
        if (!strstr(source, "://"))
            source = gw_yaml_path(yaml, item, "a source");
        else if (gw_url_parse(source, &url, yaml->err) < 0)
            return GW_YAML_FAIL(yaml, item, "sources");
        if (is_wanted)
            *GW_PUSH(settings->args.operands) = source;
    }
    return 0;
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_options, member)

static const struct gw_option table[] = {
    { "until-end", "", GW_FOR_WATCH, "exit when the sessions have ended", FIELD(until_end), "until_end" },
    { "from-now", "", GW_FOR_WATCH, "skip what the relay already has", FIELD(from_now), "from_now" },
    { "max-lag", "TIME", GW_FOR_WATCH, "skip events when this far behind a relay and losing ground (30s)", set_max_lag,
      "max_lag" },
    { "include", "PATTERN", GW_FOR_WATCH, "of a whole relay, take only these sessions", FIELD(includes), "include",
      true, true },
    { "exclude", "PATTERN", GW_FOR_WATCH, "of a whole relay, leave these sessions", FIELD(excludes), "exclude", true,
      true },
    { "reader", "NAME", GW_FOR_ANALYZE, "native (the default), or babeltrace for a second opinion", set_reader },
    { "config", "FILE",
      GW_FOR_ANALYSES | GW_FOR_COLLECT | GW_FOR_SERVE | GW_FOR_REPAIR | GW_FOR_EVAL | GW_FOR_CHECK_CONFIG |
          GW_FOR_TEST_ALERT | GW_FOR_INPUTS,
      "take settings from a YAML file; flags override it", GW_OPTION(struct gw_options, args, gw_config_load) },
    { "help", "", UINT32_MAX, "show this", FIELD(wants_help) },
    { 0 },
};

static const struct gw_section sections[] = { { "sources", read_sources }, { 0 } };

static const struct gw_declaration own_declaration = { .options = table, .sections = sections };

#define OWNER(declaration, member)                          \
    {                                                       \
        &(declaration), offsetof(struct gw_options, member) \
    }

const struct gw_owner gw_owners[] = {
    OWNER(gw_selection_declaration, selection),
    OWNER(gw_output_declaration, output),
    OWNER(gw_analysis_declaration, analysis),
    OWNER(gw_alert_declaration, alerts),
    OWNER(gw_notify_declaration, notify),
    OWNER(gw_store_declaration, store),
    OWNER(gw_control_declaration, control),
    OWNER(gw_incident_declaration, incidents),
    OWNER(gw_query_declaration, query),
    OWNER(gw_stats_declaration, stats),
    OWNER(gw_export_declaration, exports),
    OWNER(gw_why_declaration, why),
#ifdef GW_HAS_WEB
    OWNER(gw_web_declaration, web),
#endif
#ifdef GW_HAS_TOP
    OWNER(gw_top_declaration, top),
#endif
#ifdef GW_HAS_FLEET
    OWNER(gw_fleet_declaration, fleet),
#endif
    { &own_declaration },
    { 0 },
};

int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err)
{
    *options = (struct gw_options){ .args = { command, argc, argv, gw_owners, options } };
    if (gw_arguments_parse(&options->args, err) < 0)
        return -1;
    for (const struct gw_part *const *part = gw_parts; *part && !options->wants_help; part++)
        if ((*part)->check_settings && (*part)->check_settings(options, err) < 0)
            return -1;
    return 0;
}

void gw_options_fini(struct gw_options *options)
{
    gw_arguments_fini(&options->args);
}

static bool matches_any(const char *const *patterns, size_t count, const char *source)
{
    const char *name = strchr(source, '/');
    for (size_t i = 0; i < count; i++)
        if (gw_name_matches(patterns[i], strchr(patterns[i], '/') || !name ? source : name + 1))
            return true;
    return false;
}

bool gw_source_is_selected(const struct gw_options *options, const char *source)
{
    char *name = gw_strndup(source, gw_lasting_name_len(source));
    const bool is_selected =
        (!options->includes.len || matches_any(options->includes.at, options->includes.len, name)) &&
        !matches_any(options->excludes.at, options->excludes.len, name);
    free(name);
    return is_selected;
}
