/* How few alerts an incident makes, on a clock of the test's own. */
#include "monitor/alert/alerts.h"
#include "monitor/alert/conditions.h"
#include "monitor/format/parsed_alert.h"
#include "monitor/output/output.h"
#include "tests/support/check.h"

/* Records stay in the output's buffer, which is never flushed. */
struct rig {
    struct gw_output output;
    struct gw_subscribers subscribers;
    struct gw_origin origin;
    struct gw_alerts alerts;
    struct gw_rules rules;
    struct gw_conditions conditions;
    uint64_t gaps;
};

static int set_up(void **state)
{
    struct rig *rig = *state = GW_NEW(struct rig);
    rig->output.opts = (struct gw_output_opts){ .is_json = true, .records = GW_ALL_RECORDS };
    gw_output_subscribe(&rig->output, &rig->subscribers);
    gw_origin_init(&rig->origin, "host/session", NULL);
    rig->alerts = (struct gw_alerts){ .subscribers = &rig->subscribers, .origin = &rig->origin, .rules = &rig->rules };
    rig->conditions = (struct gw_conditions){ &rig->subscribers, &rig->rules };
    gw_rules_copy(&rig->rules, gw_rules_default());
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    gw_origin_fini(&rig->origin);
    gw_conditions_fini(&rig->conditions);
    gw_rules_fini(&rig->rules);
    gw_subscribers_fini(&rig->subscribers);
    free(rig->output.out.buffer.at);
    free(rig);
    return 0;
}

static size_t count(struct rig *rig, const char *part)
{
    size_t found = 0;
    for (const char *at = gw_text_string(&rig->output.out.buffer); (at = strstr(at, part)); at++)
        found++;
    return found;
}

static void lose(struct rig *rig, bool is_replayed)
{
    const int64_t time_ns = 1000 * (int64_t)++rig->gaps;
    gw_alerts_gaps(&rig->alerts,
                   &(struct gw_gap){ .id = rig->gaps,
                                     .cpu = 3,
                                     .begin_ns = time_ns,
                                     .end_ns = time_ns + 10,
                                     .events_lost = 7,
                                     .replayed = is_replayed },
                   1);
}

static void the_first_gap_alerts_at_once(void **state)
{
    lose(*state, false);
    assert_int_equal(count(*state, "\"status\":\"firing\""), 1);
    assert_int_equal(count(*state, "\"begin_ns\":1000,\"end_ns\":1010,\"events_lost\":7"), 1);
    assert_int_equal(count(*state, "\"cpus\":[3]"), 1);
}

static void a_storm_is_one_alert_whose_counts_add_up(void **state)
{
    struct rig *rig = *state;
    for (uint64_t now_ms = 0; now_ms < 100000; now_ms += 6) {
        gw_alerts_tick(&rig->alerts, now_ms);
        if (rig->gaps < 10000)
            lose(rig, false);
    }
    char *id = gw_strndup(strstr(gw_text_string(&rig->output.out.buffer), "\"id\":"), 23);
    assert_in_range(count(rig, "\n"), 3, 6);
    assert_int_equal(count(rig, id), count(rig, "\n"));
    assert_int_equal(count(rig, "\"status\":\"resolved\""), 1);
    assert_contains(strstr(rig->output.out.buffer.at, "resolved"), "\"events_lost\":70000,");
    lose(rig, false);
    assert_int_equal(count(rig, id), count(rig, "\n") - 1);
    free(id);
}

static void the_backlog_is_one_digest(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 500; i++)
        lose(rig, true);
    assert_int_equal(count(rig, "\n"), 0);
    gw_alerts_caught_up(&rig->alerts);
    assert_int_equal(count(rig, "\"events_lost\":3500,"), 1);
    lose(rig, false);
    assert_int_equal(count(rig, "\"replayed\":true"), 1);
    assert_int_equal(count(rig, "\"replayed\":false"), 1);
}

static void damage_updates_the_alert_of_its_loss(void **state)
{
    struct rig *rig = *state;
    const struct gw_subject subject = { "thread", 7, "worker", gw_datum_none("key") };
    lose(rig, false);
    gw_alerts_incoherence(
        &rig->alerts, &(struct gw_incoherence){ subject, 1020, 3, "blocked", "sched_switch", gw_datum_none(NULL), 1 });
    gw_alerts_inferred(&rig->alerts, &(struct gw_inferred){ subject, "sched_wakeup", 9, { 1005, 1000, 1010, 1 } });
    gw_alerts_tick(&rig->alerts, 1);
    assert_int_equal(count(rig, "\"rule\":\"events_lost\""), 2);
    assert_int_equal(count(rig, "worker (7): its wake-up was lost"), 1);
    assert_int_equal(count(rig, "\"tids\":[7]"), 1);
}

