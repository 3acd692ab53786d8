#include "monitor/store/write/writer.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "core/queue.h"
#include "core/thread.h"
#include "monitor/store/chunk/pack.h"
#include "monitor/store/db/file.h"
#include "monitor/store/write/batch.h"
#include "monitor/store/write/migrate.h"
#include "monitor/store/write/transaction.h"

#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#define ATTEMPTS 3 /* In a row, before it counts as failing. */
#define RETRY_MS 1000
#define FAILING_NAP_MS 20 /* Jobs are waiting then, so the queue cannot be slept on. */
#define EXPIRY_MS_MAX 60000
#define EXPIRIES_PER_AGE 8
#define FORGET_MS 2000    /* Batches that have arrived wait this long for a commit to go with. */
#define TOTALS_MS 10000   /* Totals wait this long for a batch to go with. */
#define BUSY_MS_LIVE 1000 /* For another program's lock. A live run tries again anyway. */

struct gw_store_writer {
    /* The thread's own. */
    struct gw_txn txn;
    struct gw_store_settings settings; /* A copy, since a thread that is stuck outlives its owner. */
    struct gw_arena texts;
    bool is_configured, is_oversized;
    uint64_t forgotten, expiry_ms, totals_ms;
    int fd;
    pthread_t thread;
    bool has_thread;

    /* Both are sized in bytes, and take whatever comes: a job cannot be dropped, so its makers hold back instead, by
     * gw_store_writer_queued. A job waits until it is committed. */
    struct gw_queue waiting, delivered;

    pthread_mutex_t lock; /* For all that follows, for taking a job off `waiting`, and for a job's on_done. */
    struct gw_store_writer_state state;
    uint64_t forgettable, forget_ms, retry_ms, failures;
    bool is_stopping;
    void (*on_delivered)(void *ctx);
    void *ctx;
};

static void free_parts(struct gw_store_job *job)
{
    for (size_t i = 0; i < job->parts.len; i++) {
        free(job->parts.at[i].rows.at);
        gw_encoder_free(job->parts.at[i].segment);
    }
    job->parts.len = 0;
}

void gw_store_job_free(struct gw_store_job *job)
{
    if (!job)
        return;
    free_parts(job);
    free(job->parts.at);
    free(job->rows.at);
    free(job->why);
    free(job->kept_as);
    free(job);
}

static void release_job(void *job)
{
    gw_store_job_free(job);
}

static void open_delivery(struct gw_txn *txn, struct gw_store_job *job)
{
    struct gw_text batch = job->rows;
    struct gw_error err = { 0 };
    job->rows = (struct gw_text){ 0 };
    if (!job->delivery.store_id || !job->delivery.number || job->delivery.number > INT64_MAX)
        job->why = gw_strdup("its number or its store's id is out of range");
    else if (gw_batch_open(&txn->compressor, batch.at, batch.len, &job->rows, &err) < 0)
        job->why = gw_strdup(err.text);
    free(batch.at);
}

/* Turns the job into rows, once. */
static void make_ready(struct gw_txn *txn, struct gw_store_job *job)
{
    if (job->is_delivery && !job->is_ready)
        open_delivery(txn, job);
    for (struct gw_store_job_part *part = job->parts.at; job->parts.len && part < job->parts.at + job->parts.len;
         part++) {
        if (part->rows.len)
            gw_text_add(&job->rows, part->rows.at, part->rows.len);
        if (part->segment)
            gw_pack_segment(part->segment, &txn->compressor, &job->rows);
    }
    free_parts(job);
    job->is_ready = true;
}

static void apply(struct gw_txn *txn, struct gw_store_job *job)
{
    GW_ASSERT(job->is_ready);
    if (!job->is_delivery) {
        if (job->rows.len)
            gw_txn_apply(txn, &job->rows, 0, gw_txn_spool(txn, &job->rows));
    } else if (job->why) {
        job->result = GW_APPLY_INVALID;
    } else if (gw_txn_receive(txn, job->delivery.store_id, job->delivery.number, &job->previous)) {
        job->result = GW_APPLIED;
        gw_txn_apply(txn, &job->rows, job->delivery.store_id, 0);
        if (job->kept_as)
            gw_txn_keep_findings(txn, &job->rows, job->kept_as);
    } else {
        job->result = GW_APPLIED_BEFORE;
    }
}

/* A batch that another host has had, or will be told to forget, must outlive a power cut. Otherwise one may cost the
 * last few commits, which a restart then reads again. */
