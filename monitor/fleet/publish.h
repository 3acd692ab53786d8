/* Sends the store's spool to the bus, batch by batch, and a heartbeat when there is nothing to send. */
#pragma once

#include "monitor/fleet/bus_thread.h"

struct gw_fleet_service;

/* Sets *service even if it fails, and gw_publish_finish must follow. */
int gw_publish_start(struct gw_fleet_service **service, const struct gw_fleet_opts *opts, struct gw_error *err);
void gw_publish_tick(struct gw_fleet_service *fleet);
void gw_publish_finish(struct gw_fleet_service *fleet, uint64_t deadline_ms);
