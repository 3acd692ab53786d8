/* The commands and options that exchange traces and timelines with other tools. */
#include "monitor/export/export.h"

static const struct gw_command commands[] = {
    { "export", "STORE", "Write the stored timeline as CSV or for Perfetto.",
      "Both --format and --output are needed. The other options choose records, as they do for query.\n\n",
      GW_FOR_EXPORT, gw_export },
    { "repair", "TRACE", "Write a copy of a trace with the inferred events in it.",
      "The copy is CTF, for Trace Compass, babeltrace2 and other analyses. They take an inferred event for a\n"
      "recorded one. It can be told by its fields gapwatch_inferred and gapwatch_confidence.\n\n",
      GW_FOR_REPAIR, gw_repair },
    { 0 },
};

static int set_output(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->exports.output = value;
    return value[0] ? 0 : GW_FAIL(err, "the path is empty");
}

static int set_format(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->exports.format = strcmp(value, "csv") == 0        ? GW_EXPORT_CSV
                              : strcmp(value, "perfetto") == 0 ? GW_EXPORT_PERFETTO
                                                               : GW_EXPORT_UNSET;
    return options->exports.format ? 0 : GW_FAIL(err, "\"%s\" is neither csv nor perfetto", value);
}

static int set_min_confidence(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_share(value, &options->exports.confidence_min, err);
}

static int set_reader(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->exports.uses_babeltrace = strcmp(value, "babeltrace") == 0;
    if (!options->exports.uses_babeltrace && strcmp(value, "native") != 0)
        return GW_FAIL(err, "\"%s\" is neither native nor babeltrace", value);
    return 0;
}

static const struct gw_option table[] = {
    { "format", "NAME", GW_FOR_EXPORT, "csv or perfetto", set_format },
    { "output", "PATH", GW_FOR_EXPORT, "the file to write or replace, or - for standard output", set_output },
    { "output", "DIR", GW_FOR_REPAIR, "the folder to write: a new or an empty one", set_output },
    { "min-confidence", "SHARE", GW_FOR_REPAIR, "leave out the inferred events below this: 80% or 0.8",
      set_min_confidence },
    { "reader", "NAME", GW_FOR_ANALYZE, "native (the default), or babeltrace for a second opinion", set_reader },
    { 0 },
};

const struct gw_part gw_export_part = { commands, table };
