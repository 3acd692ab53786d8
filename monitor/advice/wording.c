/* Advice in words, and in JSON. */
#include "monitor/advice/recipe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CURED "The session was resized, and nothing has been lost since."

static const char *const pattern_names[] = { "none",       "burst",       "steady",     "read_timer",
                                             "live_timer", "overload",    "stall",      "packets_removed",
                                             "unknown",    "overwritten", "unmeasured", "unknown" };

struct gw_words gw_advice_size(uint64_t bytes)
{
    struct gw_words words;
    unsigned unit = 0;
    while (unit < 3 && bytes >> 10 * (unit + 1))
        unit++;
    const double size = (double)bytes / (double)GW_BIT(10 * unit);
    snprintf(words.text, sizeof words.text, size < 10 ? "%.2g %s" : "%.0f %s", size,
             (const char *[]){ "bytes", "KiB", "MiB", "GiB" }[unit]);
    return words;
}

static void add_cause(struct gw_text *out, const struct gw_channel_advice *channel)
{
    const struct gw_words backlog = gw_advice_size(channel->backlog_bytes),
                          stall = gw_words_duration(channel->stall_ns);
    switch (channel->pattern) {
    case GW_PATTERN_STEADY:
        gw_text_printf(out,
                       "A steady overload of too small a buffer: channel %s overflows again and again, and one buffer "
                       "needed about %s.",
                       channel->name, backlog.text);
        break;
    case GW_PATTERN_READ_TIMER:
        gw_text_printf(out, "Channel %s fills between two ticks of its read timer, which bring up to about %s.",
                       channel->name, backlog.text);
        break;
    case GW_PATTERN_LIVE_TIMER:
        gw_text_printf(out,
                       "Channel %s lost events with its sub-buffers not full: the live timer uses them up, or an event "
                       "is larger than one.",
                       channel->name);
        break;
    case GW_PATTERN_OVERLOAD:
        gw_text_printf(out, "Steady overload: channel %s keeps getting events faster than they are taken away.",
                       channel->name);
        break;
    case GW_PATTERN_STALL:
        gw_text_printf(
            out,
            "A stall: nothing was taken from channel %s for at least %s, which no buffer cures. Check the relay, "
            "the network, the disk and the consumer daemon.",
            channel->name, stall.text);
        break;
    case GW_PATTERN_REMOVED:
        gw_text_printf(out,
                       "Whole packets of channel %s are missing: overwrite mode, trace file rotation or \"lttng "
                       "clear\" removed them. Use --discard, or a larger --tracefile-count.",
                       channel->name);
        break;
    case GW_PATTERN_OVERWRITTEN:
        gw_text_printf(out,
                       "Channel %s was overwritten between two snapshots. Take snapshots more often, or give the "
                       "channel more sub-buffers.",
                       channel->name);
        break;
    case GW_PATTERN_UNMEASURED:
        gw_text_printf(out,
                       "Channel %s overflowed, and how much it lost is not known, so no size can be advised. Record "
                       "again, and let the load end before \"lttng stop\".",
                       channel->name);
        break;
    case GW_PATTERN_UNKNOWN:
        gw_text_printf(out,
                       "Channel %s overflowed. Counters do not say why, so this is a guess; \"gapwatch analyze\" on "
                       "its trace does.",
                       channel->name);
        break;
    case GW_PATTERN_TOO_EARLY:
        gw_text_printf(out, "Channel %s has begun to overflow, and so far one buffer needed about %s.", channel->name,
                       backlog.text);
        break;
    default:
        gw_text_printf(out, "A burst overflowed channel %s: one buffer needed about %s.", channel->name, backlog.text);
    }
}

static void add_cheapest_cure(struct gw_text *out, const struct gw_advice *advice)
{
    gw_text_printf(out, " %s, so first give %s, and any relay, nice -20",
                   advice->starved == GW_STARVED_WAITED ? "The consumer daemon waited for a CPU longer than it ran"
                                                        : "The CPU had no idle time",
                   advice->starved == GW_STARVED_WAITED ? "it" : "the consumer daemon");
    if (gw_advice_needs_brisk_timer(advice->channels))
        gw_text_printf(out, ", with --read-timer=%d", GW_BRISK_READ_TIMER_US);
    gw_text_put(out, ".");
}

