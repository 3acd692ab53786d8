/* A pool of threads that does its jobs in bursts, and says exactly how many events it emitted.
 *
 *   worker-pool WORKERS BURSTS JOBS_PER_BURST PAUSE_MS [gated]
 *
 * A gated pool prints "ready" once it has registered with the session daemon, and begins when it reads a line.
 * SIGUSR1 makes it skip the jobs that are left: to kill it within an event would block its buffer for good.
 * It exits when its standard input ends, so the caller decides how long its buffers live. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/workloads/pool_events.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORKERS_MAX 64
#define STATUS_BUSY 16

static long bursts, jobs, pause_ms;
static pthread_barrier_t together;
static atomic_bool is_ending;

static void end_early(int number)
{
    (void)number;
    is_ending = true;
}

static long run_job(long job)
{
    const int is_refused = job % 7 == 6;
    lttng_ust_tracepoint(pool, job_start, job);
    if (is_refused) {
        lttng_ust_tracepoint(pool, job_end, job, STATUS_BUSY);
        lttng_ust_tracepoint(pool, job_retry, job);
    }
    lttng_ust_tracepoint(pool, job_end, job, 0);
    return is_refused ? 4 : 2;
}

static void *work(void *emitted)
{
    long count = 0, job = 0;
    for (long burst = 0; burst < bursts; burst++) {
        pthread_barrier_wait(&together);
        for (long i = 0; i < jobs && !is_ending; i++)
            count += run_job(job++);
        if (!is_ending)
            usleep((useconds_t)(1000 * pause_ms));
    }
    *(long *)emitted = count;
    return NULL;
}

int main(int argc, char **argv)
{
    const long workers = argc == 5 || argc == 6 ? strtol(argv[1], NULL, 10) : 0;
    if (workers < 1 || workers > WORKERS_MAX) {
        fputs("usage: worker-pool WORKERS BURSTS JOBS_PER_BURST PAUSE_MS [gated]\n", stderr);
        return 2;
    }
    signal(SIGUSR1, end_early);
    bursts = strtol(argv[2], NULL, 10);
    jobs = strtol(argv[3], NULL, 10);
    pause_ms = strtol(argv[4], NULL, 10);
    if (argc == 6 && (puts("ready") == EOF || fflush(stdout) == EOF || getchar() == EOF))
        return 1;
    const long counts[] = { bursts, jobs };
    lttng_ust_tracepoint(pool, setup, "worker \"pool\"", (int)workers, (double)pause_ms / 1000, counts);

    pthread_t threads[WORKERS_MAX];
    long emitted[WORKERS_MAX], total = 0;
    pthread_barrier_init(&together, NULL, (unsigned)workers);
    for (long i = 0; i < workers; i++)
        if (pthread_create(&threads[i], NULL, work, &emitted[i]) != 0)
            return 1;
    for (long i = 0; i < workers; i++) {
        pthread_join(threads[i], NULL);
        total += emitted[i];
    }
    printf("%ld\n", total);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
