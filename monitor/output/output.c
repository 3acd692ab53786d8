#include "monitor/output/output.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool wants_colour(void)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(no_colour && no_colour[0]) && !(terminal && strcmp(terminal, "dumb") == 0);
}

int gw_output_open(struct gw_output *output, const struct gw_output_opts *opts, struct gw_error *err)
{
    *output = (struct gw_output){ .opts = *opts };
    output->opts.style.has_colour = wants_colour();
    output->opts.log_records = opts->log_path ? opts->log_records : 0;
    if (opts->log_path &&
        gw_writer_open_rotating(&output->log, opts->log_path, opts->rotation, opts->in_background, err) < 0)
        return -1;
    const int rc = gw_writer_open(&output->out, NULL, opts->in_background, err);
    output->out.is_sole = !opts->log_path && !opts->has_others;
    return rc;
}

bool gw_output_close(struct gw_output *output, uint64_t deadline_ms)
{
    free(output->taps.at);
    gw_output_flush(output); /* So that neither waits for the other. */
    const bool is_logged = gw_writer_close_by(&output->log, deadline_ms);
    return gw_writer_close_by(&output->out, deadline_ms) && is_logged;
}

void gw_output_add_tap(struct gw_output *output, const struct gw_tap *tap)
{
    if (tap->records >> GW_OUT_INTERVAL & 1)
        output->sole_interval_tap = gw_output_wants(output, GW_OUT_INTERVAL) ? (struct gw_tap){ 0 } : *tap;
    *GW_PUSH(output->taps) = *tap;
    output->tapped_records |= tap->records;
}

void gw_output_remove_taps(struct gw_output *output, const void *ctx)
{
    for (size_t i = 0; i < output->taps.len; i++)
        if (output->taps.at[i].ctx == ctx)
            output->taps.at[i].records = 0;
    if (output->sole_interval_tap.ctx == ctx)
        output->sole_interval_tap = (struct gw_tap){ 0 };
}

static bool has_room(struct gw_writer *writer, enum gw_record_type type)
{
    const bool is_skipped = GW_UNLIKELY(writer->is_crowded) && GW_BULK_RECORDS >> type & 1;
    writer->skipped += is_skipped;
    return !is_skipped;
}

GW_APART void send_to_all(struct gw_output *output, enum gw_record_type type, const struct gw_origin *origin,
                          const void *record)
{
    for (size_t i = 0; i < output->taps.len; i++)
        if (output->taps.at[i].records >> type & 1)
            output->taps.at[i].on_record(output->taps.at[i].ctx, type, origin, record);
    const void *logged = output->opts.log_records >> type & 1 ? record : NULL;
    if (logged && output->log_filter.admit)
        logged = output->log_filter.admit(output->log_filter.ctx, type, origin, record);
    if (logged && has_room(&output->log, type)) {
        gw_format_json(&output->log.buffer, type, origin, logged);
        gw_writer_added(&output->log);
    }
    if (!(output->opts.records >> type & 1) || !has_room(&output->out, type))
        return;
    if (output->opts.is_json)
        gw_format_json(&output->out.buffer, type, origin, record);
    else
        gw_format_human(&output->out.buffer, &output->opts.style, type, origin, record);
    gw_writer_added(&output->out);
}

void gw_output_record(struct gw_output *output, enum gw_record_type type, const struct gw_origin *origin,
                      const void *record)
{
    const struct gw_tap *tap = &output->sole_interval_tap;
    if (type == GW_OUT_INTERVAL && tap->on_record)
        tap->on_record(tap->ctx, type, origin, record);
    else
        send_to_all(output, type, origin, record);
}

void gw_output_flush(struct gw_output *output)
{
    gw_writer_flush(&output->out);
    gw_writer_flush(&output->log);
}

void gw_output_reopen(struct gw_output *output)
{
    gw_writer_reopen(&output->log);
}

bool gw_output_is_gone(const struct gw_output *output)
{
    const int fault = output->out.is_sole ? gw_writer_status(&output->out).fault : 0;
    /* In the background, a full disk is waited out. */
    return fault && (!output->opts.in_background || (fault != ENOSPC && fault != EDQUOT && fault != EFBIG));
}
