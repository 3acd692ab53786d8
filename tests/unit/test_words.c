/* What a person reads: findings in words, and an incident in brief. */
#include "monitor/format/brief.h"
#include "monitor/format/words.h"
#include "tests/support/check.h"

#include <stdlib.h>
#include <time.h>

static void an_incoherence_says_what_was_lost(void **state)
{
    (void)state;
    static const struct {
        struct gw_case found;
        const char *words;
    } cases[] = {
#define THREAD(name) .gap = 1, .tid = 167, .model = name, .comm = "stress-ng"
#define KEYED(name, its_key) .gap = 1, .tid = GW_NO_TID, .model = name, .key = its_key
        { { THREAD("thread"), .believed = "blocked", .seen = "sched_switch" },
          "stress-ng (167): its wake-up was lost" },
        { { THREAD("thread"), .believed = "blocked", .seen = "sched_switch", .inferred = { "sched_switch" }, 1 },
          "stress-ng (167): its switch onto a CPU was lost" },
        { { THREAD("thread"), .believed = "running", .seen = "sched_switch" },
          "stress-ng (167): its switch off the CPU was lost" },
        { { THREAD("thread"), .believed = "blocked", .seen = "sched_process_fork" },
          "stress-ng (167): it was still blocked at sched_process_fork, so an event was lost" },
        { { THREAD("syscall"), .believed = "none", .seen = "compat_syscall_exit_connect" },
          "stress-ng (167): its entry into connect was lost" },
        { { THREAD("syscall"), .believed = "syscall connect", .seen = "syscall_entry_read" },
          "stress-ng (167): its return from connect was lost" },
        { { KEYED("cpu", "2"), .believed = "busy 172", .seen = "sched_switch" },
          "CPU 2: the switch away from thread 172 was lost" },
        { { KEYED("softirq", "2"), .believed = "softirq 3", .seen = "sched_switch" },
          "softirq on CPU 2: the end of NET_RX was lost" },
        { { KEYED("irq", "0"), .believed = "none", .seen = "irq_handler_exit" },
          "irq on CPU 0: the start of an interrupt was lost" },
        { { KEYED("job", "7"), .believed = "on hold", .seen = "end", .inferred = { "free", "start" }, 2 },
          "job 7: it was still on hold at end, so an event was lost, probably free then start" },
        { { .tid = 9, .model = "thread", .believed = "blocked", .seen = "sched_switch" },
          "thread 9: its wake-up is missing" },
    };
    for (size_t i = 0; i < GW_COUNT(cases); i++) {
        struct gw_text text = { 0 };
        gw_words_case(&text, &cases[i].found);
        assert_string_equal(gw_text_string(&text), cases[i].words);
        free(text.at);
    }
}

static void states_and_bounds_are_plain(void **state)
{
    (void)state;
    const struct gw_datum call = gw_datum_text("syscall", "connect", SIZE_MAX), none = gw_datum_none(NULL);
    const struct gw_datum three = gw_datum_int("vec", 3), many = gw_datum_int("vec", 99);
    assert_string_equal(gw_words_doing("syscall", "syscall", &call).text, "in connect");
    assert_string_equal(gw_words_doing("syscall", "none", &none).text, "not in a system call");
    assert_string_equal(gw_words_doing("softirq", "softirq", &three).text, "in NET_RX");
    assert_string_equal(gw_words_doing("softirq", "softirq", &many).text, "in soft interrupt 99");
    assert_string_equal(gw_words_doing("irq", NULL, &none).text, "unknown");
    assert_string_equal(gw_words_duration(999499).text, "999 us");
    assert_string_equal(gw_words_duration(999999).text, "1.00 ms");
    assert_string_equal(gw_words_estimate(3850000, 3850000, 3850000).text, "3.85 ms");
    assert_string_equal(gw_words_estimate(1000000, 2000000, 3850000).text, "about 2.00 ms (1.00 ms to 3.85 ms)");
}

