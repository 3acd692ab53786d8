/* The store of a running command. */
#include "monitor/store/service.h"
#include "core/invariant.h"
#include "monitor/format/words.h"
#include "monitor/records/exposition.h"
#include "monitor/store/db/file.h"
#include "monitor/store/service/settle.h"
#include "monitor/store/write/transaction.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PATIENCE_MS 10000 /* With no commit, before the store counts as stuck. */
#define COMMIT_MS 300     /* At every other tick. */
#define QUEUE_BYTES_MAX (128 << 20)
#define DELIVERY_BYTES_MAX (64 << 20)

struct gw_store_service {
    struct gw_store_opts opts;
    const char *path, *name;
    struct gw_store_writer *writer;
    struct gw_recorder recorder;
    struct gw_settling *settling;
    struct gw_error fault;
    uv_async_t delivered;
    uint64_t sent_ms, commits_asked;
    bool is_stopped, has_settled, wants_commit;
};

static void wake(void *ctx)
{
    uv_async_send(&((struct gw_store_service *)ctx)->delivered);
}

static void on_committed(void *ctx, enum gw_applied result, uint64_t commit, const char *why)
{
    (void)why;
    const struct gw_store_opts *opts = &((struct gw_store_service *)ctx)->opts;
    if (result != GW_APPLY_ABANDONED)
        opts->on_committed(opts->ctx, commit);
}

static void on_delivered(uv_async_t *handle)
{
    struct gw_store_service *service = handle->data;
    gw_store_writer_answer(service->writer, false);
    if (!service->wants_commit)
        return;
    service->wants_commit = false;
    gw_store_flush(service);
    struct gw_store_job *marker = GW_NEW(struct gw_store_job);
    *marker = (struct gw_store_job){ .delivery = { .ctx = service, .on_done = on_committed },
                                     .previous = ++service->commits_asked };
    gw_store_writer_add(service->writer, marker);
}

struct gw_store_service *gw_store_start(const struct gw_store_opts *opts, struct gw_error *err)
{
    const struct gw_store_settings *settings = opts->settings;
    struct gw_store_service *service = GW_NEW(struct gw_store_service);
    struct gw_recorder *recorder = &service->recorder;
    service->opts = *opts;
    recorder->opts = &service->opts;
    service->path = settings->path ? settings->path : GW_STORE_IN_MEMORY;
    service->name = settings->path ? settings->path : "(memory)";
    service->writer = gw_store_writer_new(service->path, settings, service->opts.loop ? wake : NULL, service, err);
    recorder->is_import = recorder->ledger.keeps_all = !service->opts.loop;
    if (!service->writer)
        gw_error_add(err, "cannot write the store \"%s\"", service->name);
    if (!service->writer || gw_ledger_load(&recorder->ledger, service->path, err) < 0 ||
        gw_store_writer_start(service->writer, err) < 0) {
        gw_store_writer_free(service->writer, GW_NEVER, err);
        gw_recorder_detach(recorder);
        free(service);
        return NULL;
    }
    recorder->outbox = (struct gw_outbox){
        .writer = service->writer,
        .can_wait = !service->opts.loop,
        .is_resumable = opts->is_resumable,
        .segment_bytes = gw_segment_bytes(settings),
        .queue_bytes = (size_t)GW_MIN(settings->size_max_bytes, QUEUE_BYTES_MAX / 4) * 4,
    };
    gw_recorder_attach(recorder);
    service->delivered.data = service;
    if (service->opts.loop)
        uv_async_init(service->opts.loop, &service->delivered, on_delivered);
    return service;
}

struct gw_output_report gw_store_health(struct gw_store_service *service)
{
    const struct gw_outbox *outbox = &service->recorder.outbox;
    struct gw_store_writer_state state;
    gw_store_writer_state(service->writer, &state);
    service->fault.text[0] = '\0';
    if (state.status.is_failing || outbox->keeps != GW_KEEP_ALL)
        gw_error_add(&service->fault, "%s; monitoring goes on, and %s",
                     state.status.is_failing ? state.fault.text : "it is not keeping up",
                     outbox->keeps == GW_KEEP_ALL    ? "records wait in memory until there is room"
                     : outbox->keeps == GW_KEEP_ROWS ? "intervals are being dropped"
                                                     : "records are being dropped");
    return (struct gw_output_report){ .kind = GW_OUTPUT_STORE,
                                      .name = service->name,
                                      .fault = service->fault.text,
                                      .dropped = outbox->dropped,
                                      .has_backlog = state.status.queued_bytes,
                                      .progress = state.status.commits,
                                      .patience_ms = PATIENCE_MS };
}

void gw_store_tick(struct gw_store_service *service, uint64_t now_ms)
{
    if (service->recorder.outbox.is_urgent || now_ms - service->sent_ms >= COMMIT_MS) {
        service->sent_ms = now_ms;
        gw_store_flush(service);
    }
}

void gw_store_stop(struct gw_store_service *service)
{
    service->is_stopped = true;
    gw_settling_stop(service->settling);
    gw_store_flush(service);
    gw_store_writer_answer(service->writer, true);
    if (service->opts.loop)
        uv_close((uv_handle_t *)&service->delivered, NULL);
}

void gw_store_sync(struct gw_store_service *service, uint64_t deadline_ms)
{
    /* A queue that was full may have held the last totals back. */
    if (service->recorder.outbox.keeps == GW_KEEP_NOTHING)
        gw_store_writer_wait(service->writer, 0, deadline_ms);
    gw_store_flush(service);
    gw_store_writer_wait(service->writer, 0, deadline_ms);
}