static void configure(struct gw_store_writer *writer)
{
    struct gw_txn *txn = &writer->txn;
    gw_db_script(&txn->db, txn->settings->is_durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    gw_db_script(&txn->db,
                 "PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -2048");
    txn->stored_ms = gw_db_number(&txn->db, 0, "SELECT max(stored_ms) FROM traces", GW_NO_ITEMS);
    txn->stored_ms = GW_CLAMP(txn->stored_ms, 0, GW_TIME_MAX);
    writer->is_configured = !txn->db.code;
}

static uint64_t expiry_period_ms(const struct gw_store_settings *settings)
{
    const int64_t age_ns = settings->detail_age_max_ns ? settings->detail_age_max_ns : settings->age_max_ns;
    return (uint64_t)GW_MIN(age_ns / EXPIRIES_PER_AGE / GW_NS_PER_MS, EXPIRY_MS_MAX);
}

/* One transaction, of so many jobs from the queue's head. Updates the state. */
static void commit(struct gw_store_writer *writer, size_t count, uint64_t forgettable,
                   struct gw_store_writer_state *state)
{
    struct gw_txn *txn = &writer->txn;
    struct gw_db *db = &txn->db;
    if (!writer->is_configured)
        configure(writer);
    const int changes = sqlite3_total_changes(db->handle);
    const int64_t wall_ms = gw_wall_clock_ns() / GW_NS_PER_MS;
    txn->stored_ms = GW_MAX(txn->stored_ms + 1, wall_ms);
    gw_db_check_in_place(db);
    gw_db_run(db, "BEGIN IMMEDIATE", GW_NO_ITEMS);
    if (forgettable > writer->forgotten)
        gw_db_run(db, "DELETE FROM spool WHERE number <= ?", GW_ITEMS(GW_INT(forgettable)));
    const bool is_expiring = gw_monotonic_ms() >= writer->expiry_ms;
    if (is_expiring)
        gw_txn_expire(txn);
    for (size_t i = 0; i < count; i++)
        apply(txn, gw_queue_peek(&writer->waiting, i));
    gw_txn_digest(txn);
    const bool is_paying = gw_monotonic_ms() >= writer->totals_ms;
    if (is_paying && txn->settings->spool_records)
        gw_txn_spool_totals(txn);
    const bool has_trimmed = gw_txn_retain(txn), is_oversized = gw_txn_shrink(txn);
    const uint64_t size_bytes = gw_txn_file_bytes(txn);
    const int64_t spooled = gw_db_number(db, 0, "SELECT seq FROM sqlite_sequence WHERE name = 'spool'", GW_NO_ITEMS);
    gw_db_run(db, "COMMIT", GW_NO_ITEMS);

    state->fault.text[0] = '\0';
    state->status.is_failing = gw_db_take_fault(db, &state->fault) < 0;
    if (state->status.is_failing) {
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
        /* The log can then be used again from its start, which needs no new room. */
        sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        return;
    }
    writer->forgotten = forgettable;
    writer->is_oversized = is_oversized;
    if (is_paying || txn->owes_totals)
        writer->totals_ms = is_paying ? GW_NEVER : GW_MIN(writer->totals_ms, gw_monotonic_ms() + TOTALS_MS);
    txn->owes_totals = false;
    if (is_expiring)
        writer->expiry_ms =
            expiry_period_ms(txn->settings) ? gw_monotonic_ms() + expiry_period_ms(txn->settings) : GW_NEVER;
    state->has_trimmed |= has_trimmed;
    state->status.commits += sqlite3_total_changes(db->handle) != changes;
    state->status.size_bytes = size_bytes;
    state->status.spooled = (uint64_t)spooled;
}

/* Returns how many jobs go into one transaction. While writing fails it readies them all, since rows take less memory
 * than encoders. */
static size_t choose_jobs(struct gw_store_writer *writer, bool is_failing)
{
    size_t count = 0, bytes = 0, at = 0;
    for (struct gw_store_job *job; (job = gw_queue_peek(&writer->waiting, at)); at++) {
        const bool is_taken = bytes < gw_segment_bytes(writer->txn.settings) / 2;
        if (!is_taken && !is_failing)
            break;
        if (!job->is_ready) {
            make_ready(&writer->txn, job);
            gw_queue_set_size(&writer->waiting, at, sizeof *job + job->rows.cap);
        }
        count += is_taken;
        bytes += job->rows.len;
    }
    return count;
}

/* These two are called with the lock held. */
static void work(struct gw_store_writer *writer)
{
    struct gw_store_writer_state state = writer->state;
    const uint64_t forgettable = writer->forgettable;
    unsigned attempts = state.status.is_failing ? 1 : ATTEMPTS;
    pthread_mutex_unlock(&writer->lock);
    size_t count = choose_jobs(writer, state.status.is_failing);
    do
        commit(writer, count, forgettable, &state);
    while (state.status.is_failing && --attempts);
    pthread_mutex_lock(&writer->lock);

    writer->state = state;
    writer->failures += state.status.is_failing;
    writer->retry_ms = gw_monotonic_ms() + RETRY_MS;
    bool has_answers = false;
    for (; count && !state.status.is_failing; count--) {
        struct gw_store_job *job = gw_queue_pop(&writer->waiting);
        GW_ASSERT(job && job->is_ready);
        has_answers |= job->delivery.on_done != NULL;
        if (job->delivery.on_done)
            gw_queue_push(&writer->delivered, job, sizeof *job + job->rows.cap);
        else
            gw_store_job_free(job);
    }
    if (has_answers && writer->on_delivered)
        writer->on_delivered(writer->ctx);
    if (state.status.is_failing)
        gw_queue_wake_producer(&writer->waiting);
}

static uint64_t due_ms(struct gw_store_writer *writer)
{
    if (writer->state.status.is_failing)
        return writer->retry_ms;
    if (gw_store_writer_queued(writer) || writer->is_oversized)
        return 0;
    const uint64_t chore_ms = GW_MIN(writer->expiry_ms, writer->totals_ms);
    return writer->forgettable > writer->forgotten ? GW_MIN(writer->forget_ms, chore_ms) : chore_ms;
}

static void *run(void *arg)
{
    struct gw_store_writer *writer = arg;
    pthread_mutex_lock(&writer->lock);
    while (!writer->is_stopping) {
        const uint64_t due = due_ms(writer), now_ms = gw_monotonic_ms();
        const bool is_failing = writer->state.status.is_failing;
        if (due <= now_ms) {
            work(writer);
            continue;
        }
        pthread_mutex_unlock(&writer->lock);
        if (is_failing)
            uv_sleep((unsigned)GW_MIN(due - now_ms, FAILING_NAP_MS));
        else
            gw_queue_await_item(&writer->waiting, due);
        pthread_mutex_lock(&writer->lock);
    }
    for (const uint64_t failures = writer->failures;
         failures == writer->failures &&
         (gw_store_writer_queued(writer) || writer->is_oversized || writer->forgettable > writer->forgotten);)
        work(writer);
    pthread_mutex_unlock(&writer->lock);
    gw_db_close(&writer->txn.db); /* This writes too. */
    return NULL;
}

static void copy_settings(struct gw_store_writer *writer, const struct gw_store_settings *settings)
{
    const char **sources = gw_arena_alloc(&writer->texts, settings->spool_source_count + 1, sizeof *sources);
    for (size_t i = 0; i < settings->spool_source_count; i++)
        sources[i] = gw_arena_strdup(&writer->texts, settings->spool_sources[i]);
    writer->settings = *settings;
    writer->settings.spool_sources = sources;
    writer->txn.settings = &writer->settings;
}

struct gw_store_writer *gw_store_writer_new(const char *path, const struct gw_store_settings *settings,
                                            void (*on_delivered)(void *ctx), void *ctx, struct gw_error *err)
{
    static const struct gw_queue_opts jobs = { SIZE_MAX, GW_FULL_WAITS, release_job };
    struct gw_store_writer *writer = GW_NEW(struct gw_store_writer);
    *writer = (struct gw_store_writer){ .fd = -1, .on_delivered = on_delivered, .ctx = ctx };
    copy_settings(writer, settings);
    gw_queue_init(&writer->waiting, &jobs);
    gw_queue_init(&writer->delivered, &jobs);
    pthread_mutex_init(&writer->lock, NULL);
    if ((path[0] && (writer->fd = gw_store_file_claim(path, err)) < 0) ||
        gw_store_file_open_writer(&writer->txn.db, path, err) < 0 || gw_store_migrate(&writer->txn.db, path, err) < 0) {
        gw_store_writer_free(writer, GW_NEVER, err);
        return NULL;
    }
    if (on_delivered && path[0])
        sqlite3_busy_timeout(writer->txn.db.handle, BUSY_MS_LIVE);
    return writer;
}

int gw_store_writer_start(struct gw_store_writer *writer, struct gw_error *err)
{
    const int number = gw_thread_spawn(&writer->thread, run, writer);
    writer->has_thread = !number;
    return number ? GW_FAIL(err, "cannot start a thread: %s", strerror(number)) : 0;
}

/* Returns false if the thread is stuck. It then keeps the writer until the program ends. */
static bool end_thread(struct gw_store_writer *writer, uint64_t deadline_ms)
{
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    writer->on_delivered = NULL;
    pthread_mutex_unlock(&writer->lock);
    gw_queue_close(&writer->waiting);
    return gw_thread_join_by(writer->thread, gw_last_turn_ms(deadline_ms));
}

int gw_store_writer_free(struct gw_store_writer *writer, uint64_t deadline_ms, struct gw_error *err)
{
    static struct gw_store_writer *volatile stuck; /* Its thread may yet end, and it is no leak. */
    if (!writer)
        return 0;
    const bool has_ended = !writer->has_thread || end_thread(writer, deadline_ms);
    struct gw_store_writer_state state;
    gw_store_writer_state(writer, &state);
    const int rc =
        state.status.queued_bytes
            ? GW_FAIL(err, "%s", state.status.is_failing ? state.fault.text : "it has stopped taking anything")
            : 0;
    stuck = has_ended ? stuck : writer;
    if (!has_ended)
        return rc;
    gw_queue_fini(&writer->waiting);
    gw_queue_fini(&writer->delivered);
    gw_db_close(&writer->txn.db);
    gw_compressor_fini(&writer->txn.compressor);
    if (writer->fd >= 0)
        close(writer->fd);
    gw_arena_fini(&writer->texts);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
    return rc;
}

void gw_store_writer_add(struct gw_store_writer *writer, struct gw_store_job *job)
{
    const bool is_taken = gw_queue_push(&writer->waiting, job, sizeof *job + job->bytes);
    GW_ASSERT(is_taken);
}

void gw_store_writer_forget(struct gw_store_writer *writer, uint64_t batch)
{
    pthread_mutex_lock(&writer->lock);
    writer->forgettable = GW_MAX(writer->forgettable, batch);
    writer->forget_ms = gw_monotonic_ms() + FORGET_MS;
    pthread_mutex_unlock(&writer->lock);
    gw_queue_wake_consumer(&writer->waiting);
}

void gw_store_writer_state(struct gw_store_writer *writer, struct gw_store_writer_state *state)
{
    pthread_mutex_lock(&writer->lock);
    *state = writer->state;
    state->status.queued_bytes = gw_store_writer_queued(writer);
    pthread_mutex_unlock(&writer->lock);
}

size_t gw_store_writer_queued(struct gw_store_writer *writer)
{
    return gw_queue_status(&writer->waiting).size;
}

bool gw_store_writer_wait(struct gw_store_writer *writer, size_t queued_bytes, uint64_t deadline_ms)
{
    pthread_mutex_lock(&writer->lock);
    const uint64_t failures = writer->failures;
    writer->retry_ms = 0;
    bool has_room = gw_store_writer_queued(writer) <= queued_bytes;
    while (!has_room && writer->failures == failures && gw_monotonic_ms() < deadline_ms) {
        pthread_mutex_unlock(&writer->lock);
        has_room = gw_queue_await_size(&writer->waiting, queued_bytes, deadline_ms);
        pthread_mutex_lock(&writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    return has_room;
}

void gw_store_writer_answer(struct gw_store_writer *writer, bool is_last)
{
    pthread_mutex_lock(&writer->lock);
    struct gw_store_job *job;
    for (size_t at = 0; is_last && (job = gw_queue_peek(&writer->waiting, at)); at++) {
        if (!job->delivery.on_done)
            continue;
        struct gw_store_job *notice = GW_NEW(struct gw_store_job);
        *notice = (struct gw_store_job){ .delivery = job->delivery, .result = GW_APPLY_ABANDONED };
        gw_queue_push(&writer->delivered, notice, sizeof *notice);
        job->delivery.on_done = NULL;
    }
    writer->on_delivered = is_last ? NULL : writer->on_delivered;
    pthread_mutex_unlock(&writer->lock);
    for (size_t count = gw_queue_status(&writer->delivered).len; count--; gw_store_job_free(job)) {
        job = gw_queue_pop(&writer->delivered);
        job->delivery.on_done(job->delivery.ctx, job->result, job->previous, job->why);
    }
}
