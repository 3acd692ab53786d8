/* Gathers the records of one segment, on the thread that makes them. It keeps nothing for each lane, so its cost does
 * not depend on how many there are. The lanes that were active last each have a draft, into whose bytes their records
 * go. A draft that is full, or whose place is needed, is appended to a log as a piece. The writer's thread sorts the
 * pieces by lane, and joins them into runs. */
#pragma once

#include "monitor/store/chunk/dictionary.h"

/* Where a piece is in the log, and what it is sorted by. */
struct gw_log_place {
    int64_t group;
    uint64_t key;
    uint32_t model, offset;
};

struct gw_encoder {
    GW_VECTOR(struct gw_log_place) places; /* Those of one lane are in order. */
    struct gw_text log;
    int64_t base_ns;     /* What the log's times count from. */
    uint64_t count;      /* Records. */
    size_t record_bytes; /* Of their items. */
    size_t piece_bytes;  /* About what else their pieces take. */
    struct gw_dictionary dictionary;
    struct gw_drafts *drafts;
};

struct gw_encoder *gw_encoder_new(void);
void gw_encoder_free(struct gw_encoder *encoder); /* Accepts NULL. */

/* About what it takes in memory, once it is flushed. */
static inline size_t gw_encoder_bytes(const struct gw_encoder *encoder)
{
    return encoder->record_bytes + encoder->piece_bytes + encoder->dictionary.bytes;
}

/* Names of models, states and details are known by their addresses, so call this before any of them goes. */
void gw_encoder_forget_addresses(struct gw_encoder *encoder);

/* A comm has GW_COMM_BYTES readable bytes. A rate is an interval whose key is a channel and whose detail is a count. */
void gw_encoder_interval(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_interval *interval);
void gw_encoder_batch(struct gw_encoder *encoder, const struct gw_interval_batch *batch); /* All of one tracker. */
void gw_encoder_inferred(struct gw_encoder *encoder, const struct gw_inferred *inferred);

void gw_encoder_flush(struct gw_encoder *encoder); /* Makes pieces of all drafts. More records may follow. */

struct gw_log_piece {
    struct gw_packed_run run; /* It is valid until the encoder next changes. */
    size_t subject_len;       /* Its items follow. */
    int64_t at_ns;            /* Where the last of them ends. */
};

void gw_encoder_piece(const struct gw_encoder *encoder, const struct gw_log_place *place, struct gw_log_piece *piece);
