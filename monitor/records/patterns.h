/* The shell patterns with which people choose sources and threads. */
#pragma once

#include "fsm/finding.h"

#include <fnmatch.h>
#include <string.h>

/* A name matches itself, whatever brackets or backslashes it has. */
static inline bool gw_name_matches(const char *pattern, const char *name)
{
    if (pattern[0] != name[0] && !strchr("*?[\\", pattern[0]))
        return false;
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* The kernel keeps only the start of a long name, so a program's full name matches too. */
static inline bool gw_comm_matches(const char *pattern, const char *comm)
{
    return gw_name_matches(pattern, comm) ||
           (strlen(comm) == GW_COMM_BYTES - 1 && strncmp(pattern, comm, GW_COMM_BYTES - 1) == 0);
}
