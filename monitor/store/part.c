/* The store's options. */
#include "monitor/store/running.h"

#include <errno.h>
#include <sys/stat.h>

#include <malloc.h>

#define SIZE_BYTES_DEFAULT (UINT64_C(2) << 30)
#define SIZE_BYTES_MIN (1 << 20)
#define IMPORT_SPARE_BYTES (64 << 20)
#define MEMORY_BYTES (32 << 20)

static int set_path(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->store.path = value;
    return value[0] ? 0 : GW_FAIL(err, "the name of the file is empty");
}

static int set_size(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (gw_parse_size(value, &options->store.size_max_bytes, err) < 0)
        return -1;
    return options->store.size_max_bytes >= SIZE_BYTES_MIN
               ? 0
               : GW_FAIL(err, "%s is less than 1M; give a unit, as in 500M or 20G", value);
}

static int parse_age(const char *value, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(value, ns, err) < 0)
        return -1;
    return *ns >= GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is less than a second", value);
}

static int set_age(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_age(value, &options->store.age_max_ns, err);
}

static int set_detail_age(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_age(value, &options->store.detail_age_max_ns, err);
}

static int set_relay_dir(struct gw_options *options, const char *value, struct gw_error *err)
{
    struct stat status;
    options->store.relay_dir = value;
    /* A relay makes its folder with its first session. */
    if (stat(value, &status) == 0 ? !S_ISDIR(status.st_mode) : errno != ENOENT || !value[0])
        return GW_FAIL(err, "\"%s\" is not a folder that can be read", value);
    return 0;
}

static const struct gw_option table[] = {
    { "store", "FILE", GW_FOR_STORING, "keep all records in this SQLite file, for query, export and serve", set_path,
      "store.path" },
    { "store-max-size", "SIZE", GW_FOR_STORING, "past it, the store's oldest detail goes first (2G)", set_size,
      "store.max_size" },
    { "store-max-age", "TIME", GW_FOR_STORING, "remove all that was stored longer ago, as in 90d", set_age,
      "store.max_age" },
    { "store-detail-age", "TIME", GW_FOR_STORING, "the same, for intervals and inferred events", set_detail_age,
      "store.detail_age" },
    { "relay-dir", "DIR", GW_FOR_LIVE, "the relay's output folder, to read what the relay itself no longer gives",
      set_relay_dir, "relay_dir" },
    { 0 },
};

static int start(struct gw_app *app, struct gw_error *err)
{
    struct gw_store_settings *settings = &app->options->store;
    if (!settings->path)
        settings->size_max_bytes = GW_MIN(settings->size_max_bytes, MEMORY_BYTES);
    if (settings->age_max_ns && settings->detail_age_max_ns > settings->age_max_ns)
        settings->detail_age_max_ns = 0;
    settings->is_durable = settings->spool_records || app->options->command == GW_FOR_COLLECT;
    /* An import frees and fills segment after segment, and would otherwise fault each one's pages in anew. */
    if (settings->path && !app->loop) {
        mallopt(M_TRIM_THRESHOLD, IMPORT_SPARE_BYTES);
        mallopt(M_MMAP_THRESHOLD, IMPORT_SPARE_BYTES / 4);
    }
    return gw_store_start(app, err);
}

static void init_settings(struct gw_options *options)
{
    options->store.size_max_bytes = SIZE_BYTES_DEFAULT;
}

const struct gw_part gw_store_part = { .options = table,
                                       .init_settings = init_settings,
                                       .start = start,
                                       .tick = gw_store_tick,
                                       .stop = gw_store_stop,
                                       .finish = gw_store_finish };
