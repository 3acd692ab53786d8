/* How the server's threads ask the loop. The loop answers once per tick however many clients ask, and never waits for
 * one. */
#pragma once

#include "core/queue.h"
#include "core/text.h"

enum gw_topic { GW_TOPIC_METRICS, GW_TOPIC_HEALTH, GW_TOPIC_ADVICE, GW_TOPIC_COUNT };

struct gw_mailbox {
    struct gw_queue questions;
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
