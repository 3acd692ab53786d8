/* What the store does as a part of the program. See gw_part. */
#pragma once

#include "monitor/app.h"

#define GW_FOR_STORING (GW_FOR_ANALYSES | GW_FOR_COLLECT)

int gw_store_start(struct gw_app *app, struct gw_error *err);
void gw_store_tick(struct gw_app *app, uint64_t now_ms);
void gw_store_stop(struct gw_app *app);
bool gw_store_finish(struct gw_app *app);
