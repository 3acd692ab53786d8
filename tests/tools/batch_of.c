/* Prints a seed for the store's fuzz target: a batch of a trace's first events, with nothing in it compressed. */
#include "tests/support/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

#define PREFIX_BYTES 2 /* The format, and the byte that says the rest is plain. */

/* Takes the library's place in this program, so that everything is left plain. */
size_t ZSTD_compress2(ZSTD_CCtx *cctx, void *dst, size_t dstCapacity, const void *src, size_t srcSize)
{
    (void)cctx, (void)dst, (void)dstCapacity, (void)src, (void)srcSize;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2 || (argc > 2 && argv[2][0] != '/')) {
        fputs("usage: batch-of EVENTS [TRACE [MODEL]]; without a trace, one is simulated. Paths are absolute.\n",
              stderr);
        return 2;
    }
    const size_t events = strtoul(argv[1], NULL, 10);
    enter_scratch();
    if (argc == 2)
        simulate("trace", events, 3, events);
    struct run run;
    struct gw_error err = { 0 };
    struct gw_text batch = { 0 };
    if (!run_start(&run, GW_FOR_ANALYZE, GW_ALL_RECORDS, "trace --store=store%s%s", argc > 3 ? " --model=" : "",
                   argc > 3 ? argv[3] : ""))
        return 2;
    run_read(&run, argc > 2 ? argv[2] : "trace", events, 1);
    run_finish(&run);
    struct gw_store_reader *reader = gw_store_open("store", &err);
    /* The rows of all its batches make one. */
    uint64_t number = 0;
    for (size_t skipped = 0; reader && gw_spool_next(reader, number, &number, &batch, &err) > 0; skipped = PREFIX_BYTES)
        fwrite(batch.at + skipped, 1, batch.len - skipped, stdout);
    gw_store_close(reader);
    free(batch.at);
    return number ? 0 : 2;
}
