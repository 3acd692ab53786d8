#include "monitor/web/mailbox.h"

#include <stdlib.h>
#include <time.h>

#define PATIENCE_MS 8000 /* Within the 10 s that Prometheus gives a scrape. */

void gw_mailbox_init(struct gw_mailbox *mailbox)
{
    *mailbox = (struct gw_mailbox){ .lock = PTHREAD_MUTEX_INITIALIZER };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&mailbox->answered, &monotonic);
    pthread_cond_init(&mailbox->closed, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void gw_mailbox_fini(struct gw_mailbox *mailbox)
{
    for (size_t i = 0; i < GW_TOPIC_COUNT; i++)
        free(mailbox->letters[i].text.at);
    pthread_cond_destroy(&mailbox->answered);
    pthread_cond_destroy(&mailbox->closed);
}

void gw_mailbox_answer(struct gw_mailbox *mailbox, bool (*write)(void *ctx, enum gw_topic topic, struct gw_text *out),
                       void *ctx)
{
    if (pthread_mutex_trylock(&mailbox->lock) != 0)
        return;
    for (enum gw_topic topic = 0; topic < GW_TOPIC_COUNT; topic++) {
        struct gw_letter *letter = &mailbox->letters[topic];
        if (!letter->is_wanted)
            continue;
        letter->is_wanted = false;
        letter->text.len = 0;
        letter->is_good = write(ctx, topic, &letter->text);
        letter->serial++;
        pthread_cond_broadcast(&mailbox->answered);
    }
    pthread_mutex_unlock(&mailbox->lock);
}

void gw_mailbox_close(struct gw_mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->is_closed = true;
    pthread_cond_broadcast(&mailbox->answered);
    pthread_cond_broadcast(&mailbox->closed);
    pthread_mutex_unlock(&mailbox->lock);
}

static struct timespec after(long ms)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t ns = now.tv_nsec + ms * GW_NS_PER_MS;
    return (struct timespec){ .tv_sec = now.tv_sec + ns / GW_NS_PER_S, .tv_nsec = ns % GW_NS_PER_S };
}

enum gw_answer gw_mailbox_ask(struct gw_mailbox *mailbox, enum gw_topic topic, struct gw_text *out)
{
    const struct timespec deadline = after(PATIENCE_MS);
    struct gw_letter *letter = &mailbox->letters[topic];
    pthread_mutex_lock(&mailbox->lock);
    const uint64_t old = letter->serial;
    letter->is_wanted = true;
    while (letter->serial == old && !mailbox->is_closed &&
           pthread_cond_timedwait(&mailbox->answered, &mailbox->lock, &deadline) == 0)
        continue;
    const enum gw_answer answer = letter->serial == old ? GW_ANSWER_NONE
                                  : letter->is_good     ? GW_ANSWER_GOOD
                                                        : GW_ANSWER_BAD;
    if (answer != GW_ANSWER_NONE && letter->text.len)
        gw_text_add(out, letter->text.at, letter->text.len);
    pthread_mutex_unlock(&mailbox->lock);
    return answer;
}

bool gw_mailbox_sleep(struct gw_mailbox *mailbox, long ms)
{
    const struct timespec deadline = after(ms);
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->is_closed && pthread_cond_timedwait(&mailbox->closed, &mailbox->lock, &deadline) == 0)
        continue;
    const bool is_open = !mailbox->is_closed;
    pthread_mutex_unlock(&mailbox->lock);
    return is_open;
}
