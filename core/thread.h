/* Worker threads. */
#pragma once

#include "core/base.h"

#include <pthread.h>

/* Starts a thread that takes no signals, so that the loop gets them all. Returns 0 or an errno. */
int gw_thread_spawn(pthread_t *thread, void *(*run)(void *arg), void *arg);

/* Waits for its end until a deadline on gw_monotonic_ms, or for ever with UINT64_MAX. Returns false if it is still
 * running, and then detaches it. */
bool gw_thread_join_by(pthread_t thread, uint64_t deadline_ms);