/* Ten minutes of growing loss, with an update each second. */
static char *tell_of_a_storm(enum gw_detail detail)
{
    struct gw_text out = { 0 };
    struct gw_brief brief = { 0 };
    const struct gw_origin origin = { "db1/live" };
    struct gw_alert alert = { .id = 1, .severity = GW_SEVERITY_WARNING, .cpus = { 1 }, .cpu_count = 1 };
    alert.cases[0] = (struct gw_case){ THREAD("thread"), .believed = "blocked", .seen = "sched_switch" };
    for (; alert.updates <= 600; alert.updates++) {
        char *advice =
            gw_format("A burst needed %u KiB. Renice it. Use %u sub-buffers.\nMore.", alert.updates, alert.updates + 8);
        alert.advice = (struct gw_advice_text){ advice, NULL, alert.updates };
        alert.events_lost += 100;
        alert.gap_count++;
        alert.end_ns += GW_NS_PER_S;
        alert.incoherences = alert.updates / 2;
        alert.case_count = alert.incoherences > 0;
        alert.is_resolved = alert.updates == 600;
        gw_format_brief(&out, &(struct gw_style){ detail }, &brief, GW_OUT_ALERT, &origin, &alert);
        free(advice);
    }
    gw_brief_fini(&brief);
    gw_text_string(&out);
    return out.at;
}

static void an_incident_is_short_however_long_it_lasts(void **state)
{
    (void)state;
    char *brief = tell_of_a_storm(GW_DETAIL_BRIEF), *least = tell_of_a_storm(GW_DETAIL_LEAST);
    assert_string_equal(brief, "ALERT db1/live: 100 events lost on CPU 1 in 1 gap, from 00:00:00.000000\n"
                               "  A burst needed 0 KiB. Renice it. Use 8 sub-buffers.\n"
                               "update db1/live: 300 events lost in 3 gaps by 00:00:03; 1 incoherence\n"
                               "  stress-ng (167): its wake-up was lost\n"
                               "ended db1/live: 60,100 events lost in 601 gaps by 00:10:01; 300 incoherences\n"
                               "  Now: Use 608 sub-buffers.\n");
    assert_string_equal(least, "ALERT db1/live: 100 events lost on CPU 1 in 1 gap, from 00:00:00.000000\n"
                               "ended db1/live: 60,100 events lost in 601 gaps by 00:10:01; 300 incoherences\n");
    free(brief);
    free(least);
}

/* Either of its two alerts can come first. */
static void a_loss_that_began_before_attaching_does_not_end_while_it_goes_on(void **state)
{
    (void)state;
#define EARLIER "ALERT h/s: earlier, 5 events lost in 1 gap, from 00:00:00.000000\n"
#define LATER "ALERT h/s: 7 events lost in 1 gap, from 00:00:00.000000\n"
    for (unsigned first = 0; first < 2; first++) {
        struct gw_text out = { 0 };
        struct gw_brief brief = { 0 };
        struct gw_alert alerts[] = { { 1, .is_replayed = true, .events_lost = 5 }, { 3, .events_lost = 7 } };
        for (unsigned step = 0; step < 3; step++) {
            struct gw_alert *alert = &alerts[step == 2 ? 0 : first ^ step];
            alert->severity = GW_SEVERITY_WARNING;
            alert->gap_count = 1;
            alert->advice = (struct gw_advice_text){ "A burst. Use more.", NULL, step };
            alert->is_resolved = step == 2;
            gw_format_brief(&out, &(struct gw_style){ GW_DETAIL_BRIEF }, &brief, GW_OUT_ALERT,
                            &(struct gw_origin){ "h/s" }, alert);
        }
        assert_string_equal(gw_text_string(&out),
                            first ? LATER "  A burst. Use more.\n" EARLIER : EARLIER "  A burst. Use more.\n" LATER);
        gw_brief_fini(&brief);
        free(out.at);
    }
}

