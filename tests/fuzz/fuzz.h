/* The fuzz targets. They are one program, and GAPWATCH_FUZZ names the one to run. */
#pragma once

#include "core/alloc.h"
#include "core/event.h"

void fuzz_tsdl(const uint8_t *data, size_t size);
void fuzz_ctf2(const uint8_t *data, size_t size);
void fuzz_decoder(const uint8_t *data, size_t size);
void fuzz_live(const uint8_t *data, size_t size);
void fuzz_model(const uint8_t *data, size_t size);

/* A sink that binds as many fields as it can, and reads them. */
struct gw_sink fuzz_greedy_sink(void);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
