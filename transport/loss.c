#include "transport/loss.h"

#include "transport/closing.h"

#define SUBBUFFER_BYTES_MIN 4096
#define GAP_TIER GW_MODELS_MAX /* The window that is reported, beside each model's own. */
#define MINOR_WITH_FALSE_ZEROS 13

enum place { PLACE_HEAD = 1, PLACE_TAIL, PLACE_MISSING, PLACE_UNREAD, PLACE_RISE };

struct packet_times {
    int64_t first_ns, last_ns;          /* Of its events. An empty packet has its end for both. */
    int64_t full_ns[GW_MODELS_MAX + 1]; /* From when on an event of each model might not have fitted. */
    uint64_t largest_bits;              /* Of its events. */
};

/* What is known about the count when the holes of a packet are given out. */
struct claim {
    uint64_t events_lost;
    bool shared;
    bool is_gap; /* If not, the holes only say that the time was not observed. */
};

struct gw_counter_faults gw_counter_faults_of(const struct gw_trace_info *info)
{
    const bool is_ust = info->tracer_name && strcmp(info->tracer_name, "lttng-ust") == 0;
    const bool reads_early = info->tracer_major > 2 || info->tracer_minor >= MINOR_WITH_FALSE_ZEROS;
    return (struct gw_counter_faults){ .zero_can_be_false = reads_early,
                                       .zero_is_often_false = is_ust,
                                       .can_be_stale = reads_early && is_ust };
}

void gw_loss_init(struct gw_loss *loss, const struct gw_loss_opts *opts)
{
    *loss = (struct gw_loss){ .opts = *opts, .cpu = GW_NONE };
}

static void forget_leading(struct gw_loss *loss)
{
    for (size_t i = 0; i < GW_LOSS_LOOKBACK; i++) {
        gw_packet_unref(loss->leading[i].packet);
        loss->leading[i].packet = NULL;
    }
}

void gw_loss_fini(struct gw_loss *loss)
{
    forget_leading(loss);
    gw_packet_unref(loss->last_with_events);
    loss->last_with_events = NULL;
}

/* Stamps the tiers that no longer fit, and returns the largest need that still does. */
static uint64_t note_room(uint64_t need_bits[], uint64_t room_bits, int64_t time_ns, struct packet_times *times)
{
    uint64_t largest = 0;
    for (size_t tier = 0; tier <= GAP_TIER; tier++) {
        if (need_bits[tier] > room_bits) {
            times->full_ns[tier] = time_ns;
            need_bits[tier] = 0;
        }
        largest = GW_MAX(largest, need_bits[tier]);
    }
    return largest;
}

/* While the buffer is full, an event is dropped if it is larger than the room left in its sub-buffer, though smaller
 * ones after it still fit. */
static struct packet_times scan(const struct gw_packet *packet)
{
    const struct gw_packet_info *info = &packet->info;
    struct packet_times times = { .first_ns = GW_TIME_MAX, .last_ns = info->end_ns };
    uint64_t need_bits[GAP_TIER + 1];
    memcpy(need_bits, info->channel->model_bits_max, sizeof info->channel->model_bits_max);
    need_bits[GAP_TIER] =
        info->channel->scheduler_bits_max ? info->channel->scheduler_bits_max : info->channel->any_bits_max;
    for (size_t tier = 0; tier <= GAP_TIER; tier++)
        times.full_ns[tier] = GW_TIME_MAX;
    uint64_t largest = note_room(need_bits, info->packet_bits - info->header_bits, info->begin_ns, &times);

    struct gw_error reported_by_the_merge = { 0 };
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    struct gw_cursor cursor = { 0 };
    gw_cursor_open(&cursor, packet, &reported_by_the_merge);
    for (uint64_t at_bits = info->header_bits;
         gw_cursor_header(&cursor) == GW_STEP_EVENT && gw_cursor_body(&cursor, registers);
         at_bits = cursor.reader.at_bits) {
        times.largest_bits = GW_MAX(times.largest_bits, cursor.reader.at_bits - at_bits);
        times.first_ns = GW_MIN(times.first_ns, cursor.time_ns);
        times.last_ns = cursor.time_ns;
        if (info->packet_bits - cursor.reader.at_bits < largest)
            largest = note_room(need_bits, info->packet_bits - cursor.reader.at_bits, cursor.time_ns, &times);
    }
    gw_cursor_fini(&cursor);

    const bool empty = times.first_ns == GW_TIME_MAX;
    times.first_ns = empty ? info->end_ns : times.first_ns;
    for (size_t tier = 0; tier <= GAP_TIER; tier++)
        times.full_ns[tier] = GW_MIN(times.full_ns[tier], empty ? info->begin_ns : times.last_ns);
    return times;
}

