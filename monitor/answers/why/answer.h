/* The command `why`. */
#pragma once

#include "monitor/answers/query.h"
#include "monitor/answers/why/settings.h"

/* Refuses options that do not go together, before any input is read. */
int gw_why_check(const struct gw_why_settings *settings, const struct gw_selection *selection, struct gw_error *err);
int gw_answer_why(struct gw_query *query, const struct gw_why_settings *settings, struct gw_error *err);
