/* LTTng cannot resize a channel of a session that has been started. The recipe saves the session, edits the saved form
 * and loads it, which keeps its events, filters, contexts, trackers and destination. */
#include "monitor/advice/recipe.h"

#include "monitor/advice/flow.h"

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

static void add_edit(struct gw_text *out, const char *element, uint64_t value)
{
    if (value)
        gw_text_printf(out, "/%s/s/>[0-9]*</>%" PRIu64 "</;", element, value);
}

/* For a power of two whose present value a trace does not tell. */
static void add_raise(struct gw_text *out, const char *element, uint64_t least, uint64_t value)
{
    gw_text_printf(out, "/%s/s/>(%" PRIu64, element, least);
    for (uint64_t lower = 2 * least; lower < value; lower *= 2)
        gw_text_printf(out, "|%" PRIu64, lower);
    gw_text_printf(out, ")</>%" PRIu64 "</;", value);
}

static void add_channel_edits(struct gw_text *out, const struct gw_channel_advice *channel)
{
    const struct gw_buffer_settings *advised = &channel->advised;
    gw_text_printf(out, " -e '/<type>%s</,/<.domain>/{/<name>", channel->is_kernel ? "KERNEL" : "UST");
    /* Any other character may be special to the shell, to sed or to XML. */
    for (const char *at = channel->name; *at; at++)
        gw_text_add(out, strchr(PLAIN, *at) ? at : ".*", strchr(PLAIN, *at) ? 1 : 2);
    gw_text_put(out, "</,/<.channel>/{");
    if (channel->present.subbuf_bytes || channel->pattern != GW_PATTERN_LIVE_TIMER)
        add_edit(out, "subbuffer_size", advised->subbuf_bytes);
    else
        add_raise(out, "subbuffer_size", GW_PAGE_BYTES, advised->subbuf_bytes);
    if (channel->present.subbuf_count)
        add_edit(out, "subbuffer_count", advised->subbuf_count);
    else
        add_raise(out, "subbuffer_count", 1, advised->subbuf_count);
    add_edit(out, "read_timer", advised->read_timer_us);
    gw_text_put(out, "};}'");
}

void gw_advice_recipe(struct gw_text *out, const struct gw_advice *advice)
{
    if (!gw_advice_has_loss(advice) || !gw_shell_can_name(advice->session))
        return;
    const size_t start = out->len;
    const struct gw_channel_advice *channel, *end = advice->channels + advice->channel_count;
    bool resizes = false;
    uint64_t live_timer_us = 0;
    for (channel = advice->channels; channel < end; channel++) {
        resizes |= channel->advised.subbuf_bytes != 0;
        live_timer_us = GW_MAX(live_timer_us, channel->advised.live_timer_us);
        if (channel->can_disable && gw_shell_can_name(channel->disable) && gw_shell_can_name(channel->name))
            add_disabling(out, start, advice->session, channel);
    }
    if (!resizes)
        return;
    add_step(out, start, "d=$(mktemp -d) && lttng save -o \"$d\"", advice->session);
    gw_text_put(out, " &&\nsed -E -i");
    for (channel = advice->channels; channel < end; channel++)
        if (channel->advised.subbuf_bytes)
            add_channel_edits(out, channel);
    if (live_timer_us) {
        gw_text_put(out, " -e '");
        add_edit(out, "live_timer", live_timer_us);
        gw_text_put(out, "'");
    }
    gw_text_put(out, " \"$d\"/*.lttng");
    add_step(out, start, "lttng destroy", advice->session);
    /* Given the folder, LTTng 2.13 passes over a session with a name of one letter, and reports success. */
    gw_text_put(out, " && lttng load -i \"$d\"/*.lttng && rm -r \"$d\"");
}
