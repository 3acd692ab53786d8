/* The data files of a trace, sorted into streams. */
#pragma once

#include "transport/folder/find.h"
#include "transport/trace.h"

struct gw_data_file {
    char *path;
    uint64_t size;
    /* Of its first readable packet. A file with none has no channel: its stream is there, but cannot be seen. */
    struct gw_packet_info first;
    bool starts_stream; /* The files that follow, up to the next such, continue it. */
    char *channel_name;
};

struct gw_data_files {
    GW_VECTOR(struct gw_data_file) list;
    uint64_t bytes;
};

/* Files that cannot be read are reported to the trace. */
void gw_data_files_list(struct gw_data_files *files, const struct gw_found_trace *found, struct gw_trace *trace);
void gw_data_files_fini(struct gw_data_files *files);

/* Finds the first offset at or after *offset where a packet can be read. Returns false if there is none. */
bool gw_data_file_seek(const struct gw_data_file *file, const struct gw_decoder *decoder, uint64_t *offset,
                       struct gw_packet_info *info);
