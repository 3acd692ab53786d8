#include "monitor/notify/destination.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "monitor/format/words.h"
#include "monitor/notify/kept.h"
#include "monitor/store/db/file.h"

#include <stdio.h>
#include <stdlib.h>

#define FIRST_RETRY_MS 250
#define RETRY_MS_MAX 30000
#define PROBE_MS 10000 /* After a failure that left nothing to try again. */
#define SHUTDOWN_MS 2500

/* An item of `waiting`. */
struct queued {
    struct gw_destination *to;
    struct gw_notice *notice;
};

static void on_timer(uv_timer_t *timer);

static bool takes(const struct gw_destination_settings *settings, const struct gw_notice *notice)
{
    return notice->severity >= settings->min_severity && (!settings->rules || settings->rules >> notice->rule & 1);
}

/* A run that is killed must not have told more than the next one knows, or the two would tell one loss in different
 * ways. A commit takes milliseconds, and one that does not is not waited for. */
static uint64_t ready_ms(const struct gw_destination *destination, const struct queued *queued)
{
    return destination->is_ending || queued->notice->commit <= destination->shared->committed
               ? 0
               : queued->notice->patient_until_ms;
}

/* One that has failed is told again what is firing, or it could never be seen to recover. */
static bool resends(const struct gw_destination *destination)
{
    return !destination->is_ending && (destination->settings.resend_ms || destination->failures);
}

static uint64_t next_resend_ms(const struct gw_destination *destination)
{
    return uv_now(destination->loop) + (destination->settings.resend_ms ? destination->settings.resend_ms : PROBE_MS);
}

/* Work starts from the timer, never from the caller: the alert's own record leaves first, and carriers need not be
 * re-entrant. */
static void plan(struct gw_destination *destination)
{
    const uint64_t now_ms = uv_now(destination->loop);
    const struct queued *next = destination->batch_len ? NULL : gw_queue_peek(&destination->waiting, 0);
    uint64_t due_ms = destination->is_ending ? destination->deadline_ms : UINT64_MAX;
    if (!destination->is_sending) {
        if (next)
            due_ms = GW_MIN(due_ms, GW_MAX(destination->retry_ms, ready_ms(destination, next)));
        else if (destination->is_ending || destination->batch_len || destination->resend_left)
            due_ms = GW_MIN(due_ms, destination->retry_ms);
        else if (resends(destination))
            due_ms = destination->resend_ms;
    }
    if (due_ms == UINT64_MAX)
        uv_timer_stop(&destination->timer);
    else
        uv_timer_start(&destination->timer, on_timer, due_ms - GW_MIN(due_ms, now_ms), 0);
}

/* For a notice that has been delivered or given up. Takes the reference. */
static void settle(const struct gw_destination *destination, struct gw_notice *notice)
{
    gw_keep_notice(destination, notice, false);
    gw_notice_release(notice);
}

static void settle_batch(struct gw_destination *destination)
{
    while (destination->batch_len) {
        struct gw_notice *notice = destination->batch[--destination->batch_len];
        if (destination->is_resending)
            gw_notice_release(notice);
        else
            settle(destination, notice);
    }
    destination->batch_failures = 0;
}

/* NULL if none waits. */
static struct gw_notice *take_waiting(struct gw_destination *destination)
{
    struct queued *queued = gw_queue_pop(&destination->waiting);
    struct gw_notice *notice = queued ? queued->notice : NULL;
    free(queued);
    return notice;
}

