/* Finds what a thread was doing at an instant. */
#pragma once

#include "monitor/answers/why/why.h"

/* Widens a brief span of the kernel's trace to the whole of the run or the wait that begins in it, or else that holds
 * it. A sleep goes on until the thread runs again. Sets *is_wakeup if that is a wake-up latency, and else *what, to
 * words or NULL. The span becomes empty if the thread has no state then. */
int gw_around_find(const struct gw_why_input *input, struct gw_why_span *span, const char **what, bool *is_wakeup,
                   struct gw_error *err);
