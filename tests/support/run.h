/* Runs the analysis with a store inside a test. Anything unexpected ends the program. */
#pragma once

#include "monitor/app/app.h"
#include "monitor/store/spool.h"

/* Of a set of records, in any order. */
struct digest {
    uint64_t counts[GW_OUT_TYPE_COUNT], hashes[GW_OUT_TYPE_COUNT];
};

struct run {
    struct gw_options options;
    struct gw_app app;
    uv_loop_t loop;
    char *words, *argv[16];
    struct digest made;
    bool dies_midway; /* run_read then ends the process instead of stopping, as kill -9 would. */
};

extern uint64_t run_digest_bytes; /* For the runs that start from now on. */

/* `words` follow the command on a command line. All but analyze get a loop. Returns false if it cannot start, and must
 * be finished all the same. */
bool run_start(struct run *run, enum gw_command_bit command, unsigned spool_records, const char *format, ...)
    GW_PRINTF(4, 5);

/* Reads a folder's trace under the folder's name, and commits after each so many events. Stops after `turns` of them,
 * as at a signal. */
void run_read(struct run *run, const char *folder, size_t events, size_t turns);
bool run_finish(struct run *run);

/* Makes a new folder with the trace of a simulated host, which loses some events. */
void simulate(const char *folder, uint64_t seed, uint32_t threads, uint64_t events);

bool digest_record(void *digest, const struct gw_stored *stored);
struct digest digest_store(const char *path, const struct gw_filter *filter);
struct gw_stored_trace stored_totals(const char *path); /* Of all its traces, without texts. */
int64_t ask_sql(const char *path, const char *sql);

/* Makes a scratch folder the working one, until the program ends. */
void enter_scratch(void);
