/* The data files of a trace, sorted into streams. */
#pragma once

#include "transport/folder/find.h"
#include "transport/trace.h"

#include <dirent.h>

struct gw_data_file {
    char *path;
    uint64_t size;
    uint64_t backlog_bytes; /* That were there before it was followed. */
    uint64_t first_offset;
    /* Of its first readable packet. A file with none has no channel: its stream is there, but cannot be seen. */
    struct gw_packet_info first;
    bool is_foreign;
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

/* NULL if the folder has gone, or cannot be read; the latter is reported to the trace. */
DIR *gw_data_folder_open(const char *folder, struct gw_trace *trace);

/* Reads the header of the first packet. If `searches`, that may come after damaged bytes. A file that another trace has
 * left in the folder fails, with is_foreign set. */
int gw_data_file_open(struct gw_data_file *file, const struct gw_decoder *decoder, bool searches, struct gw_error *err);

/* Reports a file that cannot be opened, if its name is that of a stream, and returns whether it did. */
bool gw_data_file_report(const struct gw_data_file *file, struct gw_trace *trace, struct gw_error *err);
void gw_data_file_refuse(const char *path, struct gw_trace *trace); /* Reports one stream too many. */

/* These four are for files that have been opened. */
uint32_t gw_data_file_number(const struct gw_data_file *file); /* Its CPU. A per-channel buffer's one stream has 0. */
bool gw_data_file_is_there(const struct gw_data_file *file, const struct gw_decoder *decoder); /* Still, at its path. */
uint64_t gw_data_file_stream_key(const struct gw_data_file *file);
int gw_data_file_order(const struct gw_data_file *a, const struct gw_data_file *b); /* Within a stream. */

bool gw_data_file_header(const struct gw_data_file *file, const struct gw_decoder *decoder, uint64_t offset,
                         struct gw_packet_info *info); /* Whether a packet can be read there. */

/* Finds the first offset at or after *offset where a packet can be read. Returns false if there is none. */
bool gw_data_file_seek(const struct gw_data_file *file, const struct gw_decoder *decoder, uint64_t *offset,
                       struct gw_packet_info *info);
