/* The inside of a tail, shared by its files (tail.c), its metadata (tail_metadata.c) and its streams (tail_streams.c).
 */
#pragma once

#include "transport/folder/pump.h"
#include "transport/folder/tail.h"

#include <sys/stat.h>

struct gw_tail_file {
    struct gw_data_file data;
    uint64_t settled_pass; /* By which any file that comes before it has been found. */
};

struct gw_tail_stream {
    struct gw_tail *tail;
    struct gw_file_pump pump;
    GW_VECTOR(struct gw_tail_file *) files; /* In order. The first is being read. */
    bool is_blank;                          /* It is known only by a file that has no packet yet. */
    bool is_drained;                        /* Until the next poll. */
    bool is_ended;
    uint64_t held_since_ms;
    uint64_t successor_signature; /* Of the file that its ring would use next. */
    int64_t marked_ns;            /* The end of its last packet, at the tail's mark. */
};

/* A file that has not been given to a stream. */
struct gw_tail_blank {
    char *path;
    uint64_t signature; /* Of the file and the metadata, when it was last tried. */
    uint64_t searched_bytes;
};

struct gw_tail_metadata {
    char *path;
    uint64_t signature; /* When it was last read. */
    int64_t changed_ns;
};

/* How far the trace had been written at some moment. */
struct gw_tail_mark {
    int64_t written_ns;
    uint64_t now_ms, pass;
};

struct gw_tail {
    struct gw_tail_opts opts;
    struct gw_tail_status status;
    uint64_t now_ms, pass;
    struct gw_tail_mark mark;
    bool wants_poll, is_looking;
    bool has_begun;           /* The files that were there at first have their streams. */
    bool is_final, is_ending; /* Nothing more will be written, and the last look at the files has begun. */
    bool is_stopped;

    GW_VECTOR(struct gw_tail_metadata) metadata; /* The first metadata_done have been read since the last poll. */
    size_t metadata_done;
    uint64_t metadata_offset, metadata_bytes; /* Of the next, while it is being read. */
    bool has_metadata_failed;

    GW_VECTOR(struct gw_tail_blank) blanks;
    struct gw_map blank_paths;
    size_t blanks_done, foreign_files;

    GW_VECTOR(struct gw_tail_stream *) streams;
    struct gw_map stream_of_key, stream_of_name, channel_names;
    size_t turn;
    bool has_too_many;
};

/* Whether the path is a regular file. Notes when it changed. */
bool gw_tail_stat(struct gw_tail *tail, const char *path, struct stat *status);

void gw_tail_add_metadata(struct gw_tail *tail, const char *path);
bool gw_tail_read_metadata(struct gw_tail *tail); /* Some of it. Returns whether there is more. */
void gw_tail_check_metadata(struct gw_tail *tail);

void gw_tail_place_file(struct gw_tail *tail, const struct gw_data_file *file); /* Copies it. */
void gw_tail_expect_stream(struct gw_tail *tail, const char *path);             /* For a file with no packet yet. */

bool gw_tail_infer_beacons(struct gw_tail *tail); /* Once all has been read. Returns whether a stream got one. */

/* Gives or skips one packet. Returns false if there is none for now. */
bool gw_tail_stream_step(struct gw_tail_stream *stream);
bool gw_tail_stream_is_hungry(const struct gw_tail_stream *stream);
void gw_tail_stream_free(struct gw_tail_stream *stream);
