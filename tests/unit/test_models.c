/* Users' models: how they load, and what they find. tests/support/script.h explains the notation. */
#include "core/text.h"
#include "monitor/model/model.h"
#include "tests/support/check.h"
#include "tests/support/script.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAD "name: m\nkey: id\nstates: [a, b, c]\ntransitions:\n"
#define CYCLE \
    HEAD "- {event: x, from: a, to: b}\n- {event: y, from: b, to: c, when: n == 2}\n- {event: z, from: c, to: a}\n"
#define ALL "-1 0 x id=0; -1 0 y id=0 n=0; -1 0 z id=0;"
#define GUARDED(guard) HEAD "- event: x\n  from: any\n  to: a\n  when: " guard "\n- {event: x, from: any, to: b}\n"

static int load(const char *text, struct gw_models *models, struct gw_error *err)
{
    const int fd = memfd_create("model", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    const int rc = gw_models_load(models, path, err);
    close(fd);
    return rc;
}

static const struct scenario {
    const char *name, *model, *script, *timeline, *findings;
} scenarios[] = {
    { "each key has its own instance", CYCLE, ALL "10 0 x id=1; 15 0 z id=2; 20 0 y id=1 n=2; 30 0 z id=1",
      "b 10-20, c 20-30", "" },
    { "an inferred event has its key and what its guards fix", CYCLE, ALL "10 0 x id=1; 20 0 lose 30 1; 40 0 z id=1",
      "b 10-20, b? 20-25, c? 25-30, c 30-40", "m 1: b cannot take z; infer y id=1 n=2 at 25" },
    { "the events of a path are spaced evenly", CYCLE, ALL "10 0 x id=1; 20 0 lose 32 2; 40 0 x id=1",
      "b 10-20, b? 20-24, c? 24-28, a? 28-32, a 32-40",
      "m 1: b cannot take x; infer y id=1 n=2 at 24; infer z id=1 at 28" },
    { "a guard with several values gives candidates",
      HEAD "- {event: x, from: a, to: b}\n- {event: y, from: b, to: a, when: {n: [1, 2, 3]}}\n",
      ALL "10 0 x id=1; 20 0 lose 30 1; 30 0 x id=1", "b 10-20, b? 20-25, a? 25-30",
      "m 1: b cannot take x; infer y id=1 n=one of 3 at 25" },
    { "the travelled path beats the short one", CYCLE "- {event: w, from: b, to: a}\n",
      "-1 0 w id=0; 1 0 x id=2; 2 0 y id=2 n=2; 3 0 z id=2; 4 0 x id=2; 5 0 y id=2 n=2; 6 0 z id=2; 7 0 x id=2; 8 0 y "
      "id=2 n=2;"
      "9 0 z id=2; 10 0 x id=1; 20 0 lose 32 2; 32 0 x id=1",
      "b 10-20, b? 20-24, c? 24-28, a? 28-32", "m 1: b cannot take x; infer y id=1 n=2 at 24; infer z id=1 at 28" },
    { "a contradiction with no gap is unexplained", CYCLE, ALL "10 0 x id=1; 30 0 z id=1", "b? 10-20, c? 20-30",
      "m 1: b cannot take z (no gap); infer y id=1 n=2 at 20" },
    { "an event that is not enabled is not missed", CYCLE, "10 0 x id=1; 30 0 z id=1; 40 0 x id=1",
      "b? 10-20, c? 20-30, a 30-40", "" },
    { "an event that no guard lets through is ignored", CYCLE, ALL "10 0 x id=1; 20 0 y id=1 n=5; 30 0 y id=1 n=2",
      "b 10-30", "" },
    { "the state is unknown until an event leaves only one",
      HEAD "- {event: x, from: a, to: b}\n- {event: x, from: b, to: a}\n- {event: z, from: [a, b], to: c}\n",
      "10 0 x id=1; 20 0 x id=1; 30 0 z id=1; 40 0 x id=2", "unknown 10-20, unknown 20-30, c 30-40", "" },
    { "a contradiction after an ambiguous event is still due to the gap",
      HEAD "- {event: x, from: a, to: b}\n- {event: x, from: b, to: a}\n- {event: z, from: b, to: a}\n",
      "10 0 z id=1; 20 0 lose 30 1; 40 0 x id=1; 50 0 x id=1; 60 0 z id=1", "a 10-20, a? 20-40, b? 40-50, b 50-60",
      "m 1: a cannot take z; infer x id=1 at 25" },
    { "a final state ends the instance", CYCLE "final: c\n",
      ALL "10 0 x id=1; 20 0 y id=1 n=2; 30 0 x id=1; 40 0 x id=2", "b 10-20, b 30-40", "" },
    { "an event can name the key its own way",
      HEAD "- {event: x, from: a, to: b}\n- {event: z, from: b, to: a, key: $ctx.who}\n",
      "10 0 x id=1; 20 0 z who=5 $who=1", "b 10-20", "" },
    { "a state is the same in capitals", HEAD "- {event: x, from: ANY, to: B}\n", "10 0 x id=1; 20 0 x id=2", "b 10-20",
      "" },
    { "a file from Windows reads the same",
      "\xef\xbb\xbf# caf\xe9\r\n---\r\nname:\xc2\xa0m\r\nkey: id\r\nstates: [a, b]\r\ntransitions:\r\n"
      "  - {event: x, from: a, to: b}\r\n",
      "10 0 x id=1; 20 0 x id=2", "b 10-20", "" },
};

static void play(const char *model, const char *script, struct script_result *result)
{
    struct gw_models models = { 0 };
    struct gw_error err = { 0 };
    load(model, &models, &err);
    assert_string_equal(err.text, "");
    script_play(&(struct script_opts){ script, "m", 1, GW_STRATEGY_THESIS, .machine = models.machines[0] }, result);
    gw_models_fini(&models);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct script_result result;
    play(scenario->model, scenario->script, &result);
    assert_string_equal(result.findings, scenario->findings);
    assert_string_equal(result.timeline, scenario->timeline);
}

#define ROW(guard) guard, GUARDED(guard)

static const struct guard {
    const char *name, *model, *passes, *fails;
} guards[] = {
    { ROW("n == 0x10"), "n=16", "n=10" },
    { ROW("n != -1"), "n=1", "n=-1" },
    { ROW("n<0"), "n=-5", "n=0" },
    { ROW("n <= 3"), "n=3", "n=4" },
    { ROW("n > 3 and n < 6"), "n=5", "n=6" },
    { ROW("[n >= 3, $ctx.c == 1]"), "n=3 $c=1", "n=3 $c=2" },
    { ROW("n & 4"), "n=6", "n=3" },
    { ROW("n not in [1, 2]"), "n=3", "n=2" },
    { ROW("s in [read, \"write\"]"), "s=write", "s=writev" },
    { ROW("{ok: true}"), "ok=1", "ok=0" },
    { ROW("{n: '7', ok: \"True\"}"), "n=7 ok=1", "n=7 ok=0" },
    { ROW("s == true"), "s=true", "s=True" },
};

static void test_guard(void **state)
{
    const struct guard *guard = *state;
    char script[128];
    struct script_result result;
    snprintf(script, sizeof script, "10 0 x id=1 %s; 20 0 x id=1 %s; 30 0 x id=1 %s", guard->passes, guard->fails,
             guard->passes);
    play(guard->model, script, &result);
    assert_string_equal(result.timeline, "a 10-20, b 20-30");
}

static const struct mistake {
    const char *message, *model, *script;
} mistakes[] = {
    { ":1: the file is empty", "# nothing\n" },
    { ":1: a model must be a set of settings", "just words" },
    { ":1: a model needs \"key\"", "name: m\n" },
    { ":2: a model has no setting \"stats\"; it has name, key, states", "name: m\nstats: [a]\n" },
    { ":2: \"name\" is given twice", "name: m\nname: n\n" },
    { ":1: another model is named \"thread\"", "name: thread\nkey: id\nstates: a\ntransitions: [x]\n" },
    { ":3: the state \"a\" is listed twice", "name: m\nkey: id\nstates: [a, a]\ntransitions: [x]\n" },
    { ":5: the state \"d\" is not in \"states\"", HEAD "- {event: x, from: a, to: d}\n" },
    { ":5: a transition needs \"to\"", HEAD "- {event: x, from: a}\n" },
    { ":6: this transition can never fire: the one on line 5",
      HEAD "- {event: x, from: a, to: b}\n- {event: x, from: a, to: c}\n" },
    { ":5: \"p:*\" is a pattern", HEAD "- {event: 'p:*', from: a, to: b}\n" },
    { ":5: this key has 2 fields", HEAD "- {event: x, from: a, to: b, key: [p, q]}\n" },
    { ":8: in the guard \"n ~ 3\": \"n\" must be followed by", GUARDED("n ~ 3") },
    { ":8: a guard cannot have \"or\"", GUARDED("n == 1 or n == 2") },
    { ":8: in the guard \"s == 'a\": a quote is not closed", GUARDED("s == 'a") },
    { ":5: YAML is indented with spaces", HEAD "\t- event: x\n" },
    { ":2: did not find expected", "states: [a, b\nname: m\n" },
    { ":3: a second document starts here", "name: m\n---\nname: n\n" },
    { ":1: nested more than 16 deep", "[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]" },
    { ":5: the event x has no field or context \"id\"", CYCLE, "10 0 x other=1" },
    { ":5: \"n\" is a number, and \"red\" is not", GUARDED("n == red"), "10 0 x id=1 n=1" },
};

static void test_mistake(void **state)
{
    const struct mistake *mistake = *state;
    if (mistake->script) {
        struct script_result result;
        play(mistake->model, mistake->script, &result);
        assert_contains(result.fault, mistake->message);
        return;
    }
    struct gw_models models = { 0 };
    struct gw_error err = { 0 };
    assert_int_equal(load(mistake->model, &models, &err), -1);
    assert_contains(err.text, "/proc/self/fd/");
    assert_contains(err.text, mistake->message);
    gw_models_fini(&models);
}

/* The model is head, then `most` items, each of which has a number, then tail. */
static const struct limit {
    const char *message, *head, *item, *tail;
    unsigned most;
} limits[] = {
    { "from 1 to 64 states", "name: m\nkey: id\ntransitions: {event: x, from: any, to: s0}\nstates:\n", "- s#\n", "",
      64 },
    { "from 1 to 64 transitions", HEAD, "- {event: x#, from: a, to: b}\n", "", 64 },
    { "from 1 to 4 fields", "name: m\nstates: a\ntransitions: {event: x, from: a, to: a}\nkey:\n", "- k#\n", "", 4 },
    { "more than 16 guards", HEAD "- {event: x, from: a, to: b, when: [", "n != #, ", "]}", 16 },
    { "at most 16 guards", HEAD "- {event: x, from: a, to: b, when: {", "n#: 1, ", "}}", 16 },
    { "more than 256 values", HEAD "- {event: x, from: a, to: b, when: 'n in [", "#, ", "0]'}", 255 },
    { "1 to 256 values", HEAD "- {event: x, from: a, to: b, when: {n: [", "#, ", "]}}", 256 },
    { "with its aliases written out, the model is larger than 1 MiB",
      HEAD "- {event: x, from: a, to: b, when: {n: &long @}}\n", "- {event: x#, from: a, to: b, when: {n: *long}}\n",
      "", 9 },
};

/* # is the number, and @ a word of 100,000 letters. */
static void expand(struct gw_text *text, const char *pattern, unsigned number)
{
    for (; *pattern; pattern++) {
        if (*pattern == '#')
            gw_text_printf(text, "%u", number);
        else if (*pattern == '@')
            gw_text_printf(text, "w%099999d", 0);
        else
            gw_text_add(text, pattern, 1);
    }
}

static void test_limit(void **state)
{
    const struct limit *limit = *state;
    for (unsigned count = limit->most; count <= limit->most + 1; count++) {
        struct gw_text text = { 0 };
        struct gw_models models = { 0 };
        struct gw_error err = { 0 };
        expand(&text, limit->head, 0);
        for (unsigned i = 0; i < count; i++)
            expand(&text, limit->item, i);
        expand(&text, limit->tail, 0);
        assert_int_equal(load(gw_text_string(&text), &models, &err), count > limit->most ? -1 : 0);
        assert_contains(err.text, count > limit->most ? limit->message : "");
        gw_models_fini(&models);
        free(text.at);
    }
}

int main(void)
{
    return RUN_ROWS(test_scenario, scenarios) + RUN_ROWS(test_guard, guards) + RUN_ROWS(test_mistake, mistakes) +
           RUN_ROWS(test_limit, limits);
}
