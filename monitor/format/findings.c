/* What a state is, and what an incoherence shows to have been lost, in the words of someone who knows the kernel. */
#include "monitor/format/models.h"
#include "monitor/format/words.h"

#include <stdio.h>
#include <stdlib.h>

static bool is(const char *name, const char *other)
{
    return name && strcmp(name, other) == 0;
}

struct gw_words gw_words_softirq(uint64_t vector)
{
    static const char *const names[] = { "HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                         "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };
    return vector < GW_COUNT(names) ? gw_words_format("%s", names[vector])
                                    : gw_words_format("soft interrupt %ju", (uintmax_t)vector);
}

/* What a thread or a CPU is inside of. `detail` may be empty. */
static struct gw_words activity(enum gw_kernel_model model, const char *detail)
{
    if (model == GW_MODEL_SYSCALL)
        return gw_words_format("%s", detail[0] ? detail : "a system call");
    if (model == GW_MODEL_IRQ)
        return detail[0] ? gw_words_format("interrupt %s", detail) : gw_words_format("an interrupt");
    return detail[0] ? gw_words_softirq(strtoull(detail, NULL, 10)) : gw_words_format("a soft interrupt");
}

struct gw_words gw_words_doing(const char *model_name, const char *state, const struct gw_datum *detail)
{
    const enum gw_kernel_model model = gw_model_number(model_name);
    const struct gw_words value = gw_words_datum(detail);
    if (state && gw_model_is_activity(model))
        return is(state, "none") ? gw_words_format("not in %s", activity(model, "").text)
                                 : gw_words_format("in %s", activity(model, value.text).text);
    if (model == GW_MODEL_CPU && is(state, "busy") && value.text[0])
        return gw_words_format("running thread %s", value.text);
    return gw_words_state(state, detail);
}

struct gw_words gw_words_waker(const struct gw_waker *waker, const char *comm)
{
    if (waker->kind == GW_WAKER_THREAD)
        return gw_words_subject("thread", waker->tid, comm, "");
    const char *kind = waker->kind == GW_WAKER_IRQ ? "interrupt" : "soft interrupt";
    const struct gw_words what =
        waker->kind == GW_WAKER_TIMER                                    ? gw_words_format("a timer")
        : waker->kind != GW_WAKER_IRQ && waker->kind != GW_WAKER_SOFTIRQ ? gw_words_format("something")
        : waker->name ? gw_words_format("the %s %.64s", kind, waker->name)
                      : activity(waker->kind == GW_WAKER_IRQ ? GW_MODEL_IRQ : GW_MODEL_SOFTIRQ, "");
    return waker->cpu == GW_NONE ? what : gw_words_format("%s on CPU %u", what.text, waker->cpu);
}

struct contradiction {
    enum gw_kernel_model model;
    const char *state, *detail, *event;
    bool has_gap;
};

/* These name the one event that must be missing, or give no text if there is no saying which. */

static struct gw_words missed_by_thread(const struct contradiction *it)
{
    /* These two can also show that the id now belongs to another thread. */
    if (is(it->event, "sched_process_fork") || is(it->event, "sched_wakeup_new"))
        return (struct gw_words){ "" };
    return gw_words_format("%s", is(it->state, "blocked")    ? "its wake-up"
                                 : is(it->state, "runnable") ? "its switch onto a CPU"
                                 : is(it->state, "running")  ? "its switch off the CPU"
                                 : is(it->state, "new")      ? "its first wake-up"
                                                             : "");
}

static struct gw_words missed_by_activity(const struct contradiction *it)
{
    const bool is_call = it->model == GW_MODEL_SYSCALL;
    if (!is(it->state, "none"))
        return gw_words_format(is_call ? "its return from %s" : "the end of %s", activity(it->model, it->detail).text);
    const char *exit = is_call ? strstr(it->event, "syscall_exit_") : NULL;
    return gw_words_format(is_call ? "its entry into %s" : "the start of %s",
                           activity(it->model, exit ? exit + strlen("syscall_exit_") : "").text);
}

static struct gw_words missed_by_cpu(const struct contradiction *it)
{
    if (is(it->state, "idle"))
        return gw_words_format("the switch out of idle");
    return it->detail[0] ? gw_words_format("the switch away from thread %s", it->detail) : gw_words_format("a switch");
}

static struct gw_words missed(const struct contradiction *it)
{
    return it->model == GW_MODEL_THREAD      ? missed_by_thread(it)
           : it->model == GW_MODEL_CPU       ? missed_by_cpu(it)
           : gw_model_is_activity(it->model) ? missed_by_activity(it)
                                             : (struct gw_words){ "" };
}

static void add_contradiction(struct gw_text *text, const struct contradiction *it)
{
    const struct gw_words event = missed(it);
    if (event.text[0])
        gw_text_put(text, event.text);
    else
        gw_text_printf(text, "it was still %s at %s, so an event", it->state, it->event);
    gw_text_put(text, it->has_gap ? " was lost" : " is missing");
}

void gw_words_incoherence(struct gw_text *text, const struct gw_incoherence *found)
{
    add_contradiction(text, &(struct contradiction){ gw_model_number(found->subject.model),
                                                     found->state ? found->state : "unknown",
                                                     gw_words_datum(&found->detail).text, found->event, found->gap });
}

void gw_words_case(struct gw_text *text, const struct gw_case *found)
{
    char state[sizeof found->believed];
    snprintf(state, sizeof state, "%s", found->believed);
    struct contradiction it = { gw_model_number(found->model), state, "", found->seen, found->gap };
    char *space = gw_model_is_activity(it.model) || it.model == GW_MODEL_CPU ? strchr(state, ' ') : NULL;
    if (space) {
        *space = '\0';
        it.detail = space + 1;
    }
    /* A session that does not trace wake-ups cannot have lost one. */
    if (it.model == GW_MODEL_THREAD && is(state, "blocked") && found->inferred_count &&
        is(found->inferred[0], "sched_switch"))
        it.state = "runnable";
    gw_text_printf(text, "%s: ", gw_words_subject(found->model, found->tid, found->comm, found->key).text);
    add_contradiction(text, &it);
    for (size_t i = 0; !missed(&it).text[0] && i < found->inferred_count; i++)
        gw_text_printf(text, "%s%s", i ? " then " : ", probably ", found->inferred[i]);
}
