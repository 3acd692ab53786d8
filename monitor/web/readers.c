#include "monitor/web/readers.h"

#include <errno.h>
#include <time.h>

#define PATIENCE_S 10

void gw_readers_init(struct gw_readers *readers, const char *path)
{
    *readers = (struct gw_readers){ .path = path, .lock = PTHREAD_MUTEX_INITIALIZER };
    sem_init(&readers->available, 0, GW_READERS_MAX);
}

void gw_readers_fini(struct gw_readers *readers)
{
    while (readers->idle_count)
        gw_store_close(readers->idle[--readers->idle_count]);
    sem_destroy(&readers->available);
}

struct gw_store_reader *gw_readers_take(struct gw_readers *readers, struct gw_error *err)
{
    const struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE_S };
    while (sem_timedwait(&readers->available, &deadline) < 0) {
        if (errno != EINTR) {
            gw_error_add(err, "too many requests are waiting for the store");
            return NULL;
        }
    }
    pthread_mutex_lock(&readers->lock);
    struct gw_store_reader *reader = readers->idle_count ? readers->idle[--readers->idle_count] : NULL;
    pthread_mutex_unlock(&readers->lock);
    if (!reader && !(reader = gw_store_open(readers->path, err)))
        sem_post(&readers->available);
    return reader;
}

void gw_readers_return(struct gw_readers *readers, struct gw_store_reader *reader)
{
    pthread_mutex_lock(&readers->lock);
    readers->idle[readers->idle_count++] = reader;
    pthread_mutex_unlock(&readers->lock);
    sem_post(&readers->available);
}
