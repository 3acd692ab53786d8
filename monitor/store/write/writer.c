#include "monitor/store/write/writer.h"

#include "core/clock.h"
#include "core/thread.h"
#include "monitor/store/batch.h"
#include "monitor/store/chunk/pack.h"
#include "monitor/store/db/file.h"
#include "monitor/store/write/ink.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ATTEMPTS 3 /* In a row, before it counts as failing. */
#define RETRY_MS 1000
#define EXPIRY_MS_MAX 60000
#define EXPIRIES_PER_AGE 8
#define FORGET_MS 2000  /* Batches that have arrived wait this long for a commit to go with. */
#define TOTALS_MS 10000 /* Totals wait this long for a batch to go with. */
#define NEVER UINT64_MAX

struct queue {
    struct gw_job *first, *last;
};

struct gw_store_writer {
    /* The thread's own. */
    struct gw_ink ink;
    bool is_configured, is_oversized;
    uint64_t forgotten, expiry_ms, totals_ms;
    int fd;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* For all that follows. */
    pthread_cond_t changed;
    struct queue waiting, delivered;
    struct gw_writer_state state;
    uint64_t forgettable, forget_ms, retry_ms, failures;
    bool is_stopping;
    void (*on_delivered)(void *ctx);
    void *ctx;
};

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / GW_NS_PER_MS;
}