static uint64_t make_id(const struct gw_loss *loss, enum place place, uint64_t sequence, int64_t time_ns)
{
    return gw_hash(gw_hash(gw_hash(loss->opts.seed, place), sequence), (uint64_t)time_ns) | 1;
}

static struct gw_gap make_gap(const struct gw_loss *loss, enum place place, uint64_t sequence, int64_t begin_ns,
                              int64_t end_ns)
{
    end_ns = GW_MAX(begin_ns, end_ns);
    return (struct gw_gap){ .id = make_id(loss, place, sequence, end_ns),
                            .channel = loss->opts.channel,
                            .cpu = loss->cpu,
                            .begin_ns = begin_ns,
                            .end_ns = end_ns,
                            .outer_begin_ns = begin_ns,
                            .outer_end_ns = end_ns,
                            .events_lost = GW_COUNT_UNKNOWN,
                            .packets_lost = GW_COUNT_UNKNOWN };
}

static void give_hole(const struct gw_loss *loss, const struct gw_gap *gap, uint32_t models, const struct claim *claim)
{
    const struct gw_hole hole = { .begin_ns = gap->begin_ns,
                                  .end_ns = gap->end_ns,
                                  .gap = claim->is_gap ? gap->id : 0,
                                  .events_lost = claim->events_lost,
                                  .cpu = loss->cpu,
                                  .models = models,
                                  .shares_count = claim->shared };
    if (models)
        loss->opts.on_hole(loss->opts.ctx, &hole);
}

/* Returns the id that the window will be reported under. */
static uint64_t add_pending(struct gw_loss *loss, const struct gw_gap *gap)
{
    if (loss->pending_count < GW_LOSS_WINDOWS_MAX)
        loss->pending[loss->pending_count++] = *gap;
    struct gw_gap *last = &loss->pending[loss->pending_count - 1];
    last->end_ns = GW_MAX(last->end_ns, gap->end_ns);
    return last->id;
}

static void suspect_tail(struct gw_loss *loss, const struct gw_packet *packet, const struct packet_times *times,
                         const struct claim *claim)
{
    struct gw_gap gap = make_gap(loss, PLACE_TAIL, packet->info.sequence, times->full_ns[GAP_TIER],
                                 GW_MAX(packet->info.end_ns, times->last_ns));
    if (claim->is_gap)
        gap.id = add_pending(loss, &gap);
    /* With a coarse clock the last event can bear the packet's end, and the loss still follow it. */
    gap.end_ns += !gw_packet_is_empty(packet) && gap.end_ns == times->last_ns;
    for (uint32_t left = packet->info.channel->models; left;) {
        uint32_t models = 0;
        gap.begin_ns = times->full_ns[__builtin_ctz(left)];
        for (unsigned model = 0; model < GW_MODELS_MAX; model++)
            models |= (uint32_t)(times->full_ns[model] == gap.begin_ns) << model & left;
        give_hole(loss, &gap, models, claim);
        left &= ~models;
    }
}

/* Notes the two places where a packet can have counted a loss: before its first event, and at its tail. */
static void suspect_packet(struct gw_loss *loss, const struct gw_loss_suspect *suspect, struct claim claim)
{
    const struct gw_packet *packet = suspect->packet;
    const struct packet_times times = scan(packet);
    /* A packet that began as the last one ended had room from then on. */
    const bool has_head =
        suspect->previous_end_ns != packet->info.begin_ns && suspect->previous_end_ns < times.first_ns;
    const bool has_tail = !has_head || !gw_packet_is_empty(packet);
    claim.shared |= has_head && has_tail;
    if (has_head) {
        struct gw_gap gap = make_gap(loss, PLACE_HEAD, packet->info.sequence, suspect->previous_end_ns, times.first_ns);
        gap.id = claim.is_gap ? add_pending(loss, &gap) : 0;
        give_hole(loss, &gap, packet->info.channel->models, &claim);
    }
    if (has_tail)
        suspect_tail(loss, packet, &times, &claim);
}

static enum gw_gap_cause cause_of_missing(const struct gw_loss *loss, const struct gw_packet *packet)
{
    if (loss->damaged)
        return GW_GAP_UNDECODABLE;
    if (loss->was_detached)
        return GW_GAP_DETACHED;
    /* `lttng clear` starts a new file, and opens it with a bare packet. */
    const bool is_clear = (loss->opts.sees_clears || loss->was_removed) && !packet->offset && gw_packet_is_bare(packet);
    return is_clear ? GW_GAP_CLEARED : GW_GAP_PACKETS_MISSING;
}

