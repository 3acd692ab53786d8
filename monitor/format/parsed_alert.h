/* Reads back an alert's JSON record, from a store or from another host. */
#pragma once

#include "monitor/records/record.h"

struct gw_parsed_alert {
    struct gw_alert alert; /* Its texts last until _fini. */
    const char *source;
    struct json_t *object;
    char *advice_json, *explanation;
    struct gw_text advice_words;
};

/* Returns false for what is no alert of a known rule and severity. _fini must follow either way. */
bool gw_parsed_alert_init(struct gw_parsed_alert *parsed, const char *line);
void gw_parsed_alert_fini(struct gw_parsed_alert *parsed);
