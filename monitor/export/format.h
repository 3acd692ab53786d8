/* The formats of `export`, and the file that they write. */
#pragma once

#include "monitor/store/reader.h"

struct gw_export_job {
    struct gw_store_reader *store;
    struct gw_filter filter;
    struct gw_text out; /* Append to it, then call gw_export_spill. */
    int fd;
    int fault; /* The errno of a write that failed. */
    uint64_t records;
};

bool gw_export_spill(struct gw_export_job *job); /* Returns false once the file cannot be written. */

int gw_export_csv(struct gw_export_job *job, struct gw_error *err);
int gw_export_perfetto(struct gw_export_job *job, struct gw_error *err);

/* `name=value name=value`, for the fields whose value is known. */
void gw_export_fields(struct gw_text *out, const struct gw_datum *fields, size_t count);

/* A value in full, unquoted. Adds nothing for none. */
void gw_export_value(struct gw_text *out, const struct gw_datum *datum);
