/* All that passes between the loop and the server's threads. The loop answers once per tick however many clients ask,
 * and never waits for one. */
#pragma once

#include "monitor/output/text.h"

#include <pthread.h>

enum gw_topic { GW_TOPIC_METRICS, GW_TOPIC_HEALTH, GW_TOPIC_ADVICE, GW_TOPIC_COUNT };

struct gw_mailbox {
    pthread_mutex_t lock;
    pthread_cond_t answered, closed;
    bool is_closed;
    struct gw_letter {
        bool is_wanted, is_good;
        uint64_t serial;
        struct gw_text text;
    } letters[GW_TOPIC_COUNT];
};

void gw_mailbox_init(struct gw_mailbox *mailbox);
void gw_mailbox_fini(struct gw_mailbox *mailbox);

/* On the loop. `write` returns whether its news is good. */
void gw_mailbox_answer(struct gw_mailbox *mailbox, bool (*write)(void *ctx, enum gw_topic topic, struct gw_text *out),
                       void *ctx);
void gw_mailbox_close(struct gw_mailbox *mailbox);

enum gw_answer { GW_ANSWER_GOOD, GW_ANSWER_BAD, GW_ANSWER_NONE };

/* On a client's thread. Adds a text that was written after the call began, unless the loop is stuck or has stopped. */
enum gw_answer gw_mailbox_ask(struct gw_mailbox *mailbox, enum gw_topic topic, struct gw_text *out);
bool gw_mailbox_sleep(struct gw_mailbox *mailbox, long ms); /* Returns false, at once, when it has been closed. */
