/* JetStream delivers a message that went astray again only after later ones. It would look missing meanwhile, and an
 * alert could fire after it had resolved. So at any break in the deliveries the consumer is made anew, to start after
 * the last message stored. */
#include "monitor/fleet/consumer.h"

#include "monitor/store/spool.h"

#include <inttypes.h>
#include <stdio.h>

#define FETCH_BYTES_MAX (16 << 20)
#define FETCH_WAIT_NS (500 * GW_NS_PER_MS)
#define ACK_WAIT_NS (120 * GW_NS_PER_S)
#define UNUSED_NS (GW_NS_PER_S * 86400 * 7) /* The bus then removes the consumer. */

void gw_consumer_init(struct gw_consumer *consumer, struct gw_bus *bus, uint64_t store_id, unsigned share,
                      unsigned shares)
{
    *consumer = (struct gw_consumer){ .bus = bus, .filter = gw_subject_of_share(share, shares) };
    snprintf(consumer->name, sizeof consumer->name, "collect-%016" PRIx64 "-%u-of-%u", store_id, share + 1, shares);
}

static void drop_messages(struct gw_consumer *consumer)
{
    natsMsgList_Destroy(&consumer->messages);
    consumer->messages = (natsMsgList){ 0 };
}

void gw_consumer_rewind(struct gw_consumer *consumer)
{
    drop_messages(consumer);
    natsSubscription_Destroy(consumer->subscription);
    consumer->subscription = NULL;
}

void gw_consumer_fini(struct gw_consumer *consumer)
{
    gw_consumer_rewind(consumer);
}

static natsStatus make_consumer(struct gw_consumer *consumer)
{
    jsConsumerConfig config;
    jsConsumerConfig_Init(&config);
    config.Durable = consumer->name;
    config.FilterSubject = consumer->filter.text;
    config.DeliverPolicy = js_DeliverByStartSequence;
    config.OptStartSeq = consumer->done + 1;
    config.AckPolicy = js_AckAll;
    config.AckWait = ACK_WAIT_NS;
    config.MaxAckPending = (int64_t)4 * GW_CONSUMER_MESSAGES_MAX;
    config.InactiveThreshold = UNUSED_NS;
    consumer->delivery = 0;
    return js_AddConsumer(NULL, consumer->bus->js, GW_STREAM_NAME, &config, NULL, NULL);
}

static natsStatus prepare_consumer(struct gw_consumer *consumer)
{
    jsConsumerInfo *info = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetConsumerInfo(&info, consumer->bus->js, GW_STREAM_NAME, consumer->name, NULL, &code);
    if (status != NATS_OK)
        return code == JSConsumerNotFoundErr ? make_consumer(consumer) : status;
    /* Until its first acknowledgement, a consumer's floor says nothing of where it started. */
    const uint64_t floor = info->AckFloor.Consumer ? info->AckFloor.Stream : GW_MAX(info->Config->OptStartSeq, 1) - 1;
    const bool is_at_rest = info->Delivered.Consumer == info->AckFloor.Consumer && !info->NumAckPending;
    const bool can_go_on = is_at_rest && floor >= consumer->done;
    consumer->done = GW_MAX(consumer->done, floor);
    consumer->delivery = info->Delivered.Consumer;
    jsConsumerInfo_Destroy(info);
    if (can_go_on)
        return NATS_OK;
    status = js_DeleteConsumer(consumer->bus->js, GW_STREAM_NAME, consumer->name, NULL, NULL);
    return status == NATS_OK ? make_consumer(consumer) : status;
}

static natsStatus subscribe(struct gw_consumer *consumer)
{
    if (consumer->stream_created_ns != consumer->bus->stream_created_ns)
        consumer->done = 0;
    consumer->stream_created_ns = consumer->bus->stream_created_ns;
    const natsStatus status = prepare_consumer(consumer);
    if (status != NATS_OK)
        return status;
    consumer->fetched = consumer->done;
    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = GW_STREAM_NAME;
    options.Consumer = consumer->name; /* Bound, so the library leaves it on the bus when the subscription ends. */
    return js_PullSubscribe(&consumer->subscription, consumer->bus->js, consumer->filter.text, consumer->name, NULL,
                            &options, NULL);
}

static bool follow_deliveries(struct gw_consumer *consumer)
{
    for (int i = 0; i < consumer->messages.Count; i++) {
        jsMsgMetaData *about = NULL;
        if (natsMsg_GetMetaData(&about, consumer->messages.Msgs[i]) != NATS_OK)
            return false;
        const bool is_next =
            about->Sequence.Consumer == ++consumer->delivery && about->Sequence.Stream > consumer->fetched;
        consumer->fetched = about->Sequence.Stream;
        consumer->waiting = about->NumPending;
        jsMsgMetaData_Destroy(about);
        if (!is_next)
            return false;
    }
    return true;
}

/* A bus that is broken is as quiet as one that has nothing to give, so this asks which it is. */
static natsStatus confirm_quiet(struct gw_consumer *consumer, bool *is_in_order)
{
    jsConsumerInfo *info = NULL;
    const natsStatus status = js_GetConsumerInfo(&info, consumer->bus->js, GW_STREAM_NAME, consumer->name, NULL, NULL);
    if (status != NATS_OK)
        return status;
    int queued = 0;
    natsSubscription_GetPending(consumer->subscription, &queued, NULL);
    *is_in_order = info->Delivered.Consumer == consumer->delivery || queued;
    consumer->waiting = info->NumPending;
    jsConsumerInfo_Destroy(info);
    return NATS_OK;
}

