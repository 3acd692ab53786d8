#include "monitor/export/export.h"

#include "monitor/answers/filter.h"
#include "monitor/export/format.h"
#include "monitor/format/words.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SPILL_BYTES (256 << 10)
#define TIMELINE                                                                                   \
    (1U << GW_OUT_GAP | 1U << GW_OUT_RECOVERY | 1U << GW_OUT_INCOHERENCE | 1U << GW_OUT_INFERRED | \
     1U << GW_OUT_INTERVAL)
#define TABULAR (TIMELINE | 1U << GW_OUT_THREAD | 1U << GW_OUT_ALERT)

void gw_export_value(struct gw_text *out, const struct gw_datum *datum)
{
    if (datum->kind == GW_FIELD_UNSIGNED)
        gw_text_unsigned(out, datum->value.u);
    else if (datum->kind == GW_FIELD_SIGNED)
        gw_text_signed(out, datum->value.i);
    else if (datum->kind == GW_FIELD_REAL)
        gw_text_printf(out, "%.17g", datum->value.real);
    else if (datum->kind == GW_FIELD_TEXT)
        gw_text_add(out, datum->value.text, gw_value_text_len(&datum->value));
}

void gw_export_fields(struct gw_text *out, const struct gw_datum *fields, size_t count)
{
    const size_t start = out->len;
    for (size_t i = 0; i < count; i++) {
        if (!fields[i].name || fields[i].kind > GW_FIELD_TEXT)
            continue;
        gw_text_put(out, out->len > start ? " " : "");
        gw_text_put(out, fields[i].name);
        gw_text_put(out, "=");
        gw_export_value(out, &fields[i]);
    }
}

static void flush(struct gw_export_job *job)
{
    for (size_t at = 0; at < job->out.len && !job->fault;) {
        const ssize_t written = write(job->fd, job->out.at + at, job->out.len - at);
        job->fault = written < 0 && errno != EINTR ? errno : 0;
        at += (size_t)GW_MAX(written, 0);
    }
    job->out.len = 0;
}

bool gw_export_spill(struct gw_export_job *job)
{
    if (job->out.len >= SPILL_BYTES)
        flush(job);
    return !job->fault;
}

/* SQLite's two files beside the store are there while it is open. */
static bool is_of_store(const struct stat *target, const char *store)
{
    static const char *const suffixes[] = { "", "-wal", "-shm" };
    char *real = realpath(store, NULL);
    bool is_same = false;
    for (size_t i = 0; real && i < GW_COUNT(suffixes); i++) {
        char *path = gw_format("%s%s", real, suffixes[i]);
        struct stat status;
        is_same |= stat(path, &status) == 0 && status.st_dev == target->st_dev && status.st_ino == target->st_ino;
        free(path);
    }
    free(real);
    return is_same;
}

/* The file that a path leads to, to be freed. NULL for a pipe, a device or a descriptor, which is written in place. */
static char *find_file(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
        strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0)
        return NULL;
    if (lstat(path, &status) < 0)
        return gw_strdup(path);
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
}

static int open_output(const char *path, const char *store, const char *staging, struct gw_error *err)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return dup(STDOUT_FILENO);
    if (stat(path, &status) == 0 && is_of_store(&status, store))
        return GW_FAIL(err, "\"%s\" is the store itself; choose another --output", path);
    const int fd =
        open(staging ? staging : path, O_WRONLY | O_CREAT | O_CLOEXEC | (staging ? O_EXCL : O_TRUNC), DEFFILEMODE);
    return fd >= 0 ? fd : GW_FAIL(err, "cannot write \"%s\": %s", path, strerror(errno));
}

