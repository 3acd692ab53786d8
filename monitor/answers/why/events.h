/* The raw events of an explained span. */
#pragma once

#include "monitor/answers/why/why.h"
#include "transport/folder/find.h"

/* Appends those of the span's host, on the CPUs that the explanation names, as text or as `event` records. */
int gw_why_events(struct gw_text *out, const struct gw_finder *traces, const struct gw_explanation *explanation,
                  bool is_json, struct gw_error *err);