static void find_unexplained(struct rig *rig)
{
    const struct gw_subject subject = { "thread", 7, NULL, gw_datum_none("key") };
    gw_alerts_incoherence(
        &rig->alerts, &(struct gw_incoherence){ subject, 1020, 3, "running", "sched_switch", gw_datum_none(NULL), 0 });
}

static size_t incoherence_alerts_at(struct rig *rig, uint64_t now_ms)
{
    gw_alerts_tick(&rig->alerts, now_ms);
    return count(rig, "\"rule\":\"incoherence\"");
}

static void an_unexplained_incoherence_is_an_alert_of_its_own(void **state)
{
    struct rig *rig = *state;
    lose(rig, false);
    find_unexplained(rig);
    assert_int_equal(incoherence_alerts_at(rig, 1), 1);
    assert_int_equal(count(rig, "\"rule\":\"events_lost\""), 1);
}

static void an_incoherence_waits_for_the_daemon(void **state)
{
    struct rig *rig = *state;
    rig->alerts.has_daemon = true;
    find_unexplained(rig);
    assert_int_equal(incoherence_alerts_at(rig, 200), 0);
    assert_true(gw_alerts_await_daemon(&rig->alerts));
    gw_alerts_daemon_answered(&rig->alerts);
    assert_false(gw_alerts_await_daemon(&rig->alerts));
    assert_int_equal(incoherence_alerts_at(rig, 400), 1);
}

static void a_daemon_that_hangs_delays_an_incoherence_by_ten_seconds(void **state)
{
    struct rig *rig = *state;
    rig->alerts.has_daemon = true;
    find_unexplained(rig);
    assert_int_equal(incoherence_alerts_at(rig, 9999), 0);
    assert_int_equal(incoherence_alerts_at(rig, 10000), 1);
    /* What has fired must still resolve. */
    gw_alerts_events_hidden(&rig->alerts);
    gw_alerts_finish(&rig->alerts);
    assert_int_equal(count(rig, "\"status\":\"resolved\""), 1);
}

/* Loses events on a clock that the trace and the loop share. */
static void lose_steadily(struct rig *rig, uint64_t seconds, uint64_t period_s, uint64_t events)
{
    for (uint64_t i = 0; i < seconds; i++) {
        gw_alerts_tick(&rig->alerts, rig->alerts.now_ms + 1000);
        const int64_t now_ns = (int64_t)rig->alerts.now_ms * GW_NS_PER_MS;
        if (events && i % period_s == 0)
            gw_alerts_gaps(
                &rig->alerts,
                &(struct gw_gap){ .id = ++rig->gaps, .begin_ns = now_ns - 10, .end_ns = now_ns, .events_lost = events },
                1);
    }
}

#define SUSTAINED(status) "\"loss_sustained\",\"status\":\"" status "\",\"severity\":\"critical\""

static void loss_is_critical_once_it_has_lasted_and_until_it_slows(void **state)
{
    lose_steadily(*state, 60, 1, 50);
    assert_int_equal(count(*state, "critical"), 0);
    lose_steadily(*state, 1, 1, 50);
    assert_int_equal(count(*state, SUSTAINED("firing")), 1);
    lose_steadily(*state, 200, 1, 50);
    assert_int_equal(count(*state, SUSTAINED("resolved")), 0);
    lose_steadily(*state, 120, 1, 1);
    assert_int_equal(count(*state, SUSTAINED("resolved")), 1);
    assert_int_equal(count(*state, "\"resolved\""), 1);
}

static void neither_a_trickle_nor_far_apart_bursts_are_critical(void **state)
{
    lose_steadily(*state, 600, 1, 9);
    lose_steadily(*state, 40, 1, 0);
    lose_steadily(*state, 600, 20, 1000000);
    gw_alerts_finish(&((struct rig *)*state)->alerts);
    assert_int_equal(count(*state, "critical"), 0);
    assert_int_equal(count(*state, "\"resolved\""), 2);
}

