/* --auto-resize: gives a local session larger buffers after repeated loss. */
#include "monitor/analysis/resized.h"
#include "monitor/session/proof.h"
#include "monitor/session/service.h"
#include "transport/control/resizing.h"
#include "transport/status.h"

#include <stdlib.h>

#define LOSSES_MIN 3
#define LOSS_SPAN_MS 1000 /* From the first of them to the last. */
#define LOSS_MEMORY_MS 60000
#define GROWTH_MIN 2
#define PROOF_MS_MIN 500 /* How long one consumer's proof waits for the other's, beyond a live timer's period. */
#define RETRY_MS 60000   /* After a failure. It doubles with each. */
#define RETRY_DOUBLINGS_MAX 6

struct gw_enlargement {
    struct gw_job job;
    struct gw_control_service *service; /* NULL once that has stopped. */
    struct gw_controlled *controlled;   /* NULL once its source has closed. */
    bool is_busy, has_begun;
    struct gw_proof_of_life proofs[2];
    uint64_t done_ms; /* The last step. */

    /* While it is busy, these are the worker's. */
    struct gw_resize_plan plan;
    struct gw_resize_status status;
    struct gw_error err;
};

void gw_enlarge_note_loss(struct gw_controlled *controlled, const struct gw_gap *gap, uint64_t now_ms)
{
    struct gw_repeated_loss *run = &controlled->losses;
    if (gap->replayed || gap->cause != GW_GAP_DISCARDED || gap->events_lost == GW_COUNT_UNKNOWN)
        return;
    if (!run->count || now_ms - run->last_ms > LOSS_MEMORY_MS)
        *run = (struct gw_repeated_loss){ .first_ms = now_ms };
    run->count++;
    run->last_ms = now_ms;
}

static uint64_t bytes_with(const struct gw_local_session *session, const struct gw_resize_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->channels.len; i++) {
        struct gw_local_channel channel = session->channels.at[i];
        for (size_t k = 0; k < plan->channel_count; k++)
            gw_channel_size_apply(&plan->channels[k], &channel);
        bytes = gw_add_saturated(bytes, gw_resize_channel_bytes(plan, &channel));
    }
    return bytes;
}

/* The worst channel gets the memory first. Returns whether the channel grows. */
static bool add_channel(struct gw_resize_plan *plan, const struct gw_local_session *session,
                        const struct gw_channel_advice *advice, uint64_t bytes_max)
{
    const struct gw_buffer_settings *present = &advice->present, *advised = &advice->advised;
    struct gw_channel_size *size = &plan->channels[plan->channel_count++];
    *size = (struct gw_channel_size){ .is_kernel_only = advice->is_kernel,
                                      .is_user_only = !advice->is_kernel,
                                      .subbuf_bytes = GW_MAX(advised->subbuf_bytes, present->subbuf_bytes),
                                      .subbuf_count = GW_MAX(advised->subbuf_count, present->subbuf_count),
                                      .read_timer_us = advised->read_timer_us };
    memcpy(size->name, advice->name, sizeof size->name);
    const uint64_t had_bytes = present->subbuf_bytes * present->subbuf_count;
    while (size->subbuf_bytes * size->subbuf_count < GROWTH_MIN * had_bytes)
        size->subbuf_bytes *= 2;
    while (bytes_with(session, plan) > bytes_max && size->subbuf_bytes * size->subbuf_count > had_bytes)
        *(size->subbuf_bytes > present->subbuf_bytes ? &size->subbuf_bytes : &size->subbuf_count) /= 2;
    const bool grows = size->subbuf_bytes * size->subbuf_count > had_bytes;
    plan->channel_count -= !grows;
    return grows;
}

static bool make_plan(struct gw_control_service *service, struct gw_controlled *controlled,
                      const struct gw_local_session *session, struct gw_resize_plan *plan)
{
    const uint64_t bytes_max = service->opts.settings->auto_resize_bytes;
    const struct gw_advice *advice = gw_incident_advice(service, controlled);
    bool is_at_limit = false;
    *plan = (struct gw_resize_plan){ .created_s = controlled->created_s };
    for (size_t i = 0; i < controlled->source->followers.len; i++) {
        const struct gw_trace_info *info = controlled->source->followers.at[i]->info;
        plan->user_sets += info && !gw_trace_may_be_kernel(info);
    }
    memcpy(plan->session, controlled->session, sizeof plan->session);
    for (const struct gw_channel_advice *channel = advice->channels; channel < advice->channels + advice->channel_count;
         channel++)
        if (channel->present.subbuf_bytes && (channel->advised.subbuf_bytes || channel->pattern == GW_PATTERN_OVERLOAD))
            is_at_limit |= !add_channel(plan, session, channel, bytes_max);
    if (is_at_limit && !plan->channel_count && !controlled->has_told_limit) {
        controlled->has_told_limit = true;
        gw_say("%s: it is losing events, and larger buffers would pass the %s of --auto-resize",
               controlled->source->name, gw_advice_size(bytes_max).text);
    }
    return plan->channel_count;
}

