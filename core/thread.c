#include "core/thread.h"

#include "core/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>

int gw_thread_spawn(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    const int fault = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return fault;
}

/* It polls, since pthread_timedjoin_np follows the wall clock and ThreadSanitizer does not know pthread_clockjoin_np.
 */
bool gw_thread_join_by(pthread_t thread, uint64_t deadline_ms)
{
    if (deadline_ms == UINT64_MAX)
        return pthread_join(thread, NULL) == 0;
    while (pthread_tryjoin_np(thread, NULL) == EBUSY) {
        if (gw_monotonic_ms() >= deadline_ms) {
            pthread_detach(thread);
            return false;
        }
        poll(NULL, 0, 5);
    }
    return true;
}
