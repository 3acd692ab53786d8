/* The commands that write for other tools. Each says on standard error what went wrong. */
#pragma once

#include "monitor/analysis/settings.h"
#include "monitor/answers/selection.h"
#include "monitor/export/settings.h"
#include "monitor/records/exit_status.h"

/* The input of either is NULL unless exactly one was given. */
enum gw_exit_status gw_repair(const struct gw_export_settings *settings, const struct gw_analysis_settings *analysis,
                              const char *trace);
enum gw_exit_status gw_export(const struct gw_export_settings *settings, const struct gw_selection *selection,
                              unsigned records, const char *store);
