#include "monitor/output/writer.h"

#include "core/clock.h"
#include "core/queue.h"
#include "monitor/format/words.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUEUE_BYTES (10u << 20)
#define CROWDED_BYTES (8u << 20)
#define WAIT_MS_MAX 1000
#define BYTES_PER_US 20 /* A disk or a reader that takes 20 MB/s misses nothing. */
#define SOLE_BYTES_PER_US 2
#define IDLE_US_PER_MS 100    /* Credit also comes back with time. */
#define STOP_PATIENCE_MS 2000 /* After a signal, a reader that takes nothing for so long is given up on. */
#define END_PATIENCE_MS 10000

const char *gw_writer_explain(int fault)
{
    return fault == EPIPE   ? "its reader has closed it"
           : fault == ENXIO ? "nobody has it open to read"
                            : strerror(fault);
}

static bool is_pipe(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

int gw_writer_open_rotating(struct gw_writer *writer, const char *path, struct gw_rotation rotation, bool in_background,
                            struct gw_error *err)
{
    struct gw_line_file file = { path ? gw_strdup(path) : NULL, path ? -1 : STDOUT_FILENO, rotation, !in_background };
    *writer = (struct gw_writer){ .credit_us = WAIT_MS_MAX * 1000 };
    const int fault = gw_line_file_open(&file);
    const bool is_usable = !fault || (fault == ENXIO && is_pipe(path));
    if (!is_usable)
        gw_error_add(err, "cannot append to \"%s\": %s", path, strerror(fault));
    if (!is_usable || (in_background && !(writer->pump = gw_pump_new(&file, QUEUE_BYTES, err)))) {
        gw_line_file_close(&file);
        return -1;
    }
    if (!in_background)
        writer->file = file;
    writer->name = path ? path : "standard output";
    writer->is_terminal = isatty(file.fd);
    return 0;
}

int gw_writer_open(struct gw_writer *writer, const char *path, bool in_background, struct gw_error *err)
{
    return gw_writer_open_rotating(writer, path, (struct gw_rotation){ 0 }, in_background, err);
}

static void write_now(struct gw_writer *writer)
{
    if (writer->is_terminal)
        gw_clear_status();
    int fault = 0;
    for (size_t at = 0; at < writer->buffer.len && !fault;)
        fault = gw_line_file_write(&writer->file, writer->buffer.at, writer->buffer.len, &at);
    if (fault && !writer->fault && (fault != EPIPE || writer->file.path))
        gw_say("cannot write to %s: %s; records are dropped for as long as that lasts", writer->name, strerror(fault));
    if (fault)
        writer->fault = fault;
}

/* A backlog is read in a burst, faster than most readers can take it. So a reader that is slow but at work is waited
 * for, out of a credit that keeps alerts prompt. */
static bool make_room(struct gw_writer *writer)
{
    const struct gw_pump_status status = gw_pump_status(writer->pump);
    const uint64_t now_ms = gw_monotonic_ms();
    const uint64_t earned_us = (now_ms - writer->credited_ms) * IDLE_US_PER_MS +
                               writer->buffer.len / (writer->is_sole ? SOLE_BYTES_PER_US : BYTES_PER_US);
    writer->credit_us = GW_MIN(writer->credit_us + earned_us, WAIT_MS_MAX * 1000);
    writer->credited_ms = now_ms;
    const uint64_t deadline_ms = GW_MIN(now_ms + writer->credit_us / 1000, status.moved_ms + WAIT_MS_MAX);
    const bool has_room = gw_pump_await_room(writer->pump, CROWDED_BYTES, status.fault ? 0 : deadline_ms);
    writer->credit_us -= GW_MIN(writer->credit_us, (gw_monotonic_ms() - now_ms) * 1000);
    return has_room;
}

void gw_writer_flush(struct gw_writer *writer)
{
    if (!writer->buffer.len) {
        writer->is_crowded = writer->is_crowded && !gw_pump_await_room(writer->pump, CROWDED_BYTES, 0);
    } else if (writer->pump) {
        writer->is_crowded = !make_room(writer);
        gw_pump_add(writer->pump, writer->buffer.at, writer->buffer.len);
    } else {
        write_now(writer);
    }
    writer->buffer.len = 0;
}

void gw_writer_reopen(struct gw_writer *writer)
{
    if (writer->pump)
        gw_pump_reopen(writer->pump);
}

struct gw_pump_status gw_writer_status(const struct gw_writer *writer)
{
    struct gw_pump_status status =
        writer->pump ? gw_pump_status(writer->pump) : (struct gw_pump_status){ .fault = writer->fault };
    status.dropped += writer->skipped;
    return status;
}

bool gw_writer_close_by(struct gw_writer *writer, uint64_t deadline_ms)
{
    if (!writer->name)
        return true;
    if (writer->pump && writer->buffer.len)
        gw_pump_add(writer->pump, writer->buffer.at, writer->buffer.len);
    else if (writer->buffer.len)
        write_now(writer);
    free(writer->buffer.at);
    const uint64_t patience_ms = deadline_ms != GW_NEVER ? STOP_PATIENCE_MS
                                 : writer->is_sole       ? GW_NEVER
                                                         : END_PATIENCE_MS;
    const bool is_drained = !writer->pump || gw_pump_drain(writer->pump, deadline_ms, patience_ms);
    const struct gw_pump_status status = gw_writer_status(writer);
    const uint64_t missed = status.dropped + status.waiting;
    if (missed)
        gw_say("%s never reached %s: %s", gw_words_counted(missed, "record").text, writer->name,
               status.fault ? gw_writer_explain(status.fault) : "it did not take them in time");
    const int fault = !writer->pump ? gw_line_file_close(&writer->file) : is_drained ? gw_pump_free(writer->pump) : 0;
    if (fault && !status.fault)
        gw_say("cannot write to %s: %s", writer->name, strerror(fault));
    return !missed && !status.fault && !fault;
}

bool gw_writer_close(struct gw_writer *writer)
{
    return gw_writer_close_by(writer, GW_NEVER);
}
