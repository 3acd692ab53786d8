#pragma once

#include "monitor/format/format.h"
#include "monitor/output/rotation.h"
#include "monitor/settings/declaration.h"

#define GW_NO_RECORDS (1U << GW_OUT_TYPE_COUNT) /* 0 would mean the usual ones. */

struct gw_output_opts {
    bool is_json;
    unsigned records, log_records; /* A bit for each gw_record_type. */
    const char *log_path;
    struct gw_rotation rotation;
    struct gw_style style; /* Colour is decided here. */
    bool is_live;          /* Alerts are printed whatever the detail. */
    bool in_background;
    bool has_others; /* Records also go to a store, a destination, a page or a bus. */
};

extern const struct gw_declaration gw_output_declaration;

unsigned gw_output_printed_records(const struct gw_output_opts *opts); /* Those that were asked for, or the usual. */
