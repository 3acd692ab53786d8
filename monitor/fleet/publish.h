/* Sends the store's spool to the bus, batch by batch, and a heartbeat when there is nothing to send. */
#pragma once

#include "monitor/app.h"

/* The hooks of a part. Each does nothing unless there is --publish. */
int gw_publish_start(struct gw_app *app, struct gw_error *err);
void gw_publish_tick(struct gw_app *app, uint64_t now_ms);
bool gw_publish_finish(struct gw_app *app);
