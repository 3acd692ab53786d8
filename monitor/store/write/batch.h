/* A batch is a format number, and then some rows, compressed. */
#pragma once

#include "monitor/store/chunk/compress.h"
#include "monitor/store/spool.h"

/* Replaces what `batch` holds. */
void gw_batch_make(struct gw_compressor *compressor, const struct gw_text *rows, struct gw_text *batch);

/* Puts a batch's rows in `rows`, if every one of them and every chunk is sound. */
int gw_batch_open(struct gw_compressor *compressor, const void *bytes, size_t len, struct gw_text *rows,
                  struct gw_error *err);
