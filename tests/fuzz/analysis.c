/* The targets that run the whole of `analyze`, on files. */
#include "monitor/commands/commands.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SEPARATOR "\n--8<--\n"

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

/* An input is the files of a trace, with separators between them. */
void fuzz_decoder(const uint8_t *data, size_t size)
{
    char *folder = make_folder(), *paths[GW_COUNT(trace_files)];
    size_t count = 0;
    for (const uint8_t *at = data, *end = data + size; at && count < GW_COUNT(paths); count++) {
        const uint8_t *next = memmem(at, (size_t)(end - at), SEPARATOR, strlen(SEPARATOR));
        paths[count] = put_file(folder, trace_files[count], at, (size_t)((next ? next : end) - at));
        at = next ? next + strlen(SEPARATOR) : NULL;
    }
    analyze(folder, SOURCE_ROOT "/configs/models/worker-pool.yaml", size);
    while (count--)
        discard(paths[count]);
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
