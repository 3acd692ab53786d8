/* Gathers one level of one segment. Each record goes straight into the bytes of its lane's run, so all that is left for
 * the writer's thread is to sort the runs and compress them. */
#pragma once

#include "core/map.h"
#include "monitor/store/chunk/run.h"

#define GW_RUN_BYTES 8192    /* A run is cut after this many, and so is a chunk. */
#define GW_MEMORY_PER_BYTE 6 /* The most that an encoder takes for each of its bytes, roughly. */

struct gw_draft {
    struct gw_text bytes; /* Its subject, then its body. */
    int64_t at_ns, end_ns, begin_ns;
    uint64_t count; /* Records, or what its cells count. */
    uint32_t cpu;
    enum gw_run_kind kind;
    bool is_closed; /* Its lane has a later one. */
    char comm[GW_COMM_BYTES];
    uint32_t model;
    int64_t tid;
    uint64_t key;
    int64_t group, blur_ns;
};

struct gw_encoder {
    GW_VECTOR(struct gw_draft) runs;
    struct gw_map run_of_lane;
    uint64_t count; /* Records or cells. */
    size_t bytes;   /* About what it will come to, before compression. */
    bool has_cells;
    struct gw_head head; /* Without its chunks. */
    struct gw_text form_bytes;
    struct gw_map string_of_hash, form_of_hash;
    struct gw_arena arena;
    struct gw_encoder_cache *cache;
};

struct gw_encoder *gw_encoder_new(void);
void gw_encoder_free(struct gw_encoder *encoder); /* Accepts NULL. */

/* Names of models, states and details are known by their addresses, so call this before any of them goes. */
void gw_encoder_forget_addresses(struct gw_encoder *encoder);

/* A comm has GW_COMM_BYTES readable bytes. A rate is an interval whose key is a channel and whose detail is a count. */
void gw_encoder_interval(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_interval *interval);
void gw_encoder_batch(struct gw_encoder *encoder, const struct gw_interval_batch *batch); /* All of one tracker. */
void gw_encoder_inferred(struct gw_encoder *encoder, const struct gw_inferred *inferred);

/* Readies a run to read a draft back. It is valid until the encoder next changes. */
static inline void gw_draft_open(const struct gw_encoder *encoder, const struct gw_draft *draft,
                                 struct gw_lane_run *run)
{
    *run = (struct gw_lane_run){ .head = &encoder->head,
                                 .has_cells = encoder->has_cells,
                                 .begin_ns = draft->begin_ns,
                                 .end_ns = draft->end_ns,
                                 .body = gw_scan_of(draft->bytes.at, draft->bytes.len),
                                 .at_ns = draft->begin_ns };
    gw_run_parse_subject(run, &run->body);
}

/* For summaries. A draft is the one that its lane is at, and is valid until the next is asked for. */
uint32_t gw_encoder_form(struct gw_encoder *encoder, const struct gw_form *form);
struct gw_draft *gw_encoder_draft(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_subject *subject,
                                  int64_t begin_ns);
void gw_encoder_cell(struct gw_encoder *encoder, struct gw_draft *draft, const struct gw_cell *cell);