static void loss_below_the_threshold_is_never_told(void **state)
{
    struct rig *rig = *state;
    rig->rules.of[GW_RULE_EVENTS_LOST].threshold = 100;
    lose_steadily(rig, 9, 1, 11);
    lose_steadily(rig, 40, 1, 0);
    lose_steadily(rig, 9, 1, 11);
    assert_int_equal(count(rig, "\n"), 0);
    lose_steadily(rig, 1, 1, 1);
    assert_int_equal(count(rig, "\"events_lost\":100,"), 1);
}

static void what_gapwatch_did_not_read_is_not_the_tracers_loss(void **state)
{
    struct rig *rig = *state;
    gw_alerts_gaps(
        &rig->alerts,
        &(struct gw_gap){
            .id = 99, .cause = GW_GAP_DETACHED, .cpu = GW_NONE, .events_lost = GW_COUNT_UNKNOWN, .packets_lost = 3 },
        1);
    lose(rig, false);
    assert_int_equal(count(rig, "\"rule\":\"events_unread\""), 1);
    assert_int_equal(count(rig, "\"3 packets not read by gapwatch"), 1);
    assert_int_equal(count(rig, "\"7 events lost"), 1);
}

static void loss_that_keeps_coming_back_becomes_one_alert(void **state)
{
    lose_steadily(*state, 7200, 300, 1);
    assert_int_equal(count(*state, "\"update\":0,"), 3);
    assert_int_equal(count(*state, "\"resolved\""), 2);
    lose_steadily(*state, 200, 1, 0);
    assert_int_equal(count(*state, "\"resolved\""), 3);
    lose_steadily(*state, 600, 1, 0);
    lose_steadily(*state, 31, 300, 1);
    assert_int_equal(count(*state, "\"resolved\""), 4);
}

static void loss_is_not_over_while_none_could_be_seen(void **state)
{
    struct rig *rig = *state;
    lose_steadily(rig, 1, 1, 1);
    rig->alerts.is_blind = true;
    lose_steadily(rig, 100, 1, 0);
    rig->alerts.is_blind = false;
    lose_steadily(rig, 29, 1, 0);
    assert_int_equal(count(rig, "\"resolved\""), 0);
    lose_steadily(rig, 1, 1, 0);
    assert_int_equal(count(rig, "\"resolved\""), 1);
}

static void the_unread_end_of_a_session_that_is_gone_is_no_second_alert(void **state)
{
    struct rig *rig = *state;
    gw_alerts_tick(&rig->alerts, 1);
    gw_alerts_gaps(&rig->alerts, &(struct gw_gap){ .id = 99, .cause = GW_GAP_DETACHED }, 1);
    gw_alerts_tick(&rig->alerts, 251);
    gw_alerts_session_gone(&rig->alerts);
    gw_alerts_finish(&rig->alerts);
    assert_int_equal(count(rig, "\n"), 0);
}

static void advise(void *ctx, struct gw_source *source, const struct gw_alert *alert, struct gw_advice_text *advice)
{
    (void)ctx, (void)source;
    *advice = (struct gw_advice_text){ "Use more.\n  recipe", "{}", alert->gap_count / 3 };
}

static void a_person_sees_advice_again_only_when_it_changes(void **state)
{
    struct rig *rig = *state;
    rig->output.opts.is_json = false;
    rig->alerts.adviser = &(struct gw_adviser){ NULL, advise };
    lose_steadily(rig, 2, 1, 1);
    lose_steadily(rig, 10, 1, 0);
    assert_int_equal(count(rig, "update"), 1);
    assert_int_equal(count(rig, "\n  Use more.\n    recipe\n"), 1);
    lose_steadily(rig, 1, 1, 1);
    lose_steadily(rig, 40, 1, 0);
    assert_int_equal(count(rig, "recipe"), 2);
}

static void advise_in_json(void *ctx, struct gw_source *source, const struct gw_alert *alert,
                           struct gw_advice_text *advice)
{
    (void)ctx, (void)source, (void)alert;
    advice->json = "{\"message\":\"Use more.\",\"recipe\":\"a &&\\nb\",\"interrupts_tracing\":true}";
}

static void a_record_that_is_read_back_is_the_same_and_has_its_advice_in_words(void **state)
{
    struct rig *rig = *state;
    struct gw_parsed_alert parsed;
    struct gw_text again = { 0 };
    rig->alerts.adviser = &(struct gw_adviser){ NULL, advise_in_json };
    lose(rig, false);
    const char *line = gw_text_string(&rig->output.out.buffer);
    assert_true(gw_parsed_alert_init(&parsed, line));
    gw_format_json(&again, GW_OUT_ALERT, &rig->origin, &parsed.alert);
    assert_string_equal(gw_text_string(&again), line);
    assert_contains(parsed.alert.advice.words, "interrupts tracing:\n  a &&\n  b");
    gw_parsed_alert_fini(&parsed);
    free(again.at);
}

