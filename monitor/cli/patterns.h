/* The shell patterns with which people choose threads. */
#pragma once

#include "fsm/finding.h"

#include <fnmatch.h>
#include <string.h>

/* The kernel keeps only the start of a long name, so a program's full name matches too. */
static inline bool gw_comm_matches(const char *pattern, const char *comm)
{
    return fnmatch(pattern, comm, 0) == 0 ||
           (strlen(comm) == GW_COMM_BYTES - 1 && strncmp(pattern, comm, GW_COMM_BYTES - 1) == 0);
}