static void take_step(struct gw_job *job)
{
    struct gw_enlargement *enlargement = (struct gw_enlargement *)job;
    if (enlargement->has_begun)
        gw_resize_step(&enlargement->status, &enlargement->err);
    else
        gw_resize_begin(&enlargement->plan, &enlargement->status, &enlargement->err);
}

static void conclude(const struct gw_enlargement *enlargement, struct gw_controlled *controlled)
{
    const struct gw_resize_status *status = &enlargement->status;
    controlled->losses = (struct gw_repeated_loss){ 0 };
    if (enlargement->err.text[0]) {
        gw_say("%s: cannot resize it: %s", controlled->source->name, enlargement->err.text);
        controlled->resizable_ms = enlargement->done_ms + ((uint64_t)RETRY_MS << controlled->failed_resizes);
        controlled->failed_resizes += controlled->failed_resizes < RETRY_DOUBLINGS_MAX;
    } else if (status->is_changed) {
        gw_say("%s: resized from %s to %s of buffers", controlled->source->name,
               gw_advice_size(status->bytes_before).text, gw_advice_size(status->bytes_after).text);
        gw_local_succeed(enlargement->service, controlled, enlargement->plan.session, status->created_s);
    }
}

static void on_step_taken(struct gw_job *job)
{
    struct gw_enlargement *enlargement = (struct gw_enlargement *)job;
    struct gw_control_service *service = enlargement->service;
    enlargement->is_busy = false;
    enlargement->has_begun = true;
    if (service)
        enlargement->done_ms = uv_now(service->opts.loop);
    if (service && !enlargement->status.is_over)
        return;
    if (service && enlargement->controlled)
        conclude(enlargement, enlargement->controlled);
    if (service)
        service->enlargement = NULL;
    free(enlargement);
}

/* The kernel and user space each have a consumer. Where idle streams give no sign, the helper's look at /proc must do.
 */
static bool have_consumers_run(struct gw_enlargement *enlargement, uint64_t since_ms, uint64_t now_ms)
{
    const struct gw_source *source = enlargement->controlled->source;
    bool have_run = true;
    for (int is_kernel = 0; is_kernel < 2; is_kernel++) {
        struct gw_proof_of_life *proof = &enlargement->proofs[is_kernel];
        const bool has_looked = proof->looked_ms;
        gw_proof_look(proof, source, is_kernel, now_ms);
        have_run &= has_looked && (!proof->gives_signs ||
                                   (proof->proved_ms >= since_ms &&
                                    now_ms - proof->proved_ms <= PROOF_MS_MIN + source->live->timer_us / 1000));
    }
    return have_run;
}

static bool is_due(const struct gw_control_service *service, const struct gw_controlled *controlled, uint64_t now_ms)
{
    const struct gw_repeated_loss *run = &controlled->losses;
    const struct gw_local_session *session = gw_local_session_of(service, controlled);
    return run->count >= LOSSES_MIN && run->last_ms - run->first_ms >= LOSS_SPAN_MS &&
           now_ms - run->last_ms < LOSS_MEMORY_MS && now_ms >= controlled->resizable_ms && session &&
           session->is_active && !session->is_destroyed && controlled->source->live &&
           !gw_source_is_handing_over(controlled->source);
}

static void choose(struct gw_control_service *service, uint64_t now_ms)
{
    for (size_t i = 0; i < service->sources.len && !service->enlargement; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        struct gw_resize_plan plan;
        if (!is_due(service, controlled, now_ms) ||
            !make_plan(service, controlled, gw_local_session_of(service, controlled), &plan))
            continue;
        service->enlargement = GW_NEW(struct gw_enlargement);
        *service->enlargement =
            (struct gw_enlargement){ { take_step, on_step_taken }, service, controlled, .plan = plan };
        gw_say("%s: it keeps losing events, so it is being resized", controlled->source->name);
    }
}

void gw_enlarge_tick(struct gw_control_service *service, uint64_t now_ms)
{
    if (service->opts.settings->auto_resize_bytes && !service->is_ending)
        choose(service, now_ms);
    struct gw_enlargement *enlargement = service->enlargement;
    if (!enlargement)
        return;
    const uint64_t due_ms = enlargement->done_ms + (enlargement->is_busy ? 0 : enlargement->status.wait_ms);
    /* With its source gone there is no proof to wait for, and the step finds out what is left of the session. */
    const bool has_proof = !enlargement->controlled || have_consumers_run(enlargement, due_ms, now_ms);
    if (enlargement->is_busy || now_ms < due_ms || !has_proof)
        return;
    enlargement->is_busy = true;
    gw_worker_submit(service->worker, &enlargement->job);
}

void gw_enlarge_note_closing(struct gw_control_service *service, const struct gw_controlled *controlled)
{
    if (service->enlargement && service->enlargement->controlled == controlled)
        service->enlargement->controlled = NULL;
}

void gw_enlarge_stop(struct gw_control_service *service)
{
    service->is_ending = true;
    if (service->enlargement && service->enlargement->is_busy)
        service->enlargement->service = NULL;
    else
        free(service->enlargement);
    service->enlargement = NULL;
}
