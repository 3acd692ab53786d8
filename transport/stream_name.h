/* LTTng names a stream CHANNEL_CPU, and its files CHANNEL_CPU_NUMBER when they rotate. */
#pragma once

#include "core/base.h"

#include <stdlib.h>

/* Takes a final `_NUMBER` off the first *len bytes of a name. Returns the number, or GW_NONE if there is none. */
static inline uint32_t gw_name_take_number(const char *name, size_t *len)
{
    size_t at = *len;
    while (at && name[at - 1] >= '0' && name[at - 1] <= '9')
        at--;
    if (at < 2 || at == *len || *len - at > 9 || name[at - 1] != '_')
        return GW_NONE;
    *len = at - 1;
    return (uint32_t)strtoul(name + at, NULL, 10);
}