static void add_disabling(struct gw_text *out, const struct gw_channel_advice *channel)
{
    gw_text_printf(out, "disable or filter %s", channel->disable[0] ? channel->disable : "the busiest events");
    if (channel->needed_by[0])
        gw_text_printf(out, " (but the model %s needs it)", channel->needed_by);
}

/* Any one of these sentences may be shown without the others. */
static void add_cure(struct gw_text *out, const struct gw_channel_advice *channel, bool is_second)
{
    const struct gw_buffer_settings *advised = &channel->advised;
    const bool is_overload = channel->pattern == GW_PATTERN_OVERLOAD;
    if (is_overload) {
        gw_text_put(out, " No buffer cures a lasting overload: ");
        add_disabling(out, channel);
        gw_text_put(out, ", or give the consumer a faster way out.");
    }
    if (!advised->subbuf_bytes)
        return;
    gw_text_put(out, !is_overload             ? is_second ? " If priority fails, use" : " Use"
                     : channel->backlog_bytes ? " To outlast an overload of this length, use"
                                              : " Larger sub-buffers leave faster, so use");
    gw_shell_settings(out, advised);
    gw_text_printf(out, " (%s of memory for %s).", gw_advice_size(gw_advice_memory_bytes(channel)).text,
                   gw_words_counted(channel->buffers, "CPU").text);
    if (channel->pattern == GW_PATTERN_STEADY && channel->disable[0]) {
        gw_text_printf(out, " If %s for each CPU still overflows, ",
                       gw_advice_size(advised->subbuf_bytes * advised->subbuf_count).text);
        add_disabling(out, channel);
        gw_text_put(out, ".");
    }
}

static void add_channel(struct gw_text *out, const struct gw_advice *advice, size_t index)
{
    const bool is_starved = advice->starved && !index;
    add_cause(out, &advice->channels[index]);
    if (is_starved)
        add_cheapest_cure(out, advice);
    add_cure(out, &advice->channels[index], is_starved);
}

/* A flight recorder is read through the consumer daemon too, so it is of no use in a stall. */
static void add_recovery(struct gw_text *out, const struct gw_advice *advice, const char *before)
{
    const enum gw_loss_pattern pattern = advice->channels[0].pattern;
    if (advice->has_recorder || pattern == GW_PATTERN_STALL || pattern == GW_PATTERN_OVERWRITTEN)
        return;
    gw_text_printf(out, "%sTo get lost events back next time, %s with --recover %s.", before,
                   advice->is_for_record ? "record" : "watch",
                   advice->channels[0].is_kernel ? "scheduler, or --recover all" : "all");
}

static void add_busy(struct gw_text *out, const char *label, const struct gw_busy *busy, size_t count)
{
    for (size_t i = 0; i < count; i++)
        gw_text_printf(out, "%s%s (%.0f%%)", i ? ", " : label, busy[i].name, 100 * busy[i].share);
}

static void add_busiest(struct gw_text *out, const struct gw_advice *advice)
{
    add_busy(out, "Busiest around the loss: ", advice->events, advice->event_count);
    add_busy(out, "; from ", advice->programs, advice->program_count);
    gw_text_put(out, ".");
}

void gw_advice_sentence(struct gw_text *out, const struct gw_advice *advice)
{
    gw_text_put(out, advice && advice->is_cured ? CURED : "");
    if (!gw_advice_has_loss(advice))
        return;
    for (size_t i = 0; i < advice->channel_count; i++) {
        gw_text_put(out, i ? " " : "");
        add_channel(out, advice, i);
    }
    if (advice->event_count) {
        gw_text_put(out, " ");
        add_busiest(out, advice);
    }
    add_recovery(out, advice, " ");
}

static void add_commands(struct gw_text *out, const char *heading, const char *commands)
{
    if (commands[0])
        gw_text_printf(out, "%s%s", out->len ? "\n" : "", heading);
    while (*commands) {
        const size_t len = strcspn(commands, "\n");
        gw_text_printf(out, "\n  %.*s", (int)len, commands);
        commands += len + (commands[len] == '\n');
    }
}

/* Adds the text as one line, and empties it. */
static void add_line(struct gw_text *out, struct gw_text *text)
{
    gw_text_put(out, out->len && text->len ? "\n" : "");
    gw_text_printable(out, gw_text_string(text), SIZE_MAX);
    text->len = 0;
}