/* A file is written under another name, so that a failure leaves what was there. */
static int write_output(const struct gw_export_settings *settings, const char *store, bool may_be_empty,
                        struct gw_export_job *job, struct gw_error *err)
{
    const char *path = settings->output;
    char *file = find_file(path), *staging = file ? gw_format("%s.unfinished-%d", file, (int)getpid()) : NULL;
    int rc = job->fd = open_output(path, store, staging, err);
    if (rc >= 0) {
        rc = settings->format == GW_EXPORT_CSV ? gw_export_csv(job, err) : gw_export_perfetto(job, err);
        if (rc == 0 && !job->records && !may_be_empty)
            rc = GW_FAIL(err, "no stored record matches, so nothing was written");
        if (rc == 0)
            flush(job);
        if (close(job->fd) < 0 && !job->fault)
            job->fault = errno;
        if (rc == 0 && !job->fault && staging && rename(staging, file) < 0)
            job->fault = errno;
        if (rc == 0 && job->fault && job->fault != EPIPE)
            rc = GW_FAIL(err, "cannot write \"%s\": %s", path, strerror(job->fault));
        if (rc < 0 && staging)
            unlink(staging);
    }
    free(staging);
    free(file);
    return rc;
}

struct survey {
    const struct gw_filter *filter;
    bool meets_window;
};

static void survey_trace(void *ctx, const struct gw_stored_trace *trace)
{
    struct survey *survey = ctx;
    const struct gw_filter *filter = survey->filter;
    survey->meets_window |=
        !gw_filter_has_window(filter) || (trace->begin_ns < filter->to_ns && trace->end_ns >= filter->from_ns);
    if (trace->state == GW_STORED_IMPORTING)
        gw_say(GW_IMPORTING_WORDS, trace->source);
    if (trace->detail_from_ns > (gw_filter_has_window(filter) ? filter->from_ns : GW_TIME_MIN))
        gw_say("%s: retention has removed some of the timeline before %s", trace->source,
               gw_words_date(trace->detail_from_ns).text);
}

static int check_usage(const struct gw_export_settings *settings, unsigned records, const char *store,
                       struct gw_error *err)
{
    const bool is_csv = settings->format == GW_EXPORT_CSV;
    if (!store || !settings->format || !settings->output)
        return GW_FAIL(err, "usage: gapwatch export STORE --format csv|perfetto --output PATH");
    if (records && !(records & (is_csv ? TABULAR : TIMELINE)))
        return GW_FAIL(err, "--records: this format takes gap, recovery, incoherence, inferred%s",
                       is_csv ? ", interval, thread and alert" : " and interval");
    if (!is_csv && strcmp(settings->output, "-") == 0 && isatty(STDOUT_FILENO))
        return GW_FAIL(err, "a Perfetto trace is binary; give --output a file");
    return 0;
}

enum gw_exit_status gw_export(const struct gw_export_settings *settings, const struct gw_selection *selection,
                              unsigned records, const char *store)
{
    struct gw_error err = { 0 };
    struct gw_export_job job = { 0 };
    struct survey survey = { &job.filter };
    if (check_usage(settings, records, store, &err) == 0 && (job.store = gw_store_open(store, &err)) &&
        gw_store_hold(job.store, &err) == 0) {
        if (gw_query_filter(selection, job.store, &job.filter, &err) == 0 &&
            gw_store_traces(job.store, &job.filter, survey_trace, &survey, &err) == 0) {
            job.filter.records = records ? records : TIMELINE;
            job.filter.records &= settings->format == GW_EXPORT_CSV ? TABULAR : TIMELINE;
            /* A table of a clean trace's gaps is empty, and true. */
            const bool may_be_empty = settings->format == GW_EXPORT_CSV && records && survey.meets_window;
            if (write_output(settings, store, may_be_empty, &job, &err) == 0 && !job.records)
                gw_say("no stored record matches, so the export is empty");
        }
        gw_store_release(job.store);
    }
    gw_store_close(job.store);
    free(job.out.at);
    if (err.text[0])
        gw_say("%s", err.text);
    return err.text[0] ? GW_EXIT_FAILED : GW_EXIT_CLEAN;
}
