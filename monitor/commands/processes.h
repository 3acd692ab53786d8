/* A relay before LTTng 2.14 withholds what it has not sent of a process's own buffers once that process exits, and
 * never lists a process that lives for less than a poll. Its folder has everything, so where that is in reach, the
 * traces of processes are read from there. Where it is not, the source cannot show that nothing is missing. */
#pragma once

#include "monitor/analysis/source.h"
#include "monitor/app/options.h"

struct gw_processes;

/* The source is live, and it and the options outlive the result. */
struct gw_processes *gw_processes_new(struct gw_source *source, const struct gw_options *options);

/* The relay has listed a process, whose path has `ust/pid/` in it. Returns whether it is read from there. */
bool gw_processes_take(struct gw_processes *processes, const char *path);

void gw_processes_tick(struct gw_processes *processes, uint64_t now_ms);

/* Reads what is on disk by now, and closes the traces. Accepts NULL. */
void gw_processes_free(struct gw_processes *processes, uint64_t now_ms);
