/* Keeps each source's latest packets in memory, and has those around an alert written by a thread. */
#pragma once

#include "monitor/analysis/source.h"
#include "monitor/incidents/settings.h"

struct gw_incidents;

/* Both outlive it. can_wait is for a command with no loop, which then loses no incident to a slow disk. */
struct gw_incidents *gw_incidents_new(const struct gw_incident_settings *settings, struct gw_analysis *analysis,
                                      bool can_wait, struct gw_error *err);
void gw_incidents_tick(struct gw_incidents *incidents, uint64_t now_ms);

/* After the last source has closed. Returns false if any incident could not be written by the deadline. */
bool gw_incidents_finish(struct gw_incidents *incidents, uint64_t deadline_ms);
