#include "monitor/output/diagnostics.h"

#include "core/clock.h"
#include "core/text.h"

#include <stdio.h>
#include <unistd.h>

#define QUEUE_BYTES (256u << 10)
#define FINISH_MS 600

/* It is never freed, since a thread that has been given up on may still speak. */
static struct gw_pump *pump;

int gw_diagnostics_start(struct gw_error *err)
{
    struct gw_line_file file = { .fd = STDERR_FILENO };
    gw_line_file_open(&file);
    pump = pump ? pump : gw_pump_new(&file, QUEUE_BYTES, err);
    gw_say_through(gw_diagnostics_write);
    return pump ? 0 : -1;
}

void gw_diagnostics_finish(void)
{
    if (pump)
        gw_pump_drain(pump, gw_monotonic_ms() + FINISH_MS, UINT64_MAX);
}

struct gw_pump_status gw_diagnostics_status(void)
{
    return pump ? gw_pump_status(pump) : (struct gw_pump_status){ 0 };
}

void gw_diagnostics_write(const char *lines, size_t len)
{
    if (pump)
        gw_pump_add(pump, lines, len);
    else
        fwrite(lines, 1, len, stderr);
}
