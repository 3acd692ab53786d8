/* How few alerts an incident makes, on a clock of the test's own. */
#include "monitor/alert/alerts.h"
#include "tests/support/check.h"

/* Records stay in the output's buffer, which is never flushed. */
struct rig {
    struct gw_output output;
    struct gw_origin origin;
    struct gw_alerts alerts;
    uint64_t gaps;
};

static int set_up(void **state)
{
    struct rig *rig = *state = GW_NEW(struct rig);
    rig->output.opts = (struct gw_output_opts){ .is_json = true, .records = GW_ALL_RECORDS };
    gw_origin_init(&rig->origin, "host/session", NULL);
    rig->alerts = (struct gw_alerts){ .output = &rig->output, .origin = &rig->origin };
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    gw_origin_fini(&rig->origin);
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
    assert_in_range(count(rig, "\n"), 3, 9);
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
    assert_int_equal(count(rig, "worker (7): believed blocked, saw sched_switch, inferred sched_wakeup"), 1);
    assert_int_equal(count(rig, "\"tids\":[7]"), 1);
}

static void an_unexplained_incoherence_is_an_alert_of_its_own(void **state)
{
    struct rig *rig = *state;
    const struct gw_subject subject = { "thread", 7, NULL, gw_datum_none("key") };
    lose(rig, false);
    gw_alerts_incoherence(
        &rig->alerts, &(struct gw_incoherence){ subject, 1020, 3, "running", "sched_switch", gw_datum_none(NULL), 0 });
    gw_alerts_tick(&rig->alerts, 1);
    assert_int_equal(count(rig, "\"rule\":\"events_lost\""), 1);
    assert_int_equal(count(rig, "\"rule\":\"incoherence\""), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_first_gap_alerts_at_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_storm_is_one_alert_whose_counts_add_up, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_backlog_is_one_digest, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_updates_the_alert_of_its_loss, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_unexplained_incoherence_is_an_alert_of_its_own, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