static void push(struct queue *queue, struct gw_job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static struct gw_job *pop(struct queue *queue)
{
    struct gw_job *job = queue->first;
    queue->first = job ? job->next : NULL;
    return job;
}

static void free_parts(struct gw_job *job)
{
    for (size_t i = 0; i < job->parts.len; i++) {
        free(job->parts.at[i].rows.at);
        gw_encoder_free(job->parts.at[i].segment);
    }
    job->parts.len = 0;
}

void gw_job_free(struct gw_job *job)
{
    if (!job)
        return;
    free_parts(job);
    free(job->parts.at);
    free(job->rows.at);
    free(job->why);
    free(job);
}

static void open_delivery(struct gw_ink *ink, struct gw_job *job)
{
    struct gw_text batch = job->rows;
    struct gw_error err = { 0 };
    job->rows = (struct gw_text){ 0 };
    if (!job->delivery.store_id || !job->delivery.number || job->delivery.number > INT64_MAX)
        job->why = gw_strdup("its number or its store's id is out of range");
    else if (gw_batch_open(&ink->squeezer, batch.at, batch.len, &job->rows, &err) < 0)
        job->why = gw_strdup(err.text);
    free(batch.at);
}

/* Turns the job into rows, once. */
static void make_ready(struct gw_ink *ink, struct gw_job *job)
{
    if (job->is_delivery && !job->is_ready)
        open_delivery(ink, job);
    for (struct gw_job_part *part = job->parts.at; job->parts.len && part < job->parts.at + job->parts.len; part++) {
        if (part->rows.len)
            gw_text_add(&job->rows, part->rows.at, part->rows.len);
        if (part->segment)
            gw_pack_segment(part->segment, &ink->squeezer, &job->rows);
    }
    free_parts(job);
    job->is_ready = true;
}

static void apply(struct gw_ink *ink, struct gw_job *job)
{
    if (!job->is_delivery) {
        gw_ink_apply(ink, &job->rows, 0, gw_ink_spool(ink, &job->rows));
    } else if (job->why) {
        job->result = GW_APPLY_INVALID;
    } else if (gw_ink_receive(ink, job->delivery.store_id, job->delivery.number, &job->previous)) {
        job->result = GW_APPLIED;
        gw_ink_apply(ink, &job->rows, job->delivery.store_id, 0);
    } else {
        job->result = GW_APPLIED_BEFORE;
    }
}

/* A batch that another host has had, or will be told to forget, must outlive a power cut. Otherwise one may cost the
 * last few commits, which a restart then reads again. */
static void configure(struct gw_store_writer *writer)
{
    struct gw_ink *ink = &writer->ink;
    gw_db_script(&ink->db, ink->settings->is_durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    gw_db_script(&ink->db, "PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -512");
    ink->stored_ms = gw_db_number(&ink->db, 0, "SELECT max(stored_ms) FROM traces", GW_NO_ITEMS);
    ink->stored_ms = GW_CLAMP(ink->stored_ms, 0, GW_TIME_MAX);
    writer->is_configured = !ink->db.code;
}

static uint64_t expiry_period_ms(const struct gw_store_settings *settings)
{
    const int64_t age_ns = settings->detail_age_max_ns ? settings->detail_age_max_ns : settings->age_max_ns;
    return (uint64_t)GW_MIN(age_ns / EXPIRIES_PER_AGE / GW_NS_PER_MS, EXPIRY_MS_MAX);
}

/* One transaction, of so many jobs from the queue's head. Updates the state, but for queued_bytes. */
static void commit(struct gw_store_writer *writer, struct gw_job *job, size_t count, uint64_t forgettable,
                   struct gw_writer_state *state)
{
    struct gw_ink *ink = &writer->ink;
    struct gw_db *db = &ink->db;
    if (!writer->is_configured)
        configure(writer);
    const int changes = sqlite3_total_changes(db->handle);
    const int64_t wall_ms = gw_wall_clock_ns() / GW_NS_PER_MS;
    ink->stored_ms = GW_MAX(ink->stored_ms + 1, wall_ms);
    gw_db_run(db, "BEGIN IMMEDIATE", GW_NO_ITEMS);
    if (forgettable > writer->forgotten)
        gw_db_run(db, "DELETE FROM spool WHERE number <= ?", GW_ITEMS(GW_INT(forgettable)));
    const bool is_expiring = now_ms() >= writer->expiry_ms;
    if (is_expiring)
        gw_ink_expire(ink);
    for (; count; job = --count ? job->next : NULL)
        apply(ink, job);
    const bool is_paying = now_ms() >= writer->totals_ms;
    if (is_paying && ink->settings->spool_records)
        gw_ink_spool_totals(ink);
    const bool has_trimmed = gw_ink_retain(ink), is_oversized = gw_ink_shrink(ink);
    const uint64_t size_bytes = gw_ink_file_bytes(ink);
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
    if (is_paying || ink->owes_totals)
        writer->totals_ms = is_paying ? NEVER : GW_MIN(writer->totals_ms, now_ms() + TOTALS_MS);
    ink->owes_totals = false;
    if (is_expiring)
        writer->expiry_ms = expiry_period_ms(ink->settings) ? now_ms() + expiry_period_ms(ink->settings) : NEVER;
    state->has_trimmed |= has_trimmed;
    state->status.commits += sqlite3_total_changes(db->handle) != changes;
    state->status.size_bytes = size_bytes;
    state->status.spooled = (uint64_t)spooled;
}

/* The rest are called with the lock held. This one readies all the jobs, since rows take less memory than encoders, and
 * returns how many go into one transaction. */
static size_t choose_jobs(struct gw_store_writer *writer)
{
    const bool is_failing = writer->state.status.is_failing;
    size_t count = 0, bytes = 0;
    for (struct gw_job *job = writer->waiting.first; job; job = job->next) {
        const bool is_taken = bytes < gw_segment_bytes(writer->ink.settings) / 2;
        if (!is_taken && !is_failing)
            break;
        if (!job->is_ready) {
            pthread_mutex_unlock(&writer->lock);
            make_ready(&writer->ink, job);
            pthread_mutex_lock(&writer->lock);
            writer->state.status.queued_bytes += sizeof *job + job->rows.cap - job->bytes;
            job->bytes = sizeof *job + job->rows.cap;
        }
        count += is_taken;
        bytes += job->rows.len;
    }
    return count;
}

static void work(struct gw_store_writer *writer)
{
    size_t count = choose_jobs(writer);
    struct gw_job *first = writer->waiting.first;
    struct gw_writer_state state = writer->state;
    const uint64_t forgettable = writer->forgettable;
    unsigned attempts = state.status.is_failing ? 1 : ATTEMPTS;
    pthread_mutex_unlock(&writer->lock);
    do
        commit(writer, first, count, forgettable, &state);
    while (state.status.is_failing && --attempts);
    pthread_mutex_lock(&writer->lock);

    state.status.queued_bytes = writer->state.status.queued_bytes;
    writer->state = state;
    writer->failures += state.status.is_failing;
    writer->retry_ms = now_ms() + RETRY_MS;
    for (; count && !state.status.is_failing; count--) {
        struct gw_job *job = pop(&writer->waiting);
        writer->state.status.queued_bytes -= job->bytes;
        if (job->delivery.on_done)
            push(&writer->delivered, job);
        else
            gw_job_free(job);
    }
    if (writer->delivered.first && writer->on_delivered)
        writer->on_delivered(writer->ctx);
    pthread_cond_broadcast(&writer->changed);
}

static uint64_t due_ms(const struct gw_store_writer *writer)
{
    if (writer->state.status.is_failing)
        return writer->retry_ms;
    if (writer->waiting.first || writer->is_oversized)
        return 0;
    const uint64_t chore_ms = GW_MIN(writer->expiry_ms, writer->totals_ms);
    return writer->forgettable > writer->forgotten ? GW_MIN(writer->forget_ms, chore_ms) : chore_ms;
}

static void *run(void *arg)
{
    struct gw_store_writer *writer = arg;
    pthread_mutex_lock(&writer->lock);
    while (!writer->is_stopping) {
        const uint64_t due = due_ms(writer);
        const struct timespec until = { (time_t)(due / 1000), (long)(due % 1000) * GW_NS_PER_MS };
        if (due <= now_ms())
            work(writer);
        else if (due == NEVER)
            pthread_cond_wait(&writer->changed, &writer->lock);
        else
            pthread_cond_timedwait(&writer->changed, &writer->lock, &until);
    }
    for (const uint64_t failures = writer->failures;
         failures == writer->failures &&
         (writer->waiting.first || writer->is_oversized || writer->forgettable > writer->forgotten);)
        work(writer);
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct gw_store_writer *gw_store_writer_new(const char *path, const struct gw_store_settings *settings,
                                            void (*on_delivered)(void *ctx), void *ctx, struct gw_error *err)
{
    struct gw_store_writer *writer = GW_NEW(struct gw_store_writer);
    *writer = (struct gw_store_writer){ .ink.settings = settings, .fd = -1, .on_delivered = on_delivered, .ctx = ctx };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&writer->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&writer->lock, NULL);
    if ((!path[0] || (writer->fd = gw_store_file_claim(path, err)) >= 0) &&
        gw_store_file_open_writer(&writer->ink.db, path, err) == 0)
        return writer;
    gw_store_writer_free(writer, err);
    return NULL;
}

int gw_store_writer_start(struct gw_store_writer *writer, struct gw_error *err)
{
    const int number = gw_thread_spawn(&writer->thread, run, writer);
    writer->has_thread = !number;
    return number ? GW_FAIL(err, "cannot start a thread: %s", strerror(number)) : 0;
}

int gw_store_writer_free(struct gw_store_writer *writer, struct gw_error *err)
{
    if (!writer)
        return 0;
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    const int rc = writer->waiting.first ? GW_FAIL(err, "%s", writer->state.fault.text) : 0;
    for (struct gw_job *job; (job = pop(&writer->waiting)) || (job = pop(&writer->delivered));)
        gw_job_free(job);
    gw_db_close(&writer->ink.db);
    gw_squeezer_fini(&writer->ink.squeezer);
    if (writer->fd >= 0)
        close(writer->fd);
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
    return rc;
}

void gw_store_writer_add(struct gw_store_writer *writer, struct gw_job *job)
{
    job->bytes += sizeof *job;
    pthread_mutex_lock(&writer->lock);
    writer->state.status.queued_bytes += job->bytes;
    push(&writer->waiting, job);
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void gw_store_writer_forget(struct gw_store_writer *writer, uint64_t batch)
{
    pthread_mutex_lock(&writer->lock);
    writer->forgettable = GW_MAX(writer->forgettable, batch);
    writer->forget_ms = now_ms() + FORGET_MS;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void gw_store_writer_state(struct gw_store_writer *writer, struct gw_writer_state *state)
{
    pthread_mutex_lock(&writer->lock);
    *state = writer->state;
    pthread_mutex_unlock(&writer->lock);
}

size_t gw_store_writer_queued(struct gw_store_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    const size_t bytes = (size_t)writer->state.status.queued_bytes;
    pthread_mutex_unlock(&writer->lock);
    return bytes;
}

bool gw_store_writer_wait(struct gw_store_writer *writer, size_t queued_bytes)
{
    pthread_mutex_lock(&writer->lock);
    const uint64_t failures = writer->failures;
    if (writer->state.status.is_failing) {
        writer->retry_ms = 0;
        pthread_cond_broadcast(&writer->changed);
    }
    while (writer->state.status.queued_bytes > queued_bytes && writer->failures == failures)
        pthread_cond_wait(&writer->changed, &writer->lock);
    const bool has_room = writer->state.status.queued_bytes <= queued_bytes;
    pthread_mutex_unlock(&writer->lock);
    return has_room;
}

void gw_store_writer_answer(struct gw_store_writer *writer, bool is_last)
{
    pthread_mutex_lock(&writer->lock);
    struct queue done = writer->delivered;
    writer->delivered.first = NULL;
    for (struct gw_job *job = writer->waiting.first; is_last && job; job = job->next) {
        if (!job->delivery.on_done)
            continue;
        struct gw_job *notice = GW_NEW(struct gw_job);
        *notice = (struct gw_job){ .delivery = job->delivery, .result = GW_APPLY_ABANDONED };
        push(&done, notice);
        job->delivery.on_done = NULL;
    }
    writer->on_delivered = is_last ? NULL : writer->on_delivered;
    pthread_mutex_unlock(&writer->lock);
    for (struct gw_job *job; (job = pop(&done)); gw_job_free(job))
        job->delivery.on_done(job->delivery.ctx, job->result, job->previous, job->why);
}