static void a_loss_of_another_day_has_its_date(void **state)
{
    (void)state;
    struct gw_text out = { 0 };
    gw_words_alert(&out, &(struct gw_alert){ .is_replayed = true,
                                             .events_lost = 5,
                                             .gap_count = 1,
                                             .end_ns = GW_NS_PER_S,
                                             .raised_ns = GW_NS_PER_S * 5 * 86400 });
    assert_string_equal(
        gw_text_string(&out),
        "5 events lost in 1 gap, 1970-01-01 00:00:00.000000 to 00:00:01.000000, before gapwatch began to watch");
    free(out.at);
}

static void long_advice_gives_up_its_diagnosis_and_then_its_lesser_cures(void **state)
{
    (void)state;
    char *advice = gw_format("Why%87s. First%85s. Second%84s.\nMore.", "a", "b", "c");
    for (size_t room = 0; room <= 4; room++) {
        struct gw_text out = { 0 };
        gw_format_advice(&out, &(struct gw_style){ GW_DETAIL_BRIEF }, &(struct gw_advice_text){ advice }, room);
        assert_int_equal(gw_format_lines_since(&out, 0), room < 3 ? 2 : 3);
        assert_int_equal(strstr(gw_text_string(&out), "Why") != NULL, room >= 3);
        assert_contains(gw_text_string(&out), "Second");
        free(out.at);
    }
    struct gw_text out = { 0 };
    char *longer = gw_format("Sooner. %s", advice);
    gw_format_advice(&out, &(struct gw_style){ GW_DETAIL_BRIEF }, &(struct gw_advice_text){ longer }, 2);
    assert_contains(gw_text_string(&out), "First");
    assert_null(strstr(gw_text_string(&out), "Second"));
    free(out.at);
    free(longer);
    free(advice);
}

static void a_recovered_trace_may_still_hide_a_longer_wait(void **state)
{
    (void)state;
    static const struct {
        struct gw_summary summary;
        const char *line;
    } cases[] = {
#define MAY_HIDE "Worst wake-up latency seen: 2.00 ms, of audio (7); a longer one may be hidden\n"
        { { 0 }, "Worst wake-up latency: 2.00 ms, of audio (7)\n" },
        { { .counters.of[GW_COUNTER_TRACER_PAUSES] = 1 }, MAY_HIDE },
        { { .is_partial = true }, MAY_HIDE },
        { { .incoherences = 1, .unexplained = 1 }, MAY_HIDE },
        { { .doubts.found = 1U << GW_DOUBT_CPU_UNOBSERVED }, MAY_HIDE },
    };
    const struct gw_thread_row thread = {
        { .tid = 7, .latency_certain_ns = 2 * GW_NS_PER_MS, .latency_possible_ns = GW_NS_PER_S }, "audio"
    };
    for (size_t i = 0; i < GW_COUNT(cases); i++) {
        struct gw_summary summary = cases[i].summary;
        summary.is_complete = true;
        summary.events = 100;
        summary.gaps = summary.recoveries[GW_RECOVERY_WHOLE] = summary.events_lost = summary.events_recovered = 1;
        summary.threads = &thread;
        summary.thread_count = 1;
        struct gw_text out = { 0 };
        gw_format_verdict(&out, &(struct gw_style){ GW_DETAIL_BRIEF, .has_tables = true }, &(struct gw_origin){ "a/b" },
                          &summary, &(struct gw_told){ 0 });
        assert_contains(gw_text_string(&out), cases[i].line);
        free(out.at);
    }
}

int main(void)
{
    setenv("TZ", "UTC", 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_incoherence_says_what_was_lost),
        cmocka_unit_test(a_recovered_trace_may_still_hide_a_longer_wait),
        cmocka_unit_test(states_and_bounds_are_plain),
        cmocka_unit_test(an_incident_is_short_however_long_it_lasts),
        cmocka_unit_test(a_loss_of_another_day_has_its_date),
        cmocka_unit_test(long_advice_gives_up_its_diagnosis_and_then_its_lesser_cures),
        cmocka_unit_test(a_loss_that_began_before_attaching_does_not_end_while_it_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
