#include "fsm/kernel/account.h"

void gw_account_open(const struct gw_kernel *k, struct gw_account *account)
{
    const int64_t now_ns = k->context->now_ns;
    *account = (struct gw_account){ .begin_ns = now_ns,
                                    .waited_until_ns = GW_TIME_MIN,
                                    .may_wait_since_ns = GW_TIME_MAX,
                                    .dark_clock = gw_holes_clock(&k->dark, now_ns),
                                    .unnamed_clock = gw_holes_clock(&k->unnamed, now_ns) };
}

void gw_account_stretch(void *ctx, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns, bool is_certain)
{
    struct gw_account *account = &gw_thread_at(ctx, x->id)->account;
    if (!is_certain) {
        if (x->state == GW_RUNNING)
            account->guessed_ns = gw_add_ns(account->guessed_ns, end_ns - begin_ns);
        if (gw_instance_is_doubted(x) || x->state == GW_RUNNABLE)
            account->may_wait_since_ns = GW_MIN(account->may_wait_since_ns, begin_ns);
    } else if (x->state == GW_RUNNING) {
        account->on_ns += end_ns - begin_ns;
        gw_account_stop_waiting(account, begin_ns);
    } else {
        account->off_ns += end_ns - begin_ns;
        if (x->state == GW_RUNNABLE && begin_ns == account->waited_until_ns) {
            account->waited_until_ns = end_ns;
            int64_t *worst_ns = account->is_first_wait ? &account->first_certain_ns : &account->latency_certain_ns;
            *worst_ns = GW_MAX(*worst_ns, end_ns - account->woken_ns);
        }
    }
}

/* Whether events may be missing from the account that no hole accounts for. */
static bool is_unbounded(const struct gw_kernel *k, const struct gw_account *account)
{
    return account->is_unbounded || account->begin_ns < k->engines[GW_MODEL_THREAD].trusted_from_ns;
}

/* The most that the thread can have run for, beyond what is certain. */
static int64_t hidden_ns(const struct gw_kernel *k, const struct gw_account *account, int64_t span_ns)
{
    const int64_t now_ns = k->context->now_ns;
    const uint64_t open_ns = (uint64_t)GW_MAX(span_ns - account->on_ns - account->off_ns, 0);
    if (is_unbounded(k, account))
        return (int64_t)open_ns;
    const uint64_t unnamed_ns =
        account->may_be_unnamed ? gw_holes_clock(&k->unnamed, now_ns) - account->unnamed_clock : 0;
    const uint64_t unseen_ns = gw_add_saturated(gw_holes_clock(&k->dark, now_ns) - account->dark_clock, unnamed_ns);
    const uint64_t unrecorded_ns = (uint64_t)(now_ns - gw_kernel_recorded_until(k, GW_REC_SWITCH, now_ns));
    return (int64_t)GW_MIN(open_ns, gw_add_saturated(unseen_ns, unrecorded_ns));
}

void gw_account_report(struct gw_kernel *k, struct gw_thread *thread, bool is_last)
{
    struct gw_account *account = &thread->account;
    const struct gw_listener *listener = &k->context->opts.listener;
    const bool has_wakeups = k->enabled[k->wake_kind];
    struct gw_thread_totals totals = {
        .tid = thread->tid,
        .comm = thread->comm[0] ? thread->comm : NULL,
        .begin_ns = GW_MAX(account->begin_ns, k->context->begin_ns),
        .end_ns = k->context->now_ns,
        .has_exited = thread->life.state == GW_DEAD && thread->life.seen == GW_DEAD,
        .parent_tid = thread->parent,
        .cpu_min_ns = account->on_ns,
        .after_sleep_certain_ns = has_wakeups ? account->latency_certain_ns : -1,
        .after_sleep_possible_ns = has_wakeups ? GW_MAX(account->latency_possible_ns, account->latency_certain_ns) : -1,
    };
    if (has_wakeups && is_unbounded(k, account))
        totals.after_sleep_possible_ns = GW_MAX(totals.after_sleep_possible_ns, totals.end_ns - totals.begin_ns);
    const int64_t first_possible_ns = GW_MAX(account->first_possible_ns, account->first_certain_ns);
    totals.latency_certain_ns = has_wakeups ? GW_MAX(totals.after_sleep_certain_ns, account->first_certain_ns) : -1;
    totals.latency_possible_ns = has_wakeups ? GW_MAX(totals.after_sleep_possible_ns, first_possible_ns) : -1;
    totals.is_presumed_gone = is_last && !totals.has_exited;
    totals.cpu_max_ns = account->on_ns + hidden_ns(k, account, totals.end_ns - totals.begin_ns);
    const int64_t expected_ns = gw_add_ns(account->on_ns, account->guessed_ns);
    totals.cpu_estimate_ns = GW_CLAMP(expected_ns, totals.cpu_min_ns, totals.cpu_max_ns);
    if (listener->on_thread && (totals.cpu_max_ns || totals.latency_possible_ns > 0))
        listener->on_thread(listener->ctx, &totals);

    const struct gw_account old = *account;
    gw_account_open(k, account);
    account->woken_ns = old.woken_ns;
    account->is_first_wait = old.is_first_wait;
    account->waited_until_ns = old.waited_until_ns;
    account->may_wait_since_ns = old.may_wait_since_ns;
    account->may_be_unnamed = old.may_be_unnamed && !thread->life.is_sure;
}
