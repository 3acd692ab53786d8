#include "monitor/process/spawn.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

static mode_t users_mask;
static _Thread_local bool is_spawning;

/* In the child, because a umask is shared with threads that may be creating files. */
static void after_fork(void)
{
    if (is_spawning)
        umask(users_mask);
}

void gw_make_files_private(void)
{
    users_mask = umask(S_IRWXG | S_IRWXO);
    pthread_atfork(NULL, NULL, after_fork);
}

int gw_spawn(uv_loop_t *loop, uv_process_t *process, const uv_process_options_t *options)
{
    is_spawning = true;
    const int rc = uv_spawn(loop, process, options);
    is_spawning = false;
    return rc;
}
