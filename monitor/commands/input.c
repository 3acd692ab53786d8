#include "monitor/commands/input.h"

#include "monitor/commands/commands.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_SIZE_LIMIT (UINT64_C(1) << 60)

static const int fatal_signals[] = { SIGINT, SIGTERM, SIGHUP };
static const char *const suffixes[] = { "", "-wal", "-shm" };
static char temporary_files[GW_COUNT(suffixes)][PATH_MAX + 8];

static void remove_files(void)
{
    for (size_t i = 0; i < GW_COUNT(suffixes); i++)
        unlink(temporary_files[i]);
}

static void on_signal(int number)
{
    remove_files();
    signal(number, SIG_DFL);
    raise(number);
}

static int make_file(struct gw_error *err)
{
    const char *chosen = getenv("TMPDIR"), *folder = chosen && chosen[0] ? chosen : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gapwatch-XXXXXX", folder);
    const int fd = mkstemp(path);
    if (fd < 0)
        return GW_FAIL(err, "cannot make a temporary store in \"%s\": %s; TMPDIR chooses another folder", folder,
                       strerror(errno));
    close(fd);
    for (size_t i = 0; i < GW_COUNT(suffixes); i++)
        snprintf(temporary_files[i], sizeof temporary_files[i], "%s%s", path, suffixes[i]);
    return 0;
}

static enum gw_exit_status import(const struct gw_options *options, const char *folder)
{
    struct gw_options own = *options; /* It borrows everything. */
    own.args.command = GW_FOR_ANALYZE;
    own.args.operands.at = &folder;
    own.args.operands.len = 1;
    own.selection = (struct gw_selection){ 0 };
    own.stats.limits = (struct gw_limits){ 0 };
    own.output = (struct gw_output_opts){ .is_json = true, .records = GW_NO_RECORDS };
    own.store = (struct gw_store_settings){ temporary_files[0], .size_max_bytes = NO_SIZE_LIMIT,
                                            .digest_bytes = GW_DIGEST_BYTES };
    return gw_analyze(&own);
}

static int open_folder(const struct gw_options *options, const char *folder, struct gw_query *query,
                       struct gw_error *err)
{
    if (make_file(err) < 0)
        return -1;
    sighandler_t before[GW_COUNT(fatal_signals)];
    for (size_t i = 0; i < GW_COUNT(fatal_signals); i++)
        if ((before[i] = signal(fatal_signals[i], on_signal)) == SIG_IGN)
            signal(fatal_signals[i], SIG_IGN);
    query->folder = folder;
    query->is_unread = import(options, folder) == GW_EXIT_FAILED;
    const int rc = gw_query_open(query, temporary_files[0], err);
    remove_files(); /* The query holds them open. */
    for (size_t i = 0; i < GW_COUNT(fatal_signals); i++)
        signal(fatal_signals[i], before[i]);
    /* The analysis has said why there is nothing. */
    return query->is_unread && !query->traces.len ? -1 : rc;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

int gw_input_open(const struct gw_options *options, const char *path, struct gw_query *query, struct gw_error *err)
{
    *query = (struct gw_query){ .selection = &options->selection, .output = &options->output };
    if (access(path, F_OK) < 0)
        return GW_FAIL(err, "cannot open \"%s\": %s; give a store or a trace folder", path, strerror(errno));
    return is_folder(path) ? open_folder(options, path, query, err) : gw_query_open(query, path, err);
}
