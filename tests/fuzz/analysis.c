/* The targets that read files: with the whole of `analyze`, and as `watch` follows a folder. */
#include "monitor/commands/commands.h"
#include "tests/fuzz/fuzz.h"
#include "transport/folder/scanner.h"
#include "transport/position.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TURNS_MAX 10000

static const char *const trace_files[] = { "metadata", "chan_0", "chan_1", "chan_1_1" };

static char *make_folder(void)
{
    char *folder = gw_format("%s/gapwatch-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(folder))
        abort();
    return folder;
}

static char *put_file(const char *folder, const char *name, const uint8_t *data, size_t size)
{
    char *path = gw_format("%s/%s", folder, name);
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    return path;
}

static void discard(char *path)
{
    remove(path);
    free(path);
}

static void analyze(const char *trace, const char *model, size_t variety)
{
    const char *argv[] = { trace,
                           "--records=all",
                           variety & 1 ? "--strategy=thesis" : "--strategy=best",
                           variety & 6 ? "--json" : "--period=1ms",
                           "--model",
                           model };
    struct gw_options options;
    if (gw_options_parse(&options, GW_FOR_ANALYZE, GW_COUNT(argv), (char **)argv, &(struct gw_error){ 0 }) == 0)
        gw_analyze(&options);
    gw_options_fini(&options);
}

static void *on_found(void *ctx, const char *source, const char *uuid)
{
    (void)source, (void)uuid;
    return ctx;
}

static struct gw_trace *reopen_trace(void *owner, const void *position, size_t len)
{
    struct gw_trace *trace = fuzz_open_trace(owner);
    if (position && gw_position_resume(trace, position, len, &(struct gw_error){ 0 }) < 0)
        abort();
    return trace;
}

static void on_notice(void *ctx, enum gw_scanner_notice notice, const char *folder)
{
    (void)ctx, (void)notice, (void)folder;
}

static void on_error(void *ctx, const struct gw_error *err)
{
    (void)ctx, (void)err;
}

/* Fills the folder with the start of each file, or with all of it. */
static void put_trace(const char *folder, const uint8_t *data, size_t size, size_t sixteenths)
{
    const uint8_t *at = data, *end = data + size;
    for (size_t i = 0; at && i < GW_COUNT(trace_files); i++) {
        const uint8_t *next = memmem(at, (size_t)(end - at), FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
        free(put_file(folder, trace_files[i], at, (size_t)((next ? next : end) - at) * sixteenths / 16));
        at = next ? next + strlen(FUZZ_SEPARATOR) : NULL;
    }
}

/* The files grow once: while their trace is open, or after it has ended. Whatever they hold, following must end. */
static void follow(char *folder, const uint8_t *data, size_t size)
{
    struct gw_scanner *scanner =
        gw_scanner_new(&(struct gw_scanner_opts){ false, size % 5 == 0, folder, on_found, reopen_trace,
                                                  fuzz_close_trace, fuzz_ignore, on_notice, on_error },
                       folder);
    put_trace(folder, data, size, 9 + size % 7);
    uint64_t pauses = 0;
    for (unsigned turns = 0; pauses < 8 || gw_scanner_status(scanner)->unfinished; turns++) {
        const uint64_t now_ms = 1 + pauses * pauses * 1000;
        if (turns == TURNS_MAX)
            abort();
        if (gw_scanner_work(scanner, now_ms, pauses < 8 ? 0 : GW_TIME_MAX) && ++pauses == (size % 3 ? 1 : 6))
            put_trace(folder, data, size, 16);
    }
    gw_scanner_free(scanner);
}

/* An input is the files of a trace, with separators between them. */
void fuzz_decoder(const uint8_t *data, size_t size)
{
    char *folder = make_folder();
    if (size / 8 % 4 == 0)
        follow(folder, data, size);
    else
        put_trace(folder, data, size, 16);
    analyze(folder, SOURCE_ROOT "/configs/models/worker-pool.yaml", size);
    for (size_t i = 0; i < GW_COUNT(trace_files); i++)
        discard(gw_format("%s/%s", folder, trace_files[i]));
    discard(folder);
}

/* An input is a model file. One that loads is run on a trace of the worker pool. */
void fuzz_model(const uint8_t *data, size_t size)
{
    char *folder = make_folder(), *model = put_file(folder, "model.yaml", data, size);
    analyze(SOURCE_ROOT "/tests/fuzz/pool", model, size);
    discard(model);
    discard(folder);
}
