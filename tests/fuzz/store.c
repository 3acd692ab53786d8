/* A store's rows and chunks. An input is a batch. One that passes the checks must never stop a store from being written
 * or read, however often it comes. */
#include "monitor/store/db/file.h"
#include "monitor/store/sketch.h"
#include "monitor/store/write/batch.h"
#include "monitor/store/write/transaction.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

#define REPEATS 16 /* Enough to merge segments, or to give them a parent. */
#define REPEATED_BYTES_MAX 16384

static bool print(void *line, const struct gw_stored *stored)
{
    ((struct gw_text *)line)->len = 0;
    gw_stored_json(line, stored);
    return true;
}

static void widen(void *ctx, const struct gw_stored_trace *trace)
{
    struct gw_filter *filter = ctx;
    if (trace->begin_ns < trace->end_ns)
        *filter = (struct gw_filter){ .from_ns = trace->begin_ns, .to_ns = trace->end_ns };
}

static void read_back(bool reads_records, struct gw_text *line)
{
    struct gw_error err = { 0 };
    struct gw_filter filter = { .to_ns = GW_TIME_MAX };
    struct gw_store_reader *reader = gw_store_open(GW_STORE_IN_MEMORY, &err);
    if (!reader || gw_store_traces(reader, NULL, widen, &filter, &err) < 0 ||
        (reads_records && gw_store_read(reader, NULL, print, line, &err) < 0))
        abort();
    for (size_t columns = 1; columns < 20; columns += 8) {
        struct gw_sketch sketch;
        filter.model = columns > 16 ? GW_SKETCH_EVENTS : NULL;
        if (gw_store_sketch(reader, &filter, columns, &sketch, &err) < 0)
            abort();
        gw_sketch_fini(&sketch);
    }
    gw_store_close(reader);
}

static void store(struct gw_txn *txn, const struct gw_text *rows, size_t repeats, struct gw_text *line)
{
    if (gw_store_file_open_writer(&txn->db, GW_STORE_IN_MEMORY, &(struct gw_error){ 0 }) < 0)
        abort();
    gw_db_script(&txn->db, "BEGIN");
    for (size_t i = 0; i < repeats; i++)
        gw_txn_apply(txn, rows, 1, 0);
    gw_db_script(&txn->db, "COMMIT");
    if (txn->db.code)
        abort();
    read_back(repeats == 1, line);
    gw_db_close(&txn->db);
}

void fuzz_store(const uint8_t *data, size_t size)
{
    const struct gw_store_settings settings = { .size_max_bytes = size & 4 ? 1 : UINT32_MAX };
    struct gw_txn txn = { .settings = &settings };
    struct gw_text line = { 0 }, rows = { 0 };
    struct gw_error err = { 0 };
    const bool is_read = gw_batch_read(data, size, GW_ALL_RECORDS, print, NULL, &line, &err) == 0;
    if (gw_batch_open(&txn.compressor, data, size, &rows, &err) == 0) {
        if (!is_read)
            abort();
        store(&txn, &rows, size % 4 || rows.len > REPEATED_BYTES_MAX ? 1 : REPEATS, &line);
    }
    gw_compressor_fini(&txn.compressor);
    free(line.at);
    free(rows.at);
}