static const struct gw_alert_name stall = { GW_RULE_STREAM_STALLED, "host/session" };

static void a_condition_fires_only_after_it_has_held_without_a_break(void **state)
{
    struct rig *rig = *state;
    gw_conditions_raise(&rig->conditions, &stall, "first", 0);
    gw_conditions_clear(&rig->conditions, &stall, 9000);
    gw_conditions_raise(&rig->conditions, &stall, "second", 9500);
    gw_conditions_raise(&rig->conditions, &stall, "third", 19000);
    gw_conditions_tick(&rig->conditions, 19499);
    assert_int_equal(count(rig, "\n"), 0);
    gw_conditions_tick(&rig->conditions, 19500);
    assert_int_equal(count(rig, "\"time_ns\":null,\"message\":\"third\""), 1);
}

static void a_condition_that_flaps_is_one_alert(void **state)
{
    struct rig *rig = *state;
    rig->rules.of[stall.rule].hold_ms = 0;
    for (uint64_t now_ms = 0; now_ms < 60000; now_ms += 1000) {
        gw_conditions_raise(&rig->conditions, &stall, "stalled", now_ms);
        gw_conditions_clear(&rig->conditions, &stall, now_ms + 100);
        gw_conditions_tick(&rig->conditions, now_ms + 999);
    }
    assert_int_equal(count(rig, "\n"), 1);
    gw_conditions_tick(&rig->conditions, 61100);
    assert_int_equal(count(rig, "over after 59 s: stalled"), 1);
    gw_conditions_tick(&rig->conditions, 61100 + GW_RELAPSE_PAUSE_MS_MAX);
    assert_int_equal(rig->conditions.all.len + rig->conditions.index.len, 0);
}

static void a_condition_that_keeps_coming_back_becomes_one_alert(void **state)
{
    struct rig *rig = *state;
    for (uint64_t second = 0; second < 3600; second++) {
        if (second % 120 < 20)
            gw_conditions_raise(&rig->conditions, &stall, "stalled", 1000 * second);
        else
            gw_conditions_clear(&rig->conditions, &stall, 1000 * second);
        gw_conditions_tick(&rig->conditions, 1000 * second);
    }
    assert_int_equal(count(rig, "\n"), 5);
    gw_conditions_tick(&rig->conditions, 3650000);
    assert_int_equal(count(rig, "\"resolved\""), 3);
}

static void a_stall_ends_with_its_source_and_leaves_others_alone(void **state)
{
    struct rig *rig = *state;
    gw_conditions_raise(&rig->conditions, &stall, "stalled", 0);
    gw_conditions_raise(&rig->conditions, &(struct gw_alert_name){ stall.rule, "host/other" }, "stalled", 0);
    gw_conditions_tick(&rig->conditions, 10000);
    gw_conditions_end_source(&rig->conditions, stall.source, 11000);
    gw_conditions_tick(&rig->conditions, 99000);
    assert_int_equal(count(rig, "\"firing\""), 2);
    assert_int_equal(count(rig, "\"resolved\""), 1);
}

static bool is_covered(void *ctx, const struct gw_condition *condition)
{
    return strcmp(condition->subject, ctx) == 0;
}

static void a_momentary_condition_waits_and_gives_way_to_an_alert_that_covers_it(void **state)
{
    struct rig *rig = *state;
    rig->conditions.is_covered = is_covered;
    rig->conditions.ctx = (char[]){ "lossy" };
    for (int i = 0; i < 2; i++) {
        const struct gw_alert_name name = { GW_RULE_BUFFERS_FILLING, "host/session", i ? "lossy" : "tight" };
        gw_conditions_raise(&rig->conditions, &name, "full", 0);
        gw_conditions_clear(&rig->conditions, &name, 0);
    }
    gw_conditions_tick(&rig->conditions, 4999);
    assert_int_equal(count(rig, "\n"), 0);
    gw_conditions_tick(&rig->conditions, 5000);
    gw_conditions_tick(&rig->conditions, 60000);
    assert_int_equal(count(rig, "tight"), 2);
    assert_int_equal(count(rig, "\n"), 2);
    assert_int_equal(rig->conditions.all.len, 0);
}

