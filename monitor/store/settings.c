#include "monitor/store/settings.h"

#include "monitor/settings/values.h"

#include <errno.h>
#include <sys/stat.h>

#define SIZE_BYTES_DEFAULT (UINT64_C(2) << 30)
#define SIZE_BYTES_MIN (1 << 20)
#define STORERS (GW_FOR_ANALYSES | GW_FOR_COLLECT)

static int set_path(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_store_settings *settings = ctx;
    settings->path = value;
    return value[0] ? 0 : GW_FAIL(err, "the name of the file is empty");
}

static int set_size(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_store_settings *settings = ctx;
    if (gw_parse_size(value, &settings->size_max_bytes, err) < 0)
        return -1;
    return settings->size_max_bytes >= SIZE_BYTES_MIN
               ? 0
               : GW_FAIL(err, "%s is less than 1M; give a unit, as in 500M or 20G", value);
}

static int parse_age(const char *value, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(value, ns, err) < 0)
        return -1;
    return *ns >= GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is less than a second", value);
}

static int set_age(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_store_settings *settings = ctx;
    return parse_age(value, &settings->age_max_ns, err);
}

static int set_detail_age(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_store_settings *settings = ctx;
    return parse_age(value, &settings->detail_age_max_ns, err);
}

static int set_relay_dir(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_store_settings *settings = ctx;
    struct stat status;
    settings->relay_dir = value;
    /* A relay makes its folder with its first session. */
    if (stat(value, &status) == 0 ? !S_ISDIR(status.st_mode) : errno != ENOENT || !value[0])
        return GW_FAIL(err, "\"%s\" is not a folder that can be read", value);
    return 0;
}

static const struct gw_option table[] = {
    { "store", "FILE", STORERS, "keep all records in this SQLite file, for query, export and serve", set_path,
      "store.path" },
    { "store-max-size", "SIZE", STORERS, "past it, the store's oldest detail goes first (2G)", set_size,
      "store.max_size" },
    { "store-max-age", "TIME", STORERS, "remove all that was stored longer ago, as in 90d", set_age, "store.max_age" },
    { "store-detail-age", "TIME", STORERS, "the same, for intervals and inferred events", set_detail_age,
      "store.detail_age" },
    { "relay-dir", "DIR", GW_FOR_LIVE, "the relay's output folder, to read what the relay itself no longer gives",
      set_relay_dir, "relay_dir" },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_store_settings *settings = ctx;
    settings->size_max_bytes = SIZE_BYTES_DEFAULT;
    settings->digest_bytes = GW_DIGEST_BYTES;
}

const struct gw_declaration gw_store_declaration = { .options = table, .init = init };