static natsStatus pull(struct gw_consumer *consumer, bool *is_in_order)
{
    jsFetchRequest request = { .Expires = FETCH_WAIT_NS,
                               .Batch = GW_CONSUMER_MESSAGES_MAX,
                               .MaxBytes = FETCH_BYTES_MAX };
    const natsStatus status = natsSubscription_FetchRequest(&consumer->messages, consumer->subscription, &request);
    if (status != NATS_OK && status != NATS_TIMEOUT)
        return status;
    if (!consumer->messages.Count)
        return confirm_quiet(consumer, is_in_order);
    *is_in_order = follow_deliveries(consumer);
    return NATS_OK;
}

int gw_consumer_fetch(struct gw_consumer *consumer, struct gw_error *err)
{
    /* A subscription does not outlive the connection that gw_bus_reach may replace. */
    if (consumer->subscription && natsConnection_Status(consumer->bus->connection) != NATS_CONN_STATUS_CONNECTED) {
        gw_consumer_rewind(consumer);
        consumer->bus->has_stream = false;
    }
    if (!consumer->subscription && gw_bus_reach(consumer->bus, err) < 0)
        return -1;
    bool is_in_order = false;
    natsStatus status = consumer->subscription ? NATS_OK : subscribe(consumer);
    if (status == NATS_OK)
        status = pull(consumer, &is_in_order);
    if (status == NATS_OK && is_in_order)
        return 0;
    if (status == NATS_OK)
        gw_error_add(err, "a message went astray between the bus and the collector");
    else
        gw_bus_fail(consumer->bus, status, "read the stream " GW_STREAM_NAME, err);
    gw_consumer_rewind(consumer);
    return -1;
}

static bool comes_before(const struct gw_message *piece, const struct gw_message *next)
{
    return piece->kind == GW_MESSAGE_PIECE && piece->origin == next->origin && piece->number == next->number &&
           piece->offset < next->offset && piece->len == next->offset - piece->offset;
}

int gw_consumer_assemble(struct gw_consumer *consumer, const struct gw_message *last, struct gw_text *batch,
                         struct gw_error *err)
{
    if (last->offset > GW_BATCH_BYTES_MAX)
        return gw_error_add(err, "it is larger than %d MiB", GW_BATCH_BYTES_MAX >> 20), 0;
    batch->len = 0;
    memcpy(gw_text_room(batch, (size_t)last->offset + last->len) + last->offset, last->bytes, last->len);
    batch->len = (size_t)last->offset + last->len;
    for (struct gw_message next = *last, piece; next.offset; next = piece) {
        natsMsg *received = NULL;
        const natsStatus status =
            next.previous ? js_GetMsg(&received, consumer->bus->js, GW_STREAM_NAME, next.previous, NULL, NULL)
                          : NATS_NOT_FOUND;
        if (status != NATS_OK && status != NATS_NOT_FOUND)
            return gw_bus_fail(consumer->bus, status, "fetch a piece of a batch", err);
        const bool fits = received && gw_bus_decode(received, &piece, err) == 0 &&
                          strcmp(piece.host, last->host) == 0 && comes_before(&piece, &next);
        if (fits)
            memcpy(batch->at + piece.offset, piece.bytes, piece.len);
        natsMsg_Destroy(received);
        if (!fits)
            return gw_error_add(err, "the bus no longer has all of its pieces"), 0;
    }
    return 1;
}

int gw_consumer_list_hosts(struct gw_consumer *consumer, bool (*on_host)(void *ctx, const struct gw_message *last),
                           void *ctx, struct gw_error *err)
{
    if (gw_bus_reach(consumer->bus, err) < 0)
        return -1;
    jsStreamInfo *info = NULL;
    jsOptions options = { .Stream.Info.SubjectsFilter = consumer->filter.text };
    natsStatus status = js_GetStreamInfo(&info, consumer->bus->js, GW_STREAM_NAME, &options, NULL);
    const jsStreamStateSubjects *subjects = info ? info->State.Subjects : NULL;
    bool goes_on = true;
    for (int i = 0; subjects && i < subjects->Count && status == NATS_OK && goes_on; i++) {
        natsMsg *received = NULL;
        struct gw_message last;
        status = js_GetLastMsg(&received, consumer->bus->js, GW_STREAM_NAME, subjects->List[i].Subject, NULL, NULL);
        if (status == NATS_NOT_FOUND)
            status = NATS_OK;
        if (received && gw_bus_decode(received, &last, &(struct gw_error){ 0 }) == 0)
            goes_on = on_host(ctx, &last);
        natsMsg_Destroy(received);
    }
    jsStreamInfo_Destroy(info);
    return status == NATS_OK ? 0 : gw_bus_fail(consumer->bus, status, "list the hosts", err);
}

void gw_consumer_acknowledge(struct gw_consumer *consumer)
{
    /* If this is lost, the next one covers it. At worst the messages come again, and the store knows them. */
    if (consumer->messages.Count)
        natsMsg_Ack(consumer->messages.Msgs[consumer->messages.Count - 1], NULL);
    consumer->done = consumer->fetched;
    drop_messages(consumer);
}