void gw_advice_lines(struct gw_text *out, const struct gw_advice *advice)
{
    if (!advice)
        return;
    struct gw_text text = { 0 };
    gw_text_put(out, advice->is_cured ? CURED : "");
    for (size_t i = 0; i < advice->channel_count; i++) {
        add_channel(&text, advice, i);
        add_line(out, &text);
    }
    if (advice->channel_count && advice->event_count)
        add_busiest(&text, advice);
    add_line(out, &text);
    gw_advice_priority(&text, advice);
    add_commands(out, "The cheapest cure, on the traced host:", gw_text_string(&text));
    text.len = 0;
    gw_advice_recipe(&text, advice);
    add_commands(
        out, advice->starved ? "Failing that, on the traced host:" : "On the traced host, with no hole in the trace:",
        gw_text_string(&text));
    text.len = 0;
    if (advice->channel_count)
        add_recovery(&text, advice, "");
    add_line(out, &text);
    add_commands(out, "To enable the events that the models lack:", advice->enable);
    free(text.at);
}

static void put_text(struct gw_text *out, const char *before, const char *text)
{
    gw_text_put(out, before);
    if (text[0])
        gw_text_json_string(out, text, SIZE_MAX);
    else
        gw_text_put(out, "null");
}

static void put_known(struct gw_text *out, const char *before, uint64_t number)
{
    gw_text_put(out, before);
    if (number)
        gw_text_unsigned(out, number);
    else
        gw_text_put(out, "null");
}

static void put_settings(struct gw_text *out, const char *name, const struct gw_buffer_settings *settings)
{
    gw_text_printf(out, ",\"%s\":", name);
    put_known(out, "{\"subbuf_size\":", settings->subbuf_bytes);
    put_known(out, ",\"num_subbuf\":", settings->subbuf_count);
    put_known(out, ",\"read_timer_us\":", settings->read_timer_us);
    put_known(out, ",\"live_timer_us\":", settings->live_timer_us);
    gw_text_put(out, "}");
}

static void put_channel(struct gw_text *out, const struct gw_channel_advice *channel)
{
    put_text(out, "{\"channel\":", channel->name);
    put_text(out, ",\"domain\":", channel->is_kernel ? "kernel" : "ust");
    put_text(out, ",\"pattern\":", pattern_names[channel->pattern]);
    put_known(out, ",\"backlog_bytes\":", channel->backlog_bytes);
    put_known(out, ",\"stall_ns\":", (uint64_t)channel->stall_ns);
    put_settings(out, "present", &channel->present);
    put_settings(out, "advised", &channel->advised);
    put_known(out, ",\"memory_bytes\":", gw_advice_memory_bytes(channel));
    put_text(out, ",\"disable\":", channel->disable);
    gw_text_put(out, "}");
}

static void put_busy(struct gw_text *out, const char *name, const struct gw_busy *busy, size_t count)
{
    gw_text_printf(out, ",\"%s\":[", name);
    for (size_t i = 0; i < count; i++) {
        put_text(out, i ? ",{\"name\":" : "{\"name\":", busy[i].name);
        gw_text_printf(out, ",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"share\":%.3f}", busy[i].events,
                       busy[i].bytes, busy[i].share);
    }
    gw_text_put(out, "]");
}

void gw_advice_json(struct gw_text *out, const struct gw_advice *advice)
{
    if (!advice || !(advice->channel_count || advice->event_count || advice->enable[0] || advice->is_cured)) {
        gw_text_put(out, "null");
        return;
    }
    struct gw_text text = { 0 };
    gw_advice_sentence(&text, advice);
    put_text(out, "{\"message\":", gw_text_string(&text));
    text.len = 0;
    gw_advice_recipe(&text, advice);
    put_text(out, ",\"recipe\":", gw_text_string(&text));
    text.len = 0;
    gw_advice_priority(&text, advice);
    put_text(out, ",\"interrupts_tracing\":false,\"priority\":", gw_text_string(&text));
    free(text.at);
    put_text(out, ",\"enable\":", advice->enable);
    put_busy(out, "events", advice->events, advice->event_count);
    put_busy(out, "programs", advice->programs, advice->program_count);
    gw_text_put(out, ",\"channels\":[");
    for (size_t i = 0; i < advice->channel_count; i++) {
        gw_text_put(out, i ? "," : "");
        put_channel(out, &advice->channels[i]);
    }
    gw_text_put(out, "]}");
}
