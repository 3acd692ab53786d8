/* The event loop of the commands that run until they are stopped. */
#include "core/clock.h"
#include "monitor/app/app.h"
#include "monitor/output/diagnostics.h"

#include <malloc.h>
#include <signal.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define TICK_MS 200 /* As often as a relay is polled, at least. */
#define TICKS_PER_TRIM 100
#define MOMENT_MS_MAX 1500

struct run {
    struct gw_app app;
    const struct gw_work *work;
    uv_timer_t tick;
    uv_prepare_t before_wait;
    uv_check_t after_reading;
    uv_signal_t signals[2];
    uint64_t watchdog_us, next_sign_of_life_ms; /* For systemd. The first is 0 if it wants none. */
    uint64_t signalled_ms;                      /* Of a signal that is to stop it, or 0. */
    unsigned ticks;
    bool has_work, is_interrupted, is_stopped;
};

static void stop(struct run *run)
{
    if (run->is_stopped)
        return;
    run->is_stopped = true;
    run->app.analysis.is_stopping = true;
    run->app.interrupted_ms = run->signalled_ms ? run->signalled_ms : run->is_interrupted ? gw_monotonic_ms() : 0;
    sd_notify(0, "STOPPING=1");
    /* A second signal then ends the program at once. */
    for (size_t i = 0; i < GW_COUNT(run->signals); i++)
        uv_close((uv_handle_t *)&run->signals[i], NULL);
    if (run->has_work && run->work->stop)
        run->work->stop(run->work->ctx);
    gw_app_stop(&run->app);
    gw_subscribers_flush(&run->app.subscribers);
    uv_close((uv_handle_t *)&run->tick, NULL);
    uv_close((uv_handle_t *)&run->before_wait, NULL);
    uv_close((uv_handle_t *)&run->after_reading, NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct run *run = handle->data;
    const bool is_first = !run->is_interrupted;
    run->is_interrupted = true;
    if (!is_first)
        stop(run);
    else if (!run->work->on_signal || !run->work->on_signal(run->work->ctx))
        run->signalled_ms = gw_monotonic_ms();
}

static bool must_stop(struct run *run)
{
    bool may_wait = false;
    for (const struct gw_part *const *part = gw_parts; run->signalled_ms && *part; part++)
        may_wait |= (*part)->needs_a_moment && (*part)->needs_a_moment(&run->app);
    return run->signalled_ms && !(may_wait && gw_monotonic_ms() - run->signalled_ms < MOMENT_MS_MAX);
}

static void on_tick(uv_timer_t *tick)
{
    struct run *run = tick->data;
    uv_timer_start(tick, on_tick, gw_ms_to_beat(uv_now(tick->loop), TICK_MS), 0);
    /* What a burst or a merge in the store has freed would otherwise stay with the process for good. */
    if (++run->ticks % TICKS_PER_TRIM == 0)
        malloc_trim(0);
    if (run->work->tick)
        run->work->tick(run->work->ctx);
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->tick)
            (*part)->tick(&run->app, uv_now(tick->loop));
    if (run->watchdog_us && uv_now(tick->loop) >= run->next_sign_of_life_ms) {
        sd_notify(0, "WATCHDOG=1");
        run->next_sign_of_life_ms = uv_now(tick->loop) + run->watchdog_us / 4000;
    }
}

/* An alert leaves before the packet that raised it is analysed. */
static void after_reading(uv_check_t *handle)
{
    gw_subscribers_flush(&((struct run *)handle->data)->app.subscribers);
}

static void before_wait(uv_prepare_t *handle)
{
    struct run *run = handle->data;
    gw_subscribers_flush(&run->app.subscribers);
    if (must_stop(run) || (run->work->is_done && run->work->is_done(run->work->ctx)) ||
        gw_output_is_gone(&run->app.output))
        stop(run);
}

static void open_handles(struct run *run, uv_loop_t *loop)
{
    run->tick.data = run->before_wait.data = run->after_reading.data = run;
    uv_timer_init(loop, &run->tick);
    uv_timer_start(&run->tick, on_tick, TICK_MS, 0);
    uv_prepare_init(loop, &run->before_wait);
    uv_prepare_start(&run->before_wait, before_wait);
    uv_check_init(loop, &run->after_reading);
    uv_check_start(&run->after_reading, after_reading);
    for (size_t i = 0; i < GW_COUNT(run->signals); i++) {
        run->signals[i].data = run;
        uv_signal_init(loop, &run->signals[i]);
        uv_signal_start(&run->signals[i], on_signal, i ? SIGTERM : SIGINT);
    }
}

static void give_up(int number)
{
    (void)number;
    static const char message[] =
        "gapwatch: cannot start an event loop; the limit on open files, threads or memory may be too low\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(GW_EXIT_FAILED);
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

uv_loop_t *gw_app_loop(void)
{
    /* libuv aborts without a word if it cannot make its first pipe, or its threads, which the first work starts. */
    static uv_work_t first;
    struct sigaction usual;
    sigaction(SIGABRT, &(struct sigaction){ .sa_handler = give_up }, &usual);
    uv_loop_t *loop = uv_default_loop();
    if (!loop || uv_queue_work(loop, &first, do_nothing, NULL) < 0)
        give_up(0);
    sigaction(SIGABRT, &usual, NULL);
    return loop;
}

enum gw_exit_status gw_app_run(struct gw_options *options, const struct gw_work *work)
{
    struct run run = { .work = work };
    struct gw_error err = { 0 };
    if (gw_diagnostics_start(&err) < 0) {
        gw_say("%s", err.text);
        return GW_EXIT_FAILED;
    }
    uv_loop_t *loop = gw_app_loop();
    open_handles(&run, loop);
    run.has_work = gw_app_start(&run.app, options, loop, &err) == 0;
    const bool has_failed = !run.has_work || (work->start && work->start(work->ctx, &run.app, &err) < 0);
    if (has_failed) {
        gw_say("%s", err.text);
        stop(&run);
    } else {
        sd_watchdog_enabled(0, &run.watchdog_us);
        sd_notify(0, "READY=1");
    }
    uv_run(loop, UV_RUN_DEFAULT);
    const enum gw_exit_status status = run.has_work && work->finish ? work->finish(work->ctx) : GW_EXIT_CLEAN;
    const bool is_whole = gw_app_finish(&run.app);
    uv_loop_close(loop);
    if (has_failed || !is_whole)
        return GW_EXIT_FAILED;
    return run.is_interrupted && !work->judges_when_interrupted ? GW_EXIT_CLEAN : status;
}