static bool find_missing(const struct gw_loss *loss, const struct gw_packet *packet, struct gw_gap *gap)
{
    const struct gw_packet_info *info = &packet->info;
    const bool skipped = info->sequence > loss->next_sequence;
    if (!loss->started || !(skipped || loss->damaged))
        return false;
    const int64_t begin_ns = loss->last_with_events ? scan(loss->last_with_events).last_ns : loss->end_ns;
    *gap = make_gap(loss, PLACE_MISSING, info->sequence, begin_ns, scan(packet).first_ns);
    gap->cause = cause_of_missing(loss, packet);
    gap->packets_lost = skipped ? info->sequence - loss->next_sequence : GW_COUNT_UNKNOWN;
    give_hole(loss, gap, info->channel->models, &(struct claim){ .is_gap = true });
    return true;
}

static bool is_trusted(const struct gw_loss *loss, const struct gw_packet_info *info, uint64_t *rise)
{
    const unsigned bits = info->channel->discarded_bits;
    *rise = gw_extend(info->discarded - loss->discarded, bits, false);
    const bool fell = info->discarded < loss->discarded && (bits == 64 || *rise >> (bits - 1));
    /* One that narrow falls, or reads 0, in the ordinary course of wrapping. */
    return bits < GW_COUNTER_BITS_SAFE || (!fell && (info->discarded || !loss->discarded));
}

/* Turns the pending windows into the gaps of one rise. The longest is the likeliest, and carries the count. */
static size_t settle(struct gw_loss *loss, const struct gw_packet_info *info, uint64_t rise, struct gw_gap *gaps)
{
    size_t longest = loss->has_unlikely;
    for (size_t i = 0; i < loss->pending_count; i++) {
        struct gw_gap *gap = &gaps[i];
        *gap = loss->pending[i];
        gap->outer_begin_ns = GW_MIN(loss->trusted_end_ns, loss->pending[0].begin_ns);
        gap->outer_end_ns = loss->pending[loss->pending_count - 1].end_ns;
        gap->packets_lost = gw_channel_has(info->channel, GW_PACKET_SEQUENCE) ? 0 : GW_COUNT_UNKNOWN;
        if (i > longest && gap->end_ns - gap->begin_ns >= gaps[longest].end_ns - gaps[longest].begin_ns)
            longest = i;
    }
    gaps[longest].events_lost = rise;
    return loss->pending_count;
}

/* For when the packet after it has not borne its counter out. */
static void suspect_stale(struct gw_loss *loss)
{
    const struct packet_times times = scan(loss->last_with_events);
    suspect_tail(loss, loss->last_with_events, &times, &(struct claim){ .shared = true, .is_gap = true });
    loss->has_unlikely = true;
}

static void suspect_leading(struct gw_loss *loss, const struct gw_packet *current, uint64_t rise)
{
    const struct claim claim = { rise, true, loss->opts.faults.zero_is_often_false };
    for (size_t i = 0; i < GW_LOSS_LOOKBACK; i++) {
        const struct gw_packet *packet = loss->leading[i].packet;
        const struct gw_packet *next = i + 1 < GW_LOSS_LOOKBACK ? loss->leading[i + 1].packet : current;
        if (!packet || !gw_packet_lacks_room(&packet->info))
            continue;
        /* The kernel's false zeros have only been seen where a live timer closes packets. */
        if (loss->opts.faults.zero_is_often_false || packet->info.end_ns != next->info.begin_ns)
            suspect_packet(loss, &loss->leading[i], claim);
    }
    forget_leading(loss);
}

static void remember(struct gw_loss *loss, const struct gw_loss_suspect *suspect)
{
    struct gw_packet *packet = suspect->packet;
    if (loss->opts.faults.zero_can_be_false && !loss->discarded) {
        gw_packet_unref(loss->leading[0].packet);
        memmove(loss->leading, loss->leading + 1, sizeof loss->leading - sizeof *loss->leading);
        loss->leading[GW_LOSS_LOOKBACK - 1] = *suspect;
        gw_packet_ref(packet);
    }
    if (!gw_packet_is_empty(packet)) {
        gw_packet_unref(loss->last_with_events);
        loss->last_with_events = gw_packet_ref(packet);
    }
    loss->fill = gw_packet_is_empty(packet) ? GW_FILL_PARTLY : GW_FILL_UNMEASURED;
    loss->started = true;
    loss->damaged = loss->was_detached = loss->was_removed = false;
    loss->next_sequence = gw_add_saturated(packet->info.sequence, 1);
    loss->end_ns = packet->info.end_ns;
}