bool gw_store_finish(struct gw_store_service *service, uint64_t deadline_ms)
{
    struct gw_error err = { 0 };
    struct gw_store_writer_state state;
    gw_store_sync(service, deadline_ms);
    gw_store_writer_state(service->writer, &state);
    const struct gw_outbox *outbox = &service->recorder.outbox;
    const bool is_written = gw_store_writer_free(service->writer, deadline_ms, &err) == 0 && !outbox->has_given_up;
    gw_subscribers_flush(service->opts.analysis->subscribers);
    if (!is_written)
        gw_say("cannot write the store \"%s\": %s; it keeps what was committed before, and lacks the rest",
               service->name, err.text[0] ? err.text : "writing failed for a while");
    else if (outbox->dropped)
        gw_say("%s could not be stored in \"%s\"", gw_words_counted(outbox->dropped, "record").text, service->name);
    if (state.has_trimmed && !service->opts.loop)
        gw_say("the store \"%s\" is at its limit, so its oldest detail has gone; --store-max-size raises it",
               service->name);
    const bool has_refused = service->recorder.has_refused;
    gw_settling_free(service->settling);
    gw_recorder_detach(&service->recorder);
    free(service);
    return is_written && !has_refused;
}

const char *gw_store_path(const struct gw_store_service *service)
{
    return service->path;
}

struct gw_store_status gw_store_status(struct gw_store_service *service)
{
    struct gw_store_writer_state state;
    gw_store_writer_state(service->writer, &state);
    state.status.dropped = service->recorder.outbox.dropped;
    return state.status;
}

const char *gw_store_firing(const struct gw_store_service *service, size_t index)
{
    return index < service->recorder.ledger.firing.len ? service->recorder.ledger.firing.at[index] : NULL;
}

void gw_store_write_metrics(void *ctx, struct gw_text *out)
{
    const struct gw_store_status status = gw_store_status(ctx);
    const char *family;
    gw_metric_family(out, family = "gapwatch_store_size_bytes", "Size of the store.");
    gw_metric_count(out, family, NULL, status.size_bytes);
    gw_metric_family(out, family = "gapwatch_store_queued_bytes", "Records that wait to be stored.");
    gw_metric_count(out, family, NULL, status.queued_bytes);
    gw_metric_family(out, family = "gapwatch_store_dropped_total",
                     "Records that could not be stored. No loss in the tracer.");
    gw_metric_count(out, family, NULL, status.dropped);
}

void gw_store_adopt(struct gw_store_service *service, struct gw_source *source, int64_t created_s)
{
    char created[32];
    snprintf(created, sizeof created, "%" PRId64, created_s);
    if (service)
        gw_recorder_adopt(&service->recorder, source, gw_session_number(source->name, created));
}

uint64_t gw_store_raise_counter(struct gw_store_service *service, const struct gw_source *source, uint64_t counter,
                                uint64_t value)
{
    return service ? gw_recorder_raise_counter(&service->recorder, source, counter, value) : 0;
}

void gw_store_settle(struct gw_store_service *service, bool (*is_watched)(void *ctx, const char *source), void *ctx)
{
    if (!service || service->has_settled || service->is_stopped)
        return;
    service->has_settled = true;
    service->settling = gw_settling_start(&service->recorder, is_watched, ctx);
}

void gw_store_end_settling(struct gw_store_service *service)
{
    if (service)
        gw_settling_stop(service->settling);
}

bool gw_store_is_settling(const struct gw_store_service *service)
{
    return service && gw_settling_is_busy(service->settling);
}

enum gw_exit_status gw_store_settled_status(const struct gw_store_service *service)
{
    return gw_settling_status(service ? service->settling : NULL);
}

uint64_t gw_store_id(const struct gw_store_service *service)
{
    return service->recorder.ledger.store_id;
}

void gw_spool_forget(struct gw_store_service *service, uint64_t number)
{
    gw_store_writer_forget(service->writer, number);
}

void gw_store_flush(struct gw_store_service *service)
{
    gw_recorder_send(&service->recorder);
}

void gw_store_keep(struct gw_store_service *service, const char *name, const char *text)
{
    GW_ASSERT(strchr(name, '/')); /* The others are the store's own. */
    gw_facts_set(&service->recorder.outbox.facts, name, text, text ? strlen(text) : 0);
}

void gw_store_recall(const struct gw_store_service *service, const char *start,
                     void (*on_kept)(void *ctx, const char *rest, const struct gw_text *value), void *ctx)
{
    const struct gw_facts *facts = &service->recorder.ledger.facts;
    const size_t len = strlen(start);
    for (size_t i = 0; i < facts->all.len; i++)
        if (strncmp(facts->all.at[i].name, start, len) == 0)
            on_kept(ctx, facts->all.at[i].name + len, &facts->all.at[i].value);
}

uint64_t gw_store_commit_soon(struct gw_store_service *service)
{
    if (service->is_stopped || gw_store_status(service).is_failing || service->recorder.outbox.keeps != GW_KEEP_ALL)
        return 0;
    service->wants_commit = true;
    wake(service);
    return service->commits_asked + 1;
}

bool gw_store_apply(struct gw_store_service *service, const struct gw_delivery *delivery)
{
    if (service->is_stopped || gw_store_writer_queued(service->writer) > DELIVERY_BYTES_MAX)
        return false;
    struct gw_store_job *job = GW_NEW(struct gw_store_job);
    *job = (struct gw_store_job){ .bytes = delivery->len, .is_delivery = true, .delivery = *delivery };
    job->kept_as = delivery->kept_as ? gw_strdup(delivery->kept_as) : NULL;
    if (delivery->len)
        gw_text_add(&job->rows, delivery->bytes, delivery->len);
    gw_store_writer_add(service->writer, job);
    return true;
}
