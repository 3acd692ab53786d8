/* Worker threads. */
#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals, so that the loop gets them all. Returns 0 or an errno. */
int gw_thread_spawn(pthread_t *thread, void *(*run)(void *arg), void *arg);
