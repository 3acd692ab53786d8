#include "monitor/commands/commands.h"
#include "monitor/commands/relay.h"

#include <stdlib.h>
#include <sys/stat.h>

#define TICK_MS 250

struct watch {
    struct gw_output output;
    struct gw_analysis analysis;
    GW_VECTOR(struct gw_relay *) relays;
    uv_timer_t tick;
    uv_prepare_t before_wait;
    uv_check_t after_reading;
    uv_signal_t signals[2];
    bool is_interrupted, is_stopped;
};

static void stop(struct watch *watch)
{
    if (watch->is_stopped)
        return;
    watch->is_stopped = true;
    /* A second signal then ends the program at once, should an output be stuck. */
    for (size_t i = 0; i < GW_COUNT(watch->signals); i++)
        uv_close((uv_handle_t *)&watch->signals[i], NULL);
    for (size_t i = 0; i < watch->relays.len; i++)
        gw_relay_stop(watch->relays.at[i]);
    uv_close((uv_handle_t *)&watch->tick, NULL);
    uv_close((uv_handle_t *)&watch->before_wait, NULL);
    uv_close((uv_handle_t *)&watch->after_reading, NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct watch *watch = handle->data;
    watch->is_interrupted = true;
    stop(watch);
}

static void on_tick(uv_timer_t *tick)
{
    const struct watch *watch = tick->data;
    for (size_t i = 0; i < watch->relays.len; i++)
        gw_relay_tick(watch->relays.at[i]);
}

/* An alert leaves before the packet that raised it is analysed. */
static void after_reading(uv_check_t *handle)
{
    gw_output_flush(&((struct watch *)handle->data)->output);
}

static void before_wait(uv_prepare_t *handle)
{
    struct watch *watch = handle->data;
    gw_output_flush(&watch->output);
    bool is_done = true;
    for (size_t i = 0; i < watch->relays.len; i++)
        is_done &= gw_relay_is_done(watch->relays.at[i]);
    if (is_done || gw_output_is_gone(&watch->output))
        stop(watch);
}

static int parse_urls(const struct gw_options *options, struct gw_url *urls, struct gw_error *err)
{
    for (size_t i = 0; i < options->operands.len; i++) {
        const char *operand = options->operands.at[i];
        struct stat status;
        if (stat(operand, &status) == 0 && S_ISDIR(status.st_mode))
            return GW_FAIL(err, "\"%s\" is a folder, and watch follows a relay; use \"gapwatch analyze\"", operand);
        if (gw_url_parse(operand, &urls[i], err) < 0)
            return -1;
    }
    return 0;
}

static void start(struct watch *watch, uv_loop_t *loop, const struct gw_options *options, const struct gw_url *urls)
{
    for (size_t i = 0; i < options->operands.len; i++) {
        size_t at = 0;
        while (at < watch->relays.len && !gw_relay_add_url(watch->relays.at[at], &urls[i]))
            at++;
        if (at == watch->relays.len)
            *GW_PUSH(watch->relays) =
                gw_relay_new(&(struct gw_relay_opts){ loop, options, &watch->analysis }, &urls[i]);
    }
    watch->tick.data = watch->before_wait.data = watch->after_reading.data = watch;
    uv_timer_init(loop, &watch->tick);
    uv_timer_start(&watch->tick, on_tick, TICK_MS, TICK_MS);
    uv_prepare_init(loop, &watch->before_wait);
    uv_prepare_start(&watch->before_wait, before_wait);
    uv_check_init(loop, &watch->after_reading);
    uv_check_start(&watch->after_reading, after_reading);
    for (size_t i = 0; i < GW_COUNT(watch->signals); i++) {
        watch->signals[i].data = watch;
        uv_signal_init(loop, &watch->signals[i]);
        uv_signal_start(&watch->signals[i], on_signal, i ? SIGTERM : SIGINT);
    }
}

enum gw_exit_status gw_watch(struct gw_options *options)
{
    struct watch watch = { .analysis = options->analysis };
    struct gw_url *urls = gw_alloc(options->operands.len, sizeof *urls);
    struct gw_error err = { 0 };
    options->output.in_background = true;
    if (parse_urls(options, urls, &err) < 0 || gw_output_open(&watch.output, &options->output, &err) < 0) {
        gw_say("%s", err.text);
        free(urls);
        return GW_EXIT_FAILED;
    }
    watch.analysis.output = &watch.output;
    start(&watch, uv_default_loop(), options, urls);
    free(urls);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    uv_loop_close(uv_default_loop());

    enum gw_exit_status status = GW_EXIT_CLEAN;
    for (size_t i = 0; i < watch.relays.len; i++) {
        const enum gw_exit_status of_relay = gw_relay_free(watch.relays.at[i]);
        status = watch.is_interrupted ? status : GW_MAX(status, of_relay);
    }
    free(watch.relays.at);
    return gw_output_close(&watch.output) ? status : GW_EXIT_FAILED;
}
