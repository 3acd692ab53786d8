#include "monitor/output/settings.h"

#define LOG_BYTES_DEFAULT (UINT64_C(1) << 30)
#define LOG_BYTES_MIN 4096
#define LOGS_KEPT_DEFAULT 4
#define LOGS_KEPT_MAX 1000
#define PRINTERS (GW_FOR_ANALYSES | GW_FOR_COLLECT)

static int set_verbose(void *ctx, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    ((struct gw_output_opts *)ctx)->style.detail = GW_DETAIL_FULL;
    return 0;
}

static int set_quiet(void *ctx, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    ((struct gw_output_opts *)ctx)->style.detail = GW_DETAIL_LEAST;
    return 0;
}

static int set_types(void *records, const char *value, struct gw_error *err)
{
    return gw_parse_records(value, records, err);
}

static int set_output_size(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_output_opts *settings = ctx;
    uint64_t *bytes = &settings->rotation.bytes_max;
    if (gw_parse_size(value, bytes, err) < 0)
        return -1;
    return !*bytes || *bytes >= LOG_BYTES_MIN ? 0 : GW_FAIL(err, "%s is less than 4k; give a unit, as in 100M", value);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_output_opts, member)
#define COUNT(member, min, max) GW_COUNT_OPTION(struct gw_output_opts, member, min, max)
#define MEMBER(member, function) GW_OPTION(struct gw_output_opts, member, function)

static const struct gw_option table[] = {
    { "json", "", PRINTERS | GW_FOR_LIST | GW_FOR_EVAL | GW_FOR_QUERY | GW_FOR_INPUTS, "print JSON Lines",
      FIELD(is_json), "json" },
    { "verbose", "", GW_FOR_ANALYZE, "also print the alerts, all the advice, and each thread's figures", set_verbose },
    { "quiet", "", GW_FOR_ANALYZE, "print only the verdict's first line", set_quiet },
    { "verbose", "", GW_FOR_LIVE, "also print every update of an alert, and all the advice", set_verbose },
    { "quiet", "", GW_FOR_LIVE, "print only one line as an alert begins and ends, and one of the verdict", set_quiet },
    { "records", "TYPE,...", PRINTERS | GW_FOR_READERS, "these types of record, or all", MEMBER(records, set_types),
      "records" },
    { "output", "FILE", PRINTERS, "append all records to a file, as JSON Lines", FIELD(log_path), "output.path" },
    { "output-records", "TYPE,...", PRINTERS, "append only these types", MEMBER(log_records, set_types),
      "output.records" },
    { "output-max-size", "SIZE", PRINTERS, "rotate the file at this size; 0 for never (1G; analyze: 0)",
      set_output_size, "output.max_size" },
    { "output-keep", "COUNT", PRINTERS, "how many rotated files to keep (4)",
      COUNT(rotation.files_kept, 1, LOGS_KEPT_MAX), "output.keep" },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    struct gw_output_opts *settings = ctx;
    settings->style.detail = command & GW_FOR_ANALYSES ? GW_DETAIL_BRIEF : GW_DETAIL_FULL;
    settings->is_live = command & GW_FOR_LIVE;
    settings->log_records = GW_ALL_RECORDS;
    settings->rotation = (struct gw_rotation){ command & GW_FOR_SERVICES ? LOG_BYTES_DEFAULT : 0, LOGS_KEPT_DEFAULT };
}

unsigned gw_output_printed_records(const struct gw_output_opts *opts)
{
    static const unsigned for_a_person[] = {
        [GW_DETAIL_FULL] = 1U << GW_OUT_SOURCE | 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY,
        [GW_DETAIL_BRIEF] = 1U << GW_OUT_SOURCE | 1U << GW_OUT_SUMMARY,
        [GW_DETAIL_LEAST] = 1U << GW_OUT_SUMMARY,
    };
    return opts->records   ? opts->records
           : opts->is_json ? GW_ALL_RECORDS & ~GW_BULK_RECORDS
                           : for_a_person[opts->style.detail] | (opts->is_live ? 1U << GW_OUT_ALERT : 0);
}

const struct gw_declaration gw_output_declaration = { .options = table, .init = init };
