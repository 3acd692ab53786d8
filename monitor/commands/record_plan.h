/* The session that the options of `record` ask for. */
#pragma once

#include "monitor/app/options.h"
#include "transport/control/recording.h"

/* All but its folder. The caller frees user_events->at, whose texts last as long as the options. */
void gw_record_plan(const struct gw_options *options, struct gw_recording_plan *plan, gw_texts *user_events);
