#include "monitor/answers/why/wakers.h"

#include <fnmatch.h>

#define PIECES_MAX 4096 /* Of one stay. */
#define LINUX_EAGAIN 11
#define LINUX_ETIMEDOUT 110

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

static bool has_timed_out(const char *call, int64_t result)
{
    static const char *const give_0[] = { "*nanosleep*", "poll",       "ppoll*",       "*select",
                                          "pselect6*",   "epoll_wait", "epoll_pwait*", NULL };
    static const char *const give_eagain[] = { "rt_sigtimedwait*", "semtimedop*", NULL };
    static const char *const give_etimedout[] = { "futex*", "mq_timed*", NULL };
    return (result == 0 && matches_any(call, give_0)) || (result == -LINUX_EAGAIN && matches_any(call, give_eagain)) ||
           (result == -LINUX_ETIMEDOUT && matches_any(call, give_etimedout));
}

/* How certain it is that a wake-up was the time-out of the thread's call. GW_UNKNOWN if it does not seem so. */
static enum gw_certainty find_time_out(struct gw_lanes *lanes, int64_t tid, int64_t woken_ns)
{
    struct gw_piece call = gw_lanes_at(lanes, GW_MODEL_SYSCALL, tid, woken_ns);
    enum gw_certainty certainty = call.certainty;
    for (size_t left = PIECES_MAX; left && call.state == GW_INSIDE && !(call.edges & GW_STAY_ENDS); left--) {
        const struct gw_piece next = gw_lanes_at(lanes, GW_MODEL_SYSCALL, tid, call.end_ns);
        if (!gw_piece_continues(&call, &next))
            break;
        call = next;
        certainty = gw_least_certain(certainty, call.certainty);
    }
    if (!call.has_result || !call.name || !has_timed_out(call.name, call.result))
        return GW_UNKNOWN;
    /* A call can sleep several times, and only its last sleep is ended by the timer. */
    for (int64_t at_ns = woken_ns; at_ns < call.end_ns;) {
        const struct gw_piece piece = gw_lanes_at(lanes, GW_MODEL_THREAD, tid, at_ns);
        if (piece.state == GW_BLOCKED)
            return GW_UNKNOWN;
        certainty = gw_least_certain(certainty, piece.is_absent ? GW_CERTAIN : piece.certainty);
        at_ns = piece.end_ns;
    }
    return certainty;
}

/* Drivers choose these names, so they only suggest the device. */
static enum gw_device guess_device(const char *irq)
{
    static const char *const disks[] = {
        "nvme*", "ahci*", "ata_*", "virtio*-req*", "mmc*", "mpt3sas*", "megasas*", NULL
    };
    static const char *const networks[] = { "eth*",       "en[opsx]*", "virtio*-input*", "virtio*-output*",
                                            "mlx5_comp*", "iwlwifi*",  "*-TxRx-*",       NULL };
    return matches_any(irq, disks) ? GW_DEVICE_DISK : matches_any(irq, networks) ? GW_DEVICE_NETWORK : GW_DEVICE_NONE;
}

/* The name that a thread had at a time when it was on a CPU, or NULL. */
static const char *comm_on_cpu(struct gw_lanes *lanes, int64_t tid, int64_t time_ns)
{
    return tid > 0 ? gw_lanes_at(lanes, GW_MODEL_THREAD, tid, time_ns).comm : NULL;
}

struct gw_why_waker gw_waker_of_wait(struct gw_lanes *lanes, int64_t tid, const struct gw_piece *wait)
{
    struct gw_waker waker = wait->causes.waker;
    if (!waker.kind)
        return (struct gw_why_waker){ 0 };
    /* The timer's interrupt is often not traced, and then looks like whatever it has interrupted. */
    const enum gw_certainty time_out = gw_is_known(waker.certainty) || wait->wait == GW_WAIT_FIRST_RUN
                                           ? GW_UNKNOWN
                                           : find_time_out(lanes, tid, wait->begin_ns);
    if (time_out != GW_UNKNOWN) {
        waker = (struct gw_waker){ GW_WAKER_TIMER, waker.tid, waker.cpu, waker.time_ns, .certainty = time_out };
    } else if (waker.kind == GW_WAKER_IRQ && waker.name && !waker.device && guess_device(waker.name)) {
        waker.device = guess_device(waker.name);
        waker.certainty = gw_least_certain(waker.certainty, GW_INFERRED);
    }
    return (struct gw_why_waker){ waker,
                                  waker.kind == GW_WAKER_THREAD ? comm_on_cpu(lanes, waker.tid, waker.time_ns) : NULL };
}

struct gw_why_waker gw_waker_of_sleep(struct gw_lanes *lanes, int64_t tid, const struct gw_piece *sleep)
{
    struct gw_piece piece = *sleep;
    enum gw_certainty certainty = GW_CERTAIN;
    for (size_t left = PIECES_MAX; left && piece.state == GW_BLOCKED; left--) {
        certainty = gw_least_certain(certainty, piece.certainty);
        piece = gw_lanes_at(lanes, GW_MODEL_THREAD, tid, piece.end_ns);
    }
    struct gw_why_waker woken_by = gw_waker_of_wait(lanes, tid, &piece);
    /* A gap may hide an earlier wake-up. */
    woken_by.waker.certainty = gw_least_certain(woken_by.waker.certainty, certainty);
    return woken_by;
}
