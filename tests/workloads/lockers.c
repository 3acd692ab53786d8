/* Threads that use mutexes in every ordinary way. It prints the address of the one that they fight over.
 *
 *   lockers ROUNDS */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define THREADS 4

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static long rounds;

static void lock_twice(pthread_mutex_t *mutex)
{
    for (int i = 0; i < 2; i++)
        pthread_mutex_lock(mutex);
    for (int i = 0; i < 2; i++)
        pthread_mutex_unlock(mutex);
}

static void *work(void *unused)
{
    const struct timespec past = { 0 };
    for (long round = 0; round < rounds; round++) {
        pthread_mutex_lock(&contended);
        sched_yield();
        pthread_mutex_unlock(&contended);
        if (pthread_mutex_trylock(&other) == 0) {
            pthread_cond_timedwait(&never, &other, &past);
            pthread_mutex_unlock(&other);
        }
        if (pthread_mutex_timedlock(&other, &past) == 0)
            pthread_mutex_unlock(&other);
        lock_twice(&recursive);
        lock_twice(&checked);
    }
    return unused;
}

int main(int argc, char **argv)
{
    rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ju\n", (uintmax_t)(uintptr_t)&contended);
    return 0;
}
