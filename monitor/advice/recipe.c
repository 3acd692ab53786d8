#include "monitor/advice/recipe.h"

#include <inttypes.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-:,"

bool gw_shell_can_name(const char *name)
{
    const size_t len = strlen(name);
    for (size_t at = 0, step; at < len; at += step) {
        step = gw_utf8_len(name + at, len - at);
        const uint8_t byte = (uint8_t)name[at];
        if (!step || byte < ' ' || byte == 0x7f || (byte == 0xc2 && (uint8_t)name[at + 1] < 0xa0))
            return false;
    }
    return len && name[0] != '-';
}

void gw_shell_word(struct gw_text *out, const char *word)
{
    if (word[0] && !word[strspn(word, PLAIN ".")]) {
        gw_text_put(out, word);
        return;
    }
    gw_text_put(out, "'");
    for (; *word; word++)
        gw_text_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    gw_text_put(out, "'");
}

static void add_step(struct gw_text *out, size_t start, const char *command, const char *session)
{
    gw_text_printf(out, "%s%s ", out->len > start ? " &&\n" : "", command);
    gw_shell_word(out, session);
}

static void add_disabling(struct gw_text *out, size_t start, const char *session,
                          const struct gw_channel_advice *channel)
{
    add_step(out, start, channel->is_kernel ? "lttng disable-event -k -s" : "lttng disable-event -u -s", session);
    gw_text_put(out, " -c ");
    gw_shell_word(out, channel->name);
    gw_text_put(out, " ");
    gw_shell_word(out, channel->disable);
}

static void add_setting(struct gw_text *out, const char *option, uint64_t value)
{
    if (value)
        gw_text_printf(out, " --%s=%" PRIu64, option, value);
}

void gw_shell_settings(struct gw_text *out, const struct gw_buffer_settings *settings)
{
    const bool in_mib = settings->subbuf_bytes >= 1 << 20;
    add_setting(out, "subbuf-size", settings->subbuf_bytes >> (in_mib ? 20 : 10));
    gw_text_put(out, !settings->subbuf_bytes ? "" : in_mib ? "M" : "k");
    add_setting(out, "num-subbuf", settings->subbuf_count);
    add_setting(out, "read-timer", settings->read_timer_us);
    add_setting(out, "live", settings->live_timer_us);
}

static void add_resize(struct gw_text *out, size_t start, const char *session, const char *channel,
                       const struct gw_buffer_settings *settings)
{
    if (!gw_shell_can_name(session) || !gw_shell_can_name(channel))
        return;
    add_step(out, start, "gapwatch resize", session);
    gw_text_put(out, " --channel=");
    gw_shell_word(out, channel);
    gw_shell_settings(out, settings);
}

void gw_advice_recipe(struct gw_text *out, const struct gw_advice *advice)
{
    if (!gw_advice_has_loss(advice) || !gw_shell_can_name(advice->session))
        return;
    const size_t start = out->len;
    const struct gw_channel_advice *channel, *end = advice->channels + advice->channel_count;
    for (channel = advice->channels; channel < end; channel++)
        if (channel->can_disable && gw_shell_can_name(channel->disable) && gw_shell_can_name(channel->name))
            add_disabling(out, start, advice->session, channel);
    for (channel = advice->channels; channel < end; channel++)
        if (channel->advised.subbuf_bytes)
            add_resize(out, start, advice->session, channel->name, &channel->advised);
}

void gw_advice_priority(struct gw_text *out, const struct gw_advice *advice)
{
    if (!gw_advice_has_loss(advice) || !advice->starved)
        return;
    const size_t start = out->len;
    /* A nice value belongs to one thread. */
    gw_text_put(out, "sudo renice -n -20 -p $(ps -L -o tid= -C lttng-consumerd,lttng-relayd)");
    if (gw_advice_needs_brisk_timer(advice->channels))
        add_resize(out, start, advice->session, advice->channels[0].name,
                   &(struct gw_buffer_settings){ .read_timer_us = GW_BRISK_READ_TIMER_US });
}