static void start(struct gw_loss *loss, const struct gw_packet *packet)
{
    loss->cpu = packet->info.cpu;
    loss->end_ns = loss->trusted_end_ns = packet->info.begin_ns;
    if (packet->info.sequence && packet->info.discarded) {
        /* The counter is a baseline. How much of it this packet added is not known. */
        const struct packet_times times = scan(packet);
        loss->discarded = packet->info.discarded;
        suspect_tail(loss, packet, &times, &(struct claim){ .is_gap = false });
    }
}

void gw_loss_account(struct gw_loss *loss, struct gw_packet *packet)
{
    const struct gw_packet_info *info = &packet->info;
    struct gw_gap gaps[GW_LOSS_WINDOWS_MAX + 1];
    if (!loss->started)
        start(loss, packet);
    size_t count = find_missing(loss, packet, gaps);
    const struct gw_loss_suspect suspect = { packet, count ? info->begin_ns : loss->end_ns };

    uint64_t rise;
    const bool is_believed = is_trusted(loss, info, &rise);
    if (loss->may_be_stale && rise && !count)
        suspect_stale(loss);
    loss->may_be_stale = loss->opts.faults.can_be_stale && !rise && info->discarded && !gw_packet_is_empty(packet) &&
                         gw_packet_lacks_room(info);
    if (!is_believed) {
        loss->opts.counters->of[GW_COUNTER_COUNTER_DISTRUSTED]++;
        suspect_packet(loss, &suspect, (struct claim){ .shared = true, .is_gap = true });
    } else {
        if (rise) {
            suspect_leading(loss, packet, rise);
            suspect_packet(loss, &suspect,
                           (struct claim){ rise, count || loss->pending_count > loss->has_unlikely, true });
            count += settle(loss, info, rise, gaps + count);
            for (size_t i = 0; i < count; i++)
                gaps[i].rise = make_id(loss, PLACE_RISE, info->sequence, info->end_ns);
        }
        loss->pending_count = 0;
        loss->has_unlikely = false;
        loss->discarded = info->discarded;
        loss->trusted_end_ns = info->end_ns;
    }
    remember(loss, &suspect);
    for (size_t i = 0; i < count; i++)
        gaps[i].replayed = packet->replayed;
    if (count)
        loss->opts.on_gaps(loss->opts.ctx, gaps, count);
}

int64_t gw_loss_last_event_ns(const struct gw_loss *loss)
{
    return loss->last_with_events ? scan(loss->last_with_events).last_ns : GW_TIME_MIN;
}

int64_t gw_loss_blamable_from_ns(const struct gw_loss *loss)
{
    for (size_t i = 0; i < GW_LOSS_LOOKBACK; i++)
        if (loss->leading[i].packet && gw_packet_lacks_room(&loss->leading[i].packet->info))
            return loss->leading[i].packet->info.begin_ns;
    return loss->may_be_stale ? loss->last_with_events->info.begin_ns : GW_TIME_MAX;
}

static enum gw_fill measure_fill(const struct gw_packet *packet)
{
    const struct gw_packet_info *info = &packet->info;
    if (info->packet_bits / 8 < SUBBUFFER_BYTES_MIN || !gw_packet_may_be_full(info))
        return GW_FILL_PARTLY;
    const struct packet_times times = scan(packet);
    if (info->content_bits == info->packet_bits && times.last_ns == info->end_ns)
        return GW_FILL_EXACTLY;
    return info->packet_bits - info->content_bits < times.largest_bits ? GW_FILL_NEARLY : GW_FILL_PARTLY;
}

enum gw_fill gw_loss_last_fill(struct gw_loss *loss)
{
    if (loss->fill == GW_FILL_UNMEASURED)
        loss->fill = loss->last_with_events ? measure_fill(loss->last_with_events) : GW_FILL_PARTLY;
    return loss->fill;
}

void gw_loss_resume(struct gw_loss *loss, uint32_t cpu, uint64_t next_sequence, int64_t end_ns, uint64_t discarded)
{
    gw_loss_fini(loss);
    loss->pending_count = 0;
    loss->may_be_stale = loss->has_unlikely = false;
    loss->started = loss->was_detached = true;
    loss->cpu = cpu;
    loss->next_sequence = next_sequence;
    loss->end_ns = loss->trusted_end_ns = end_ns;
    loss->discarded = discarded;
}

void gw_loss_unread(struct gw_loss *loss, enum gw_gap_cause cause, int64_t begin_ns, int64_t end_ns, uint32_t models)
{
    struct gw_gap gap = make_gap(loss, PLACE_UNREAD, (uint64_t)begin_ns, begin_ns, end_ns);
    gap.cause = cause;
    give_hole(loss, &gap, models, &(struct claim){ .is_gap = true });
    loss->opts.on_gaps(loss->opts.ctx, &gap, 1);
}
