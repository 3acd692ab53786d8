/* The metrics, and a collector's rules, fed from records alone. The loop never runs: the test sets its clock. */
#include "monitor/alert/state.h"
#include "monitor/app/app.h"
#include "monitor/records/exposition.h"
#include "tests/support/check.h"

#include <stdio.h>

struct rig {
    struct gw_options options;
    struct gw_app app;
    uv_loop_t loop;
    struct gw_text text;
    uint64_t gaps;
};

static int set_up(void **state)
{
    struct rig *rig = *state = GW_NEW(struct rig);
    uv_loop_init(&rig->loop);
    assert_int_equal(gw_options_parse(&rig->options, GW_FOR_CHECK_CONFIG, 0, NULL, NULL), 0);
    rig->options.args.command = GW_FOR_COLLECT;
    rig->options.web.listen = "0";
    rig->app = (struct gw_app){ &rig->loop, &rig->options, .analysis.subscribers = &rig->app.subscribers };
    return gw_alerts_part.start(&rig->app, NULL);
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    gw_alerts_part.stop(&rig->app);
    gw_alerts_part.finish(&rig->app);
    gw_options_fini(&rig->options);
    gw_analysis_fini(&rig->app.analysis);
    gw_subscribers_fini(&rig->app.subscribers);
    uv_loop_close(&rig->loop);
    free(rig->text.at);
    free(rig);
    return 0;
}

static void pass(struct rig *rig, uint64_t seconds)
{
    rig->loop.time += 1000 * seconds;
    gw_alerts_part.tick(&rig->app, uv_now(&rig->loop));
}

static void collect(struct rig *rig, const char *source, enum gw_record_type type, const void *record)
{
    struct gw_origin origin;
    gw_origin_init(&origin, source, NULL);
    origin.is_collected = true;
    gw_emit(&rig->app.subscribers, type, &origin, record);
    gw_origin_fini(&origin);
}

/* A gap, and the alert that its host raised. */
static void collect_loss(struct rig *rig, const char *source, uint64_t events)
{
    rig->gaps++;
    collect(rig, source, GW_OUT_GAP,
            &(struct gw_gap){ .id = rig->gaps, .channel = "c", .cpu = 1, .events_lost = events });
    collect(rig, source, GW_OUT_ALERT,
            &(struct gw_alert){ .id = rig->gaps, .severity = GW_SEVERITY_WARNING, .message = "lost", .host = "w" });
}

static const char *metrics(struct rig *rig)
{
    rig->text.len = 0;
    gw_metrics_write(rig->app.alerts, &rig->text);
    return gw_text_string(&rig->text);
}

static void a_label_stays_text(void **state)
{
    struct rig *rig = *state;
    gw_metric_count(&rig->text, "m", GW_LABELS("a", "\"\\\n\xff\xc3\xa9", "b", NULL, "c", ""), UINT64_MAX);
    assert_string_equal(gw_text_string(&rig->text),
                        "m{a=\"\\\"\\\\\\n\xef\xbf\xbd\xc3\xa9\",c=\"\"} 18446744073709551615\n");
}

static void an_ended_sources_series_stay_for_five_minutes(void **state)
{
    struct rig *rig = *state;
    collect_loss(rig, "h/ended", 5);
    collect_loss(rig, "h/going", 7);
    collect(rig, "h/ended", GW_OUT_SUMMARY, &(struct gw_summary){ 0 });
    pass(rig, 299);
    assert_contains(metrics(rig), "gapwatch_events_lost_total{source=\"h/ended\",channel=\"c\",cpu=\"1\"} 5\n");
    pass(rig, 1);
    collect_loss(rig, "h/going", 7);
    assert_null(strstr(metrics(rig), "total{source=\"h/ended\""));
    assert_contains(metrics(rig), "gapwatch_events_lost_total{source=\"h/going\",channel=\"c\",cpu=\"1\"} 14\n");
    assert_null(strstr(metrics(rig), "gapwatch_events_total{"));
}

static void only_the_tracers_loss_counts_as_lost(void **state)
{
    struct rig *rig = *state;
    for (enum gw_gap_cause cause = 0; cause <= GW_GAP_CLEARED; cause++)
        collect(rig, "h/s", GW_OUT_GAP, &(struct gw_gap){ .cause = cause, .channel = "c", .events_lost = 1U << cause });
    assert_contains(metrics(rig), "gapwatch_events_lost_total{source=\"h/s\",channel=\"c\",cpu=\"0\"} 3\n");
    assert_contains(metrics(rig), "gapwatch_unread_gaps_total{source=\"h/s\",channel=\"c\",cpu=\"0\"} 2\n");
}

static void a_hosts_alert_is_passed_on_once_and_lapses_if_the_host_dies(void **state)
{
    struct rig *rig = *state;
    collect_loss(rig, "h/s", 5);
    pass(rig, 600);
    assert_contains(metrics(rig), "gapwatch_alerts_total{rule=\"events_lost\"} 1\n");
    assert_contains(metrics(rig),
                    "gapwatch_alert_firing{rule=\"events_lost\",severity=\"warning\",host=\"w\",source=\"h/s\"} 1\n");
    pass(rig, 600);
    assert_null(strstr(metrics(rig), "gapwatch_alert_firing{"));
}

static void what_counters_cannot_show_has_no_series(void **state)
{
    struct rig *rig = *state;
    collect(rig, "h/read", GW_OUT_SUMMARY, &(struct gw_summary){ 0 });
    collect(rig, "h/counted", GW_OUT_SUMMARY, &(struct gw_summary){ .is_from_counters = true });
    assert_contains(metrics(rig), "gapwatch_inferred_events_total{source=\"h/read\"} 0\n");
    assert_contains(metrics(rig), "gapwatch_source_up{source=\"h/counted\"} 0\n");
    assert_null(strstr(metrics(rig), "_total{source=\"h/counted\""));
}

static void a_collectors_own_rule_takes_the_place_of_its_hosts(void **state)
{
    struct rig *rig = *state;
    rig->options.alerts.rules.of[GW_RULE_EVENTS_LOST] =
        (struct gw_rule_settings){ true, true, GW_SEVERITY_CRITICAL, 0, 30000, 100 };
    gw_alerts_part.reload(&rig->app, &rig->options);
    for (unsigned host = 0; host < 200; host++) {
        char source[32];
        snprintf(source, sizeof source, "h%u/s", host);
        collect_loss(rig, source, 50);
        collect_loss(rig, source, host % 4 ? 49 : 50);
    }
    assert_contains(metrics(rig), "gapwatch_alerts_total{rule=\"events_lost\"} 50\n");
    assert_contains(metrics(rig), "severity=\"critical\",host=\"");
    assert_contains(metrics(rig), "\",source=\"h196/s\"} 1\n");
    assert_null(strstr(metrics(rig), "warning"));
    pass(rig, 30);
    assert_null(strstr(metrics(rig), "gapwatch_alert_firing{"));
    assert_int_equal(rig->app.alerts->sources.len, 50); /* In case their loss comes back. */
    pass(rig, 600);
    assert_int_equal(rig->app.alerts->sources.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_label_stays_text, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_ended_sources_series_stay_for_five_minutes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_the_tracers_loss_counts_as_lost, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_hosts_alert_is_passed_on_once_and_lapses_if_the_host_dies, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_collectors_own_rule_takes_the_place_of_its_hosts, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_counters_cannot_show_has_no_series, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
