/* The folder of incidents. These calls block. */
#pragma once

#include "monitor/incidents/settings.h"
#include "transport/folder/excerpt.h"

/* One trace of an incident. */
struct gw_incident_trace {
    char *name;
    struct gw_text metadata;
    GW_VECTOR(const struct gw_kept_packet *) packets;
};

struct gw_incident_files {
    char *name;            /* From gw_incident_name. */
    struct gw_text alerts; /* As lines of JSON. */
    GW_VECTOR(struct gw_incident_trace) traces;
    uint64_t bytes;
};

/* Names sort by time. The caller frees it. */
char *gw_incident_name(int64_t time_ns, const char *rule, uint64_t alert);

int gw_incident_folder_open(const struct gw_incident_settings *settings, struct gw_error *err);

/* Removes the oldest incidents to make room, and nothing else. An incident appears whole or not at all. */
int gw_incident_folder_add(const struct gw_incident_settings *settings, const struct gw_incident_files *files,
                           struct gw_error *err);
