/* Turns what an encoder has gathered into a segment. */
#pragma once

#include "monitor/store/chunk/encoder.h"
#include "monitor/store/chunk/packer.h"

/* Appends a segment's row. The encoder must not be empty, and can then only be freed. */
void gw_pack_segment(struct gw_encoder *encoder, struct gw_compressor *compressor, struct gw_text *rows);

/* Finishes the levels that are worth having, and appends their row. A parent's level 0 has no runs. */
void gw_pack_levels(struct gw_packer levels[GW_LEVELS_MAX], struct gw_text *rows);
