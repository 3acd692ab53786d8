/* Each thread's CPU time and worst wake-up latency within a window, between hard bounds.
 *
 * The `thread` records that lie inside the window are added up. Intervals give the rest: the part of a record that
 * crosses the window's edge, and time that no period has reported on yet, or ever will, after a crash. */
#pragma once

#include "monitor/answers/query.h"

struct gw_thread_account {
    const struct gw_stored_trace *trace;
    struct gw_thread_totals totals; /* Its times are those of the record with the worst latency. comm is not set. */
    char comm[GW_COMM_BYTES + 1];
    int64_t exit_ns;  /* GW_TIME_MAX while it lives. */
    uint32_t earlier; /* The thread that had its id before. */
    int64_t born_ns;  /* When that one exited, or GW_TIME_MIN. */
    bool shares_id;   /* With another thread, and has yet to be measured apart from it. */
};

struct gw_thread_accounts {
    struct gw_thread_account *at;
    size_t len, cap;
};

/* Appends one for each thread that the query's filter may take. Names are left for the caller to match, since a thread
 * that changes its name must still be counted in full. */
int gw_accounts_add(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err);

/* The same, with only the CPU time on the filter's CPUs. */
int gw_accounts_add_on_cpus(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err);

/* When the worst certain wait began. GW_TIME_MIN if there was none, or the intervals no longer tell. */
int gw_account_find_wait(const struct gw_query *query, const struct gw_thread_account *account, int64_t *woken_ns,
                         struct gw_error *err);
