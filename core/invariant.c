#include "core/invariant.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void gw_invariant_broken(const char *condition, const char *file, int line)
{
    alarm(2); /* Standard error may be a pipe that nobody reads. */
    dprintf(STDERR_FILENO, "gapwatch: a fault in gapwatch itself, please report it: %s:%d: %s\n", file, line,
            condition);
    abort();
}
