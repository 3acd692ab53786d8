/* Standard error of a command that runs a loop. From the start until the program ends, gw_say never blocks. */
#pragma once

#include "monitor/output/pump.h"

int gw_diagnostics_start(struct gw_error *err); /* Before any other thread can call gw_say. */
void gw_diagnostics_finish(void);               /* Waits a moment for the last lines. Needs no start. */
struct gw_pump_status gw_diagnostics_status(void);
void gw_diagnostics_write(const char *lines, size_t len);
