#include "monitor/export/settings.h"

#include <string.h>

static int set_output(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_export_settings *settings = ctx;
    settings->output = value;
    return value[0] ? 0 : GW_FAIL(err, "the path is empty");
}

static int set_format(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_export_settings *settings = ctx;
    settings->format = strcmp(value, "csv") == 0        ? GW_EXPORT_CSV
                       : strcmp(value, "perfetto") == 0 ? GW_EXPORT_PERFETTO
                                                        : GW_EXPORT_UNSET;
    return settings->format ? 0 : GW_FAIL(err, "\"%s\" is neither csv nor perfetto", value);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_export_settings, member)

static const struct gw_option table[] = {
    { "format", "NAME", GW_FOR_EXPORT, "csv or perfetto", set_format },
    { "output", "PATH", GW_FOR_EXPORT, "the file to write or replace, or - for standard output", set_output },
    { "output", "DIR", GW_FOR_REPAIR, "the folder to write: a new or an empty one", set_output },
    { "min-confidence", "SHARE", GW_FOR_REPAIR, "leave out the inferred events below this: 80% or 0.8",
      FIELD(confidence_min) },
    { 0 },
};

const struct gw_declaration gw_export_declaration = { .options = table };
