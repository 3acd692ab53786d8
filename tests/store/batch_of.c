/* Prints a seed for the store's fuzz target: a batch of a trace's first events, with nothing in it compressed. */
#include "tests/store/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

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
    const uint64_t last = (uint64_t)ask_sql("store", "SELECT max(number) FROM spool");
    const bool is_found = reader && gw_spool_next(reader, last - 1, &(uint64_t){ 0 }, &batch, &err) > 0;
    if (is_found)
        fwrite(batch.at, 1, batch.len, stdout);
    gw_store_close(reader);
    free(batch.at);
    return is_found ? 0 : 2;
}
