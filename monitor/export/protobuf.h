/* The wire format of Protocol Buffers, as far as a Perfetto trace needs it. */
#pragma once

#include "core/text.h"

void gw_proto_number(struct gw_text *out, unsigned field, uint64_t value); /* Any integer, or an enumeration. */
void gw_proto_real(struct gw_text *out, unsigned field, double value);

/* Adds nothing for NULL. The text is made valid UTF-8, as the format requires. */
void gw_proto_text(struct gw_text *out, unsigned field, const char *text, size_t len_max);

/* What is added between these two is a nested message. Pass the first's result to the second. */
size_t gw_proto_begin(struct gw_text *out, unsigned field);
void gw_proto_end(struct gw_text *out, size_t start);
