#include "monitor/incidents/settings.h"

#define AROUND_NS_MAX (600 * GW_NS_PER_S)
#define SIZE_BYTES_MIN (UINT64_C(1) << 20)

static int set_folder(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_incident_settings *settings = ctx;
    settings->folder = value;
    return value[0] ? 0 : GW_FAIL(err, "it needs a folder");
}

static int set_around(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_incident_settings *settings = ctx;
    if (gw_parse_duration(value, &settings->around_ns, err) < 0)
        return -1;
    return settings->around_ns <= AROUND_NS_MAX ? 0 : GW_FAIL(err, "%s is more than 10 minutes", value);
}

static int set_size(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_incident_settings *settings = ctx;
    if (gw_parse_size(value, &settings->size_max_bytes, err) < 0)
        return -1;
    return settings->size_max_bytes >= SIZE_BYTES_MIN ? 0 : GW_FAIL(err, "%s is less than 1M", value);
}

static const struct gw_option table[] = {
    { "incidents", "DIR", GW_FOR_ANALYSES, "keep the raw trace around each alert here", set_folder,
      "incidents.folder" },
    { "incidents-around", "TIME", GW_FOR_ANALYSES, "this much of it before and after (3s)", set_around,
      "incidents.around" },
    { "incidents-max-size", "SIZE", GW_FOR_ANALYSES, "past this, the oldest incidents go (1G)", set_size,
      "incidents.max_size" },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_incident_settings *settings = ctx;
    settings->around_ns = 3 * GW_NS_PER_S;
    settings->size_max_bytes = GW_BIT(30);
}

const struct gw_declaration gw_incident_declaration = { .options = table, .init = init };
