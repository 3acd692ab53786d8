#include "monitor/web/mailbox.h"

#include "core/clock.h"

#include <stdatomic.h>
#include <stdlib.h>

#define PATIENCE_MS 8000 /* Within the 10 s that Prometheus gives a scrape. */
#define QUESTIONS_MAX 1024

/* Each of these is freed by the last of its users, since a client may give up before the loop gets to it. */
struct answer {
    atomic_uint users;
    bool is_good;
    struct gw_text text;
};

struct question {
    atomic_uint users;
    enum gw_topic topic;
    struct gw_queue reply;
};

static void release_answer(void *item)
{
    struct answer *answer = item;
    if (answer && !--answer->users) {
        free(answer->text.at);
        free(answer);
    }
}

static void release_question(void *item)
{
    struct question *question = item;
    gw_queue_close(&question->reply);
    if (!--question->users) {
        gw_queue_fini(&question->reply);
        free(question);
    }
}

void gw_mailbox_init(struct gw_mailbox *mailbox)
{
    gw_queue_init(&mailbox->questions,
                  &(struct gw_queue_opts){ QUESTIONS_MAX, GW_FULL_DROPS_NEWEST, release_question });
}

void gw_mailbox_fini(struct gw_mailbox *mailbox)
{
    gw_queue_fini(&mailbox->questions);
}

void gw_mailbox_answer(struct gw_mailbox *mailbox, bool (*write)(void *ctx, enum gw_topic topic, struct gw_text *out),
                       void *ctx)
{
    struct answer *answers[GW_TOPIC_COUNT] = { 0 };
    /* One that comes meanwhile is newer than these answers, and waits for the next tick. */
    for (size_t count = gw_queue_status(&mailbox->questions).len; count; count--) {
        struct question *question = gw_queue_pop(&mailbox->questions);
        struct answer *answer = answers[question->topic];
        if (!answer) {
            answer = answers[question->topic] = GW_NEW(struct answer);
            answer->users = 1;
            answer->is_good = write(ctx, question->topic, &answer->text);
        }
        answer->users++;
        gw_queue_push(&question->reply, answer, 1);
        release_question(question);
    }
    for (size_t i = 0; i < GW_TOPIC_COUNT; i++)
        release_answer(answers[i]);
}

void gw_mailbox_close(struct gw_mailbox *mailbox)
{
    gw_queue_close(&mailbox->questions);
    for (struct question *question; (question = gw_queue_pop(&mailbox->questions));)
        release_question(question);
}

enum gw_answer gw_mailbox_ask(struct gw_mailbox *mailbox, enum gw_topic topic, struct gw_text *out)
{
    struct question *question = GW_NEW(struct question);
    question->users = 2;
    question->topic = topic;
    gw_queue_init(&question->reply, &(struct gw_queue_opts){ 1, GW_FULL_DROPS_NEWEST, release_answer });
    gw_queue_push(&mailbox->questions, question, 1);
    gw_queue_await_item(&question->reply, gw_monotonic_ms() + PATIENCE_MS);
    struct answer *answer = gw_queue_pop(&question->reply);
    release_question(question);
    if (answer && answer->text.len)
        gw_text_add(out, answer->text.at, answer->text.len);
    const enum gw_answer result = !answer ? GW_ANSWER_NONE : answer->is_good ? GW_ANSWER_GOOD : GW_ANSWER_BAD;
    release_answer(answer);
    return result;
}
