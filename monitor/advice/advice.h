/* What to change so that a source stops losing events. It is a plain value: it holds no pointer, and may be copied. */
#pragma once

#include "core/text.h"
#include "monitor/format/words.h"

#define GW_ADVICE_NAME_BYTES 256 /* LTTng's own limit on the name of a session, channel or event. */
#define GW_ADVICE_ENABLE_BYTES 1024
#define GW_ADVICE_TOP 3
#define GW_ADVICE_CHANNELS 4

enum gw_loss_pattern {
    GW_PATTERN_NONE,
    GW_PATTERN_BURST,       /* A larger buffer holds it. */
    GW_PATTERN_STEADY,      /* The buffer fills again as soon as it is emptied. */
    GW_PATTERN_READ_TIMER,  /* The buffer is emptied only when its timer fires, and fills sooner than that. */
    GW_PATTERN_LIVE_TIMER,  /* The live timer uses up the sub-buffers before they are full. */
    GW_PATTERN_OVERLOAD,    /* Events keep coming faster than they are taken away. */
    GW_PATTERN_STALL,       /* For a long while nothing was taken away. */
    GW_PATTERN_REMOVED,     /* Whole packets were overwritten or removed. */
    GW_PATTERN_UNKNOWN,     /* Only a counter was seen to rise. */
    GW_PATTERN_OVERWRITTEN, /* Between two snapshots. */
    GW_PATTERN_UNMEASURED,  /* The count of what was lost is only a lower bound. */
    GW_PATTERN_TOO_EARLY,   /* The loss has only just begun, and could turn out to be any of the first five. */
    GW_PATTERN_COUNT,
};

/* What suggests that the consumer daemon was kept from a CPU. */
enum gw_starvation { GW_STARVED_NOT, GW_STARVED_CPUS_BUSY, GW_STARVED_WAITED };

#define GW_BRISK_READ_TIMER_US 4000 /* With a slower one, a high priority does not help. */

/* An event type or a program, in the packets that were sampled around the loss. */
struct gw_busy {
    char name[GW_ADVICE_NAME_BYTES];
    uint64_t events, bytes;
    double share; /* Of the sampled bytes. */
};

/* Each is 0 when it is not known, or is to be left as it is. */
struct gw_buffer_settings {
    uint64_t subbuf_bytes, subbuf_count, read_timer_us, live_timer_us;
};

struct gw_channel_advice {
    enum gw_loss_pattern pattern;
    char name[GW_ADVICE_NAME_BYTES];
    bool is_kernel;
    uint32_t buffers;       /* One for each CPU. */
    uint64_t backlog_bytes; /* The most that one buffer would have had to hold. An estimate. */
    int64_t stall_ns;       /* The longest that nothing was taken away. */
    struct gw_buffer_settings present, advised;
    char disable[GW_ADVICE_NAME_BYTES];   /* The event to turn off. Empty if none. */
    char needed_by[GW_ADVICE_NAME_BYTES]; /* A model that needs that event. Empty if none. */
    bool can_disable;                     /* A rule of that very name enabled it, and no other. */
};

struct gw_advice {
    char session[GW_ADVICE_NAME_BYTES];                    /* Empty if its name is not known. */
    struct gw_channel_advice channels[GW_ADVICE_CHANNELS]; /* Those that lost most, the worst first. */
    struct gw_busy events[GW_ADVICE_TOP], programs[GW_ADVICE_TOP];
    size_t channel_count, event_count, program_count;
    enum gw_starvation starved;
    bool has_recorder, is_for_record;
    bool is_cured;                       /* All of the loss was in buffers that a resize has replaced. */
    char enable[GW_ADVICE_ENABLE_BYTES]; /* Commands, one a line, that enable the events which the models lack. */
};

/* Whether there is anything to say about loss. All of these accept NULL. */
static inline bool gw_advice_has_loss(const struct gw_advice *advice)
{
    return advice && advice->channel_count;
}

/* One line: the cause, what is busiest, and what to change. Adds nothing if there never was loss. Like the recipe, it
 * has names from the trace, and must be escaped for where it goes. */
void gw_advice_sentence(struct gw_text *out, const struct gw_advice *advice);

/* One shell command that makes the changes, with a newline between its steps. Adds nothing if there is none. */
void gw_advice_recipe(struct gw_text *out, const struct gw_advice *advice);

/* The same for the cure of a starved consumer. It needs root. */
void gw_advice_priority(struct gw_text *out, const struct gw_advice *advice);

/* A JSON object, as docs/advice.md describes it, or `null`. */
void gw_advice_json(struct gw_text *out, const struct gw_advice *advice);

/* All of it in printable lines, with commands indented. */
void gw_advice_lines(struct gw_text *out, const struct gw_advice *advice);

static inline uint64_t gw_advice_memory_bytes(const struct gw_channel_advice *channel)
{
    return channel->advised.subbuf_bytes * channel->advised.subbuf_count * channel->buffers;
}

struct gw_words gw_advice_size(uint64_t bytes);

/* Whether the channel's read timer must be shortened for a higher priority to help. */
bool gw_advice_needs_brisk_timer(const struct gw_channel_advice *channel);