static void stopping_resolves_nothing(void **state)
{
    struct rig *rig = *state;
    lose(rig, false);
    lose(rig, false);
    gw_conditions_raise(&rig->conditions, &(struct gw_alert_name){ GW_RULE_STORE_FULL, "store" }, "full", 0);
    rig->alerts.is_stopped = true;
    gw_alerts_finish(&rig->alerts);
    gw_conditions_stop(&rig->conditions);
    assert_int_equal(count(rig, "\"status\":\"firing\""), 4);
    assert_int_equal(count(rig, "\n"), 4);
    assert_int_equal(count(rig, "\"stopped\":true"), 2);
    assert_int_equal(count(rig, "still firing when gapwatch stopped: 14 events lost"), 1);
}

static void an_earlier_run_s_loss_goes_on_until_its_backlog_is_read(void **state)
{
    struct rig *rig = *state;
    const struct gw_alert left = { .id = 0xabc, .updates = 3, .events_lost = 100, .gap_count = 1 };
    assert_true(gw_alerts_inherit(&rig->alerts, &left));
    assert_false(gw_alerts_inherit(&rig->alerts, &left));
    rig->alerts.is_resuming = true;
    gw_alerts_tick(&rig->alerts, 100000);
    lose(rig, false);
    gw_alerts_caught_up(&rig->alerts);
    gw_alerts_tick(&rig->alerts, 200000);
    assert_int_equal(count(rig, "0000000000000abc"), count(rig, "\n"));
    assert_int_equal(count(rig, "\"status\":\"resolved\""), 1);
    assert_contains(strstr(rig->output.out.buffer.at, "\"update\":4"), "\"events_lost\":107,");
}

static void an_earlier_run_s_condition_waits_to_be_looked_at(void **state)
{
    struct rig *rig = *state;
    const struct gw_alert left = { .id = 1, .rule = GW_RULE_STREAM_STALLED, .message = "silent", .updates = 1 };
    const struct gw_alert_name again = { left.rule, "h/again" }, over = { left.rule, "h/over" };
    gw_conditions_inherit(&rig->conditions, again.source, &left, 0);
    gw_conditions_inherit(&rig->conditions, over.source, &left, 0);
    gw_conditions_inherit(&rig->conditions, "h/unwatched", &left, 0);
    /* A stall takes a few seconds to show. */
    gw_conditions_clear(&rig->conditions, &again, 1000);
    gw_conditions_clear(&rig->conditions, &over, 1000);
    gw_conditions_tick(&rig->conditions, 9000);
    gw_conditions_raise(&rig->conditions, &again, "still silent", 9000);
    assert_int_equal(count(rig, "\"status\":\"resolved\""), 0);
    gw_conditions_tick(&rig->conditions, 11000);
    assert_int_equal(count(rig, "\"status\":\"resolved\""), 1);
    assert_false(gw_conditions_is_firing(&rig->conditions, &over));
    gw_conditions_tick(&rig->conditions, GW_UNWATCHED_MS);
    assert_int_equal(count(rig, "no longer watched"), 1);
    assert_true(gw_conditions_is_firing(&rig->conditions, &again));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_first_gap_alerts_at_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_storm_is_one_alert_whose_counts_add_up, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_backlog_is_one_digest, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_earlier_run_s_condition_waits_to_be_looked_at, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_earlier_run_s_loss_goes_on_until_its_backlog_is_read, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stopping_resolves_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_updates_the_alert_of_its_loss, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_unexplained_incoherence_is_an_alert_of_its_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_incoherence_waits_for_the_daemon, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_daemon_that_hangs_delays_an_incoherence_by_ten_seconds, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loss_is_critical_once_it_has_lasted_and_until_it_slows, set_up, tear_down),
        cmocka_unit_test_setup_teardown(neither_a_trickle_nor_far_apart_bursts_are_critical, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loss_below_the_threshold_is_never_told, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_gapwatch_did_not_read_is_not_the_tracers_loss, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_person_sees_advice_again_only_when_it_changes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_condition_fires_only_after_it_has_held_without_a_break, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_condition_that_flaps_is_one_alert, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stall_ends_with_its_source_and_leaves_others_alone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loss_that_keeps_coming_back_becomes_one_alert, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loss_is_not_over_while_none_could_be_seen, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_unread_end_of_a_session_that_is_gone_is_no_second_alert, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_momentary_condition_waits_and_gives_way_to_an_alert_that_covers_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_record_that_is_read_back_is_the_same_and_has_its_advice_in_words, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_condition_that_keeps_coming_back_becomes_one_alert, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
