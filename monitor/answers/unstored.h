/* The time of a trace that a store lacks, because `analyze` was given only windows of it. */
#pragma once

#include "monitor/answers/spans.h"
#include "monitor/store/reader.h"

/* Give the first each stored part of one trace. The second then leaves in `spans` what they lack of `asked`, settled.
 * An open end of `asked` stops at the outermost window. */
void gw_unstored_add(struct gw_spans *spans, const struct gw_stored_trace *part);
void gw_unstored_close(struct gw_spans *spans, struct gw_span asked);

int64_t gw_unstored_ns(const struct gw_spans *spans);
char *gw_unstored_words(const char *source, const struct gw_spans *spans); /* Of at least one. The caller frees it. */
