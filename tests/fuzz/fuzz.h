/* The fuzz targets. They are one program, and GAPWATCH_FUZZ names the one to run. */
#pragma once

#include "transport/trace.h"

#define FUZZ_SEPARATOR "\n--8<--\n" /* Between the files of a trace. The metadata is first. */

void fuzz_tsdl(const uint8_t *data, size_t size);
void fuzz_ctf2(const uint8_t *data, size_t size);
void fuzz_decoder(const uint8_t *data, size_t size);
void fuzz_live(const uint8_t *data, size_t size);
void fuzz_model(const uint8_t *data, size_t size);
void fuzz_store(const uint8_t *data, size_t size);

/* A sink that binds as many fields as it can, and reads them. */
struct gw_sink fuzz_greedy_sink(void);

/* Callbacks for a source of traces. Each trace has that sink. */
struct gw_trace *fuzz_open_trace(void *ctx);
void fuzz_close_trace(void *ctx, struct gw_trace *trace);
void fuzz_ignore(void *ctx);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