static void fill_batch(struct gw_destination *destination)
{
    const size_t room = destination->carrier->batch_max;
    const uint64_t now_ms = uv_now(destination->loop);
    const gw_notices *firing = &destination->shared->firing;
    const struct queued *next = gw_queue_peek(&destination->waiting, 0);
    GW_ASSERT(!destination->is_sending && room <= GW_BATCH_MAX);
    destination->is_resending = !next;
    for (; next && destination->batch_len < room && ready_ms(destination, next) <= now_ms;
         next = gw_queue_peek(&destination->waiting, 0))
        destination->batch[destination->batch_len++] = take_waiting(destination);
    if (!destination->is_resending)
        return;
    if (destination->is_ending) {
        destination->resend_left = 0;
    } else if (!destination->resend_left && resends(destination) && now_ms >= destination->resend_ms) {
        destination->resend_left = firing->len;
        destination->resend_ms = next_resend_ms(destination);
    }
    /* From the end down, so that an item which fills the place of a resolved one is never missed. */
    while (destination->resend_left && destination->batch_len < room) {
        if (--destination->resend_left >= firing->len)
            continue;
        struct gw_notice *notice = firing->at[destination->resend_left];
        if (takes(&destination->settings, notice))
            destination->batch[destination->batch_len++] = gw_notice_keep(notice);
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct gw_destination *destination = handle->data;
    GW_ASSERT(!gw_destination_backlog(destination) && !destination->early.len);
    gw_arena_fini(&destination->texts);
    gw_queue_fini(&destination->waiting);
    free(destination->early.at);
    free(destination);
}

static void leave(const struct gw_destination *destination, struct gw_notice *notice)
{
    if (destination->keeps_backlog)
        gw_notice_release(notice);
    else
        settle(destination, notice);
}

static void close_now(struct gw_destination *destination)
{
    const size_t left = gw_destination_backlog(destination);
    if (left && destination->keeps_backlog)
        gw_say("%s for the destination \"%s\" could not be delivered; the next run on this store goes on trying",
               gw_words_counted(left, "notification").text, destination->settings.name);
    else if (left)
        gw_say("%s never reached the destination \"%s\"", gw_words_counted(left, "notification").text,
               destination->settings.name);
    if (destination->carrier->close)
        destination->carrier->close(destination);
    while (destination->batch_len)
        leave(destination, destination->batch[--destination->batch_len]);
    for (struct gw_notice *notice; (notice = take_waiting(destination));)
        leave(destination, notice);
    uv_close((uv_handle_t *)&destination->timer, on_closed);
}

static void on_timer(uv_timer_t *timer)
{
    struct gw_destination *destination = timer->data;
    if (destination->is_ending &&
        (!gw_destination_backlog(destination) || uv_now(destination->loop) >= destination->deadline_ms)) {
        close_now(destination);
        return;
    }
    if (!destination->batch_len)
        fill_batch(destination);
    const bool is_due = destination->batch_len && !destination->is_sending;
    destination->is_sending |= is_due;
    plan(destination);
    if (is_due)
        destination->carrier->send(destination);
}

static void note_failure(struct gw_destination *destination, enum gw_outcome outcome, const char *cause)
{
    const unsigned attempts_max = destination->carrier->attempts_max;
    const bool is_given_up = outcome == GW_REFUSED || ++destination->batch_failures == attempts_max;
    if (!destination->failures)
        gw_say("cannot notify the destination \"%s\": %s%s", destination->settings.name, cause,
               is_given_up || destination->is_ending ? "" : "; trying again");
    snprintf(destination->fault.text, sizeof destination->fault.text, "%s", cause);
    destination->failed_attempts++;
    const uint64_t pause_ms = GW_MIN((uint64_t)FIRST_RETRY_MS << GW_MIN(destination->failures, 16), RETRY_MS_MAX);
    destination->failures++;
    destination->retry_ms = outcome == GW_REFUSED ? 0 : uv_now(destination->loop) + pause_ms;
    if (!destination->settings.resend_ms)
        destination->resend_ms = next_resend_ms(destination);
    if (destination->is_ending && !is_given_up)
        destination->deadline_ms = 0;
    destination->dropped += is_given_up && !destination->is_resending ? destination->batch_len : 0;
    /* A repeat is not worth keeping: by the next attempt, its alert may have resolved. */
    if (is_given_up || destination->is_resending)
        settle_batch(destination);
}

void gw_destination_done(struct gw_destination *destination, enum gw_outcome outcome, const char *cause)
{
    GW_ASSERT(destination->is_sending && destination->batch_len);
    destination->is_sending = false;
    if (destination->shared->on_answer) {
        settle_batch(destination);
        destination->shared->on_answer(destination->shared->ctx, destination, outcome == GW_DELIVERED, cause);
    } else if (outcome == GW_DELIVERED) {
        if (destination->failures) {
            gw_say("the destination \"%s\" works again", destination->settings.name);
            destination->recovered_ns = gw_wall_clock_ns();
        }
        destination->failures = 0;
        destination->sent += destination->is_resending ? 0 : destination->batch_len;
        settle_batch(destination);
    } else {
        note_failure(destination, outcome, cause);
    }
    plan(destination);
}

/* An update goes first, since the record after it has its counts too. */
static bool is_expendable(const void *queued)
{
    return ((const struct queued *)queued)->notice->is_update;
}

static void drop(void *item)
{
    struct queued *queued = item;
    if (!queued->to->dropped++)
        gw_say("the backlog of the destination \"%s\" is full, so its oldest notifications are dropped",
               queued->to->settings.name);
    settle(queued->to, queued->notice);
    free(queued);
}

/* Takes the reference. */
static void enqueue(struct gw_destination *destination, struct gw_notice *notice)
{
    struct queued *queued = GW_NEW(struct queued);
    *queued = (struct queued){ destination, notice };
    gw_queue_push(&destination->waiting, queued, 1);
    plan(destination);
}

/* Alertmanager tells nobody of an alert that ends within its group_wait, which runs from when the alert reached it. */
static bool is_early(struct gw_destination *destination, const struct gw_notice *notice)
{
    const int64_t least_ns = (int64_t)destination->settings.min_firing_ms * GW_NS_PER_MS;
    const int64_t arrived_ns = GW_MAX(notice->told_ns, destination->recovered_ns);
    return least_ns && notice->is_resolved &&
           ((destination->failures && gw_destination_backlog(destination)) ||
            gw_wall_clock_ns() - arrived_ns < least_ns);
}

static struct gw_notice *take_early(struct gw_destination *destination, size_t at)
{
    struct gw_notice *notice = destination->early.at[at];
    destination->early.at[at] = destination->early.at[--destination->early.len];
    return notice;
}

void gw_destination_offer(struct gw_destination *destination, struct gw_notice *notice, bool is_wanted)
{
    const struct gw_destination_settings *settings = &destination->settings;
    if (!takes(settings, notice) || (notice->is_update && !settings->wants_updates && !is_wanted) ||
        (notice->is_superseded && settings->type == GW_TO_ALERTMANAGER))
        return;
    /* That would page again for an incident that someone has closed there. */
    if (settings->type == GW_TO_PAGERDUTY && notice->is_stopped && notice->update && !is_wanted)
        return;
    /* With the same labels firing again, the alert simply goes on. */
    for (size_t i = destination->early.len; i--;)
        if (destination->early.at[i]->key == notice->key)
            settle(destination, take_early(destination, i));
    gw_keep_notice(destination, notice, true);
    if (is_early(destination, notice) && destination->early.len < settings->backlog_max)
        *GW_PUSH(destination->early) = gw_notice_keep(notice);
    else
        enqueue(destination, gw_notice_keep(notice));
}

void gw_destination_tell_firing(struct gw_destination *destination)
{
    for (size_t i = 0; i < destination->shared->firing.len; i++)
        gw_destination_offer(destination, destination->shared->firing.at[i], true);
}

void gw_destination_tick(struct gw_destination *destination)
{
    for (size_t i = destination->early.len; i--;)
        if (!is_early(destination, destination->early.at[i]))
            enqueue(destination, take_early(destination, i));
    plan(destination);
}

static const char *keep(struct gw_arena *texts, const char *text)
{
    return text ? gw_arena_strdup(texts, text) : NULL;
}

void gw_destination_configure(struct gw_destination *destination, const struct gw_destination_settings *settings)
{
    struct gw_destination_settings *own = &destination->settings;
    gw_arena_fini(&destination->texts);
    destination->texts = (struct gw_arena){ 0 };
    *own = *settings;
    const char **const texts[] = { &own->name,    &own->target,    &own->token_file,
                                   &own->ca_file, &own->cert_file, &own->key_file };
    for (size_t i = 0; i < GW_COUNT(texts); i++)
        *texts[i] = keep(&destination->texts, *texts[i]);
    for (size_t i = 0; i < GW_COMMAND_WORDS_MAX; i++)
        own->arguments[i] = keep(&destination->texts, own->arguments[i]);
    gw_queue_set_limit(&destination->waiting, own->backlog_max);
    gw_keep_destination(destination, true);
    destination->retry_ms = 0;
    destination->resend_ms = GW_MIN(destination->resend_ms, next_resend_ms(destination));
    plan(destination);
}

struct gw_destination *gw_destination_new(uv_loop_t *loop, const struct gw_destination_settings *settings,
                                          const struct gw_dispatch_state *shared)
{
    static const struct gw_carrier *const carriers[GW_TO_COUNT] = {
        [GW_TO_TERMINAL] = &gw_terminal_carrier,
        [GW_TO_JOURNAL] = &gw_datagram_carrier,
        [GW_TO_SYSLOG] = &gw_datagram_carrier,
        [GW_TO_WEBHOOK] = &gw_webhook_carrier,
        [GW_TO_ALERTMANAGER] = &gw_alertmanager_carrier,
        [GW_TO_COMMAND] = &gw_command_carrier,
        [GW_TO_SLACK] = &gw_paging_carrier,
        [GW_TO_TEAMS] = &gw_paging_carrier,
        [GW_TO_DISCORD] = &gw_paging_carrier,
        [GW_TO_PAGERDUTY] = &gw_paging_carrier,
    };
    struct gw_destination *destination = GW_NEW(struct gw_destination);
    destination->loop = loop;
    destination->id = gw_store_random_id();
    destination->shared = shared;
    gw_queue_init(&destination->waiting, &(struct gw_queue_opts){ 1, GW_FULL_DROPS_OLDEST, drop, is_expendable });
    destination->carrier = carriers[settings->type];
    destination->resend_ms = UINT64_MAX;
    uv_timer_init(loop, &destination->timer);
    destination->timer.data = destination;
    gw_destination_configure(destination, settings);
    return destination;
}

void gw_destination_end(struct gw_destination *destination, bool is_removed)
{
    destination->keeps_backlog = !is_removed && destination->shared->store;
    gw_keep_destination(destination, !is_removed);
    /* These give their last counts, and are left to lapse. */
    while (destination->early.len) {
        struct gw_notice *notice = take_early(destination, 0);
        enqueue(destination, gw_notice_as_firing(notice));
        leave(destination, notice);
    }
    destination->is_ending = true;
    destination->retry_ms = 0;
    destination->deadline_ms = uv_now(destination->loop) + SHUTDOWN_MS;
    plan(destination);
}
