#include "tests/support/run.h"
#include "core/queue.h"

#include "monitor/store/service/ledger.h"
#include "tests/support/tracer.h"
#include "transport/folder/folder.h"

#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void require(bool is_true, const char *what)
{
    if (is_true)
        return;
    fprintf(stderr, "unexpected: %s\n", what);
    abort();
}

static void add_line(struct digest *digest, enum gw_record_type type, struct gw_text *line)
{
    digest->counts[type]++;
    digest->hashes[type] += gw_hash_bytes(line->at, line->len);
    free(line->at);
}

static void on_record(void *digest, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_text line = { 0 };
    gw_format_json(&line, type, origin, record);
    add_line(digest, type, &line);
}

bool digest_record(void *digest, const struct gw_stored *stored)
{
    struct gw_text line = { 0 };
    gw_stored_json(&line, stored);
    add_line(digest, stored->type, &line);
    return true;
}

uint64_t run_digest_bytes = GW_DIGEST_BYTES;

bool run_start(struct run *run, enum gw_command_bit command, unsigned spool_records, const char *format, ...)
{
    *run = (struct run){ 0 };
    struct gw_error err = { 0 };
    va_list args;
    va_start(args, format);
    require(vasprintf(&run->words, format, args) > 0, format);
    va_end(args);
    int argc = 0;
    for (char *rest = run->words, *word; (word = strsep(&rest, " "));)
        run->argv[argc++] = word;
    require(gw_options_parse(&run->options, command, argc, run->argv, &err) == 0, err.text);
    run->options.output.records = 0;
    run->options.store.digest_bytes = run_digest_bytes;
    run->options.store.spool_records = spool_records;
    uv_loop_init(&run->loop);
    if (gw_app_start(&run->app, &run->options, command == GW_FOR_ANALYZE ? NULL : &run->loop, &err) < 0)
        return false;
    gw_subscribe(&run->app.subscribers, &(struct gw_subscriber){ GW_ALL_RECORDS, &run->made, on_record });
    return true;
}

void run_read(struct run *run, const char *folder, size_t events, size_t turns)
{
    struct gw_finder finder = { 0 };
    struct gw_error err = { 0 };
    require(gw_finder_search(&finder, folder, &err) == 0, err.text);
    struct gw_source *source = gw_source_new(&run->app.analysis, folder);
    struct gw_trace *trace = gw_source_open_trace(source);
    struct gw_folder *reader = gw_folder_open(&finder.traces.at[0], trace);
    while (gw_trace_run(trace, events) == GW_TRACE_BUSY && --turns)
        gw_store_sync(run->app.store, GW_NEVER);
    if (run->dies_midway)
        _exit(0);
    gw_source_close_trace(source, trace);
    gw_source_finish(source);
    gw_folder_free(reader);
    gw_finder_fini(&finder);
}

bool run_finish(struct run *run)
{
    gw_app_stop(&run->app);
    uv_run(&run->loop, UV_RUN_DEFAULT);
    const bool is_whole = gw_app_finish(&run->app);
    uv_loop_close(&run->loop);
    gw_options_fini(&run->options);
    free(run->words);
    return is_whole;
}

static void append(char *path, const void *bytes, size_t len)
{
    FILE *file = fopen(path, "abe");
    require(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0, path);
    free(path);
}

static void on_packet(void *folder, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    append(gw_format("%s/channel0_%u", (const char *)folder, cpu), bytes, len);
}

static void on_event(void *tracer, const struct sim_event *event)
{
    tracer_write(tracer, event);
}

void simulate(const char *folder, uint64_t seed, uint32_t threads, uint64_t events)
{
    struct tracer tracer;
    require(mkdir(folder, 0777) == 0, folder);
    tracer_init(&tracer, &(struct tracer_opts){ seed, 2, 8192, UINT32_MAX, .full_one_in = 5, .run_max = 40,
                                                .ctx = (void *)folder, .on_packet = on_packet });
    char *metadata = tracer_metadata(&tracer);
    append(gw_format("%s/metadata", folder), metadata, strlen(metadata));
    free(metadata);
    sim_run(&(struct sim_opts){ seed, 2, threads, events, &tracer, on_event });
    tracer_finish(&tracer);
}

struct digest digest_store(const char *path, const struct gw_filter *filter)
{
    struct digest digest = { 0 };
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(path, &err);
    require(reader && gw_store_read(reader, filter, digest_record, &digest, &err) == 0, err.text);
    gw_store_close(reader);
    return digest;
}

static void add_totals(void *ctx, const struct gw_stored_trace *trace)
{
    struct gw_stored_trace *sum = ctx;
    gw_totals_add(sum, trace);
    sum->dropped += trace->dropped;
    sum->detail_from_ns = trace->detail_from_ns;
    sum->findings_from_ns = trace->findings_from_ns;
    sum->gaps_from_ns = trace->gaps_from_ns;
}

struct gw_stored_trace stored_totals(const char *path)
{
    struct gw_stored_trace sum = { .is_complete = true, .begin_ns = GW_TIME_MAX, .end_ns = GW_TIME_MIN };
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(path, &err);
    require(reader && gw_store_traces(reader, NULL, add_totals, &sum, &err) == 0, err.text);
    gw_store_close(reader);
    return sum;
}

int64_t ask_sql(const char *path, const char *sql)
{
    sqlite3 *db;
    sqlite3_stmt *query;
    sqlite3_open(path, &db);
    sqlite3_busy_timeout(db, 60000);
    require(sqlite3_prepare_v2(db, sql, -1, &query, NULL) == SQLITE_OK, sql);
    const int code = sqlite3_step(query);
    require(code == SQLITE_ROW || code == SQLITE_DONE, sqlite3_errmsg(db));
    const int64_t number = code == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_finalize(query);
    sqlite3_close(db);
    return number;
}

static char *scratch;

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

void enter_scratch(void)
{
    const char *folder = getenv("TMPDIR");
    scratch = gw_format("%s/gapwatch-test-XXXXXX", folder ? folder : "/tmp");
    require(mkdtemp(scratch) && chdir(scratch) == 0 && atexit(remove_scratch) == 0, scratch);
    setenv("GAPWATCH_NO_SESSIOND", "1", 1);
}
