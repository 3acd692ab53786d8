/* Gives a stream the packets of its files, one file after another. */
#pragma once

#include "transport/folder/files.h"
#include "transport/loss.h"

#define GW_PACKETS_AHEAD (GW_LOSS_LOOKBACK + 1) /* So that every hole is known before the merge reaches it. */

/* Starts zeroed, with its trace and stream set. */
struct gw_file_pump {
    struct gw_trace *trace;
    struct gw_stream *stream;
    bool may_change; /* Its files can be moved, replaced or removed while they are read. */
    bool may_grow;   /* What the file lacks, or the metadata, may yet come. */
    bool skips_backlog;
    const struct gw_data_file *last_file; /* NULL if more may come. */

    const struct gw_data_file *file;
    uint64_t offset;
    uint64_t bytes_read;
    struct gw_packet *held;      /* It has an event that the metadata does not declare yet. */
    bool has_last, is_last_here; /* The last packet that was given, and whether it is of this file. */
    struct gw_packet_info last;
    uint64_t last_folder; /* A hash of its path. */

    uint8_t *buffer; /* Holds buffer_len bytes of the file from buffer_offset on. */
    uint64_t buffer_offset;
    size_t buffer_len;
    size_t held_at_classes;
    bool has_failed;
    struct gw_arena paths;
};

void gw_file_pump_open(struct gw_file_pump *pump, const struct gw_data_file *file);

/* Gives or skips one packet. Returns false if the file has none, at least for now. What cannot be read is reported to
 * the trace. */
bool gw_file_pump_step(struct gw_file_pump *pump);

void gw_file_pump_fini(struct gw_file_pump *pump); /* Only once the trace will not run again. */
