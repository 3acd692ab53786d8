/* Each thread's CPU time and worst wake-up latency, between hard bounds. */
#pragma once

#include "fsm/kernel/state.h"

/* Starts an empty account now. */
void gw_account_open(const struct gw_kernel *k, struct gw_account *account);

/* The engine's hook for every stretch of a thread's timeline. */
void gw_account_stretch(void *ctx, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns, bool is_certain);

/* Reports on the time up to now, unless the thread cannot have run in it. Its timeline must have been flushed. */
void gw_account_report(struct gw_kernel *k, struct gw_thread *thread, bool is_last);

/* Any wait that the thread was in is over by this time. */
GW_INLINE void gw_account_stop_waiting(struct gw_account *account, int64_t time_ns)
{
    /* Where a first wait is not certain throughout, a wait after a sleep can hide in it. */
    if (GW_UNLIKELY(account->is_first_wait) && account->waited_until_ns == time_ns)
        account->first_possible_ns = GW_MAX(time_ns - account->may_wait_since_ns, 0);
    else
        account->latency_possible_ns = GW_MAX(account->latency_possible_ns, time_ns - account->may_wait_since_ns);
    account->is_first_wait = false;
    account->may_wait_since_ns = GW_TIME_MAX;
}

/* The thread has had a recorded wake-up, which is known to have ended a sleep if was_asleep. */
GW_INLINE void gw_account_wake(const struct gw_kernel *k, struct gw_account *account, bool was_asleep)
{
    const int64_t now_ns = k->context->now_ns;
    /* A thread is only woken again after it has run, so an earlier wait ended out of sight. */
    if (GW_UNLIKELY(account->may_wait_since_ns != GW_TIME_MAX)) {
        const int64_t hidden_until_ns = GW_MAX(gw_holes_until(&k->dark, now_ns), gw_holes_until(&k->holes, now_ns));
        if (hidden_until_ns < account->may_wait_since_ns)
            return;
        gw_account_stop_waiting(account, hidden_until_ns);
    }
    account->may_wait_since_ns = now_ns;
    if (was_asleep)
        account->woken_ns = account->waited_until_ns = now_ns;
}
