/* Reads, decodes and merges a finished trace on a thread of its own, a few turns ahead of its models. What the trace
 * gives out comes to the caller's thread in the same order, so the records are the same on any number of cores. */
#pragma once

#include "monitor/analysis/backlog.h"

struct gw_pipeline;

/* For a trace that has all its metadata, neither a flight recorder nor an heir, and either all of the callbacks that a
 * backlog has or none. Until the pipeline is freed, only what cannot change may be asked of the trace: `moment` tells
 * the rest. NULL if there is no thread to be had. */
struct gw_pipeline *gw_pipeline_start(struct gw_trace *trace, struct gw_backlog_moment *moment);

bool gw_pipeline_run(struct gw_pipeline *pipeline);  /* Whether gw_trace_run would be busy after GW_EVENTS_PER_TURN. */
void gw_pipeline_free(struct gw_pipeline *pipeline); /* Gives out what has been read. Accepts NULL. */
