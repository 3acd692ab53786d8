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
    output->opts.records = gw_output_printed_records(opts);
    if (opts->records && opts->style.detail == GW_DETAIL_BRIEF)
        output->opts.style.detail = GW_DETAIL_FULL; /* Records that are asked for by name come whole. */
    output->opts.style.has_colour = wants_colour();
    output->opts.log_records = opts->log_path ? opts->log_records : 0;
    if (opts->log_path &&
        gw_writer_open_rotating(&output->log, opts->log_path, opts->rotation, opts->in_background, err) < 0)
        return -1;
    const int rc = gw_writer_open(&output->out, NULL, opts->in_background, err);
    output->out.is_sole = !opts->log_path && !opts->has_others;
    return rc;
}

static void flush(void *ctx)
{
    struct gw_output *output = ctx;
    gw_writer_flush(&output->out);
    gw_writer_flush(&output->log);
}

bool gw_output_close(struct gw_output *output, uint64_t deadline_ms)
{
    flush(output); /* So that neither waits for the other. */
    gw_brief_fini(&output->brief);
    const bool is_logged = gw_writer_close_by(&output->log, deadline_ms);
    return gw_writer_close_by(&output->out, deadline_ms) && is_logged;
}

static bool has_room(struct gw_writer *writer, enum gw_record_type type)
{
    const bool is_skipped = GW_UNLIKELY(writer->is_crowded) && GW_BULK_RECORDS >> type & 1;
    writer->skipped += is_skipped;
    return !is_skipped;
}

static void log_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_output *output = ctx;
    if (output->log_filter.admit)
        record = output->log_filter.admit(output->log_filter.ctx, type, origin, record);
    if (!record || !has_room(&output->log, type))
        return;
    gw_format_json(&output->log.buffer, type, origin, record);
    gw_writer_added(&output->log);
}

static void print_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_output *output = ctx;
    if (!has_room(&output->out, type))
        return;
    if (output->opts.is_json)
        gw_format_json(&output->out.buffer, type, origin, record);
    else if (output->opts.style.detail == GW_DETAIL_FULL)
        gw_format_human(&output->out.buffer, &output->opts.style, type, origin, record);
    else
        gw_format_brief(&output->out.buffer, &output->opts.style, &output->brief, type, origin, record);
    gw_writer_added(&output->out);
}

void gw_output_subscribe(struct gw_output *output, struct gw_subscribers *subscribers)
{
    gw_subscribe(subscribers, &(struct gw_subscriber){ output->opts.log_records, output, log_record });
    gw_subscribe(subscribers, &(struct gw_subscriber){ output->opts.records, output, print_record, flush });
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
