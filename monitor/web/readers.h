/* The few readers of the store that all clients share. Their number bounds the CPU and memory that clients can take. */
#pragma once

#include "monitor/store/reader.h"

#include <pthread.h>
#include <semaphore.h>

#define GW_READERS_MAX 3

struct gw_readers {
    const char *path;
    sem_t available;
    pthread_mutex_t lock;
    struct gw_store_reader *idle[GW_READERS_MAX];
    size_t idle_count;
};

void gw_readers_init(struct gw_readers *readers, const char *path); /* Borrows the path. */
void gw_readers_fini(struct gw_readers *readers);

/* Waits for a turn, but not for ever. NULL on failure. */
struct gw_store_reader *gw_readers_take(struct gw_readers *readers, struct gw_error *err);
void gw_readers_return(struct gw_readers *readers, struct gw_store_reader *reader);
