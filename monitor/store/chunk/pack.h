/* Turns what an encoder has gathered into a segment. */
#pragma once

#include "monitor/store/chunk/compress.h"
#include "monitor/store/chunk/encoder.h"

/* Appends a segment's row. The encoder must not be empty, and can then only be freed. One
 * that has cells gives a segment with no level 0. */
void gw_pack_segment(struct gw_encoder *encoder, struct gw_compressor *compressor, struct gw_text *rows);
