/* The fleet's pieces that need no bus. */
#include "monitor/fleet/bus.h"
#include "monitor/fleet/forward.h"
#include "monitor/fleet/roster.h"
#include "tests/support/check.h"

#include <fnmatch.h>
#include <stdio.h>

static void test_each_host_is_in_one_share_and_shares_are_even(void **state)
{
    (void)state;
    enum { HOSTS = 2400 };
    for (unsigned shares = 1; shares <= 16; shares++) {
        unsigned taken[16] = { 0 };
        for (unsigned i = 0; i < HOSTS && GW_SHARES_MAX % shares == 0; i++) {
            char host[32];
            snprintf(host, sizeof host, "web-%u.example", i);
            unsigned takers = 0;
            for (unsigned share = 0; share < shares; share++) {
                struct gw_subject_text pattern = gw_subject_of_share(share, shares);
                for (char *at = pattern.text; (at = strpbrk(at, "*>")); at++)
                    *at = *at == '*' ? '?' : '*';
                const bool takes = fnmatch(pattern.text, gw_subject_of_host(host).text, 0) == 0;
                takers += takes;
                taken[share] += takes;
            }
            assert_int_equal(takers, 1);
        }
        for (unsigned share = 0; share < shares && GW_SHARES_MAX % shares == 0; share++)
            assert_in_range(taken[share], HOSTS / shares * 3 / 4, HOSTS / shares * 5 / 4);
    }
}

static void test_a_message_comes_back_as_it_went_or_is_refused(void **state)
{
    (void)state;
    const struct gw_message sent = { GW_MESSAGE_PIECE, "db.1", 15000, UINT64_MAX, 7, 4096, 99, "abc", 3 };
    const struct gw_subject_text subject = gw_subject_of_host(sent.host);
    struct gw_text body = { 0 };
    struct gw_message got;
    struct gw_error err = { 0 };
    gw_message_encode(&sent, &body);
    assert_int_equal(gw_message_decode(subject.text, body.at, body.len, &got, &err), 0);
    assert_string_equal(got.host, sent.host);
    assert_true(got.kind == sent.kind && got.heartbeat_ms == 15000 && got.origin == UINT64_MAX && got.number == 7);
    assert_true(got.offset == 4096 && got.previous == 99 && got.len == 3 && memcmp(got.bytes, "abc", 3) == 0);
    for (size_t len = 0; len <= GW_MESSAGE_HEAD_BYTES; len++)
        assert_int_equal(gw_message_decode(subject.text, body.at, len, &got, &err), -1);
    assert_int_equal(gw_message_decode("gapwatch.db.1", body.at, body.len, &got, &err), -1);
    body.at[2] = 2;
    assert_int_equal(gw_message_decode(subject.text, body.at, body.len, &got, &err), -1);
    assert_contains(err.text, "it is in format 2");
    free(body.at);
}

static void test_urls_and_names_are_checked(void **state)
{
    (void)state;
    static const char *const good[] = { "nats://a", "tls://u:p@a.b:1, nats://[::1]:4222" };
    static const char *const bad[] = { "",          "a:4222",     "net://a",    "nats://",    "nats://a,",
                                       "nats://a:", "nats://a:0", "nats://a/b", "nats://[::1" };
    static const char *const bad_hosts[] = { "", "a b", "a.", ".a", "a..b", "*", "a.>", "a\r\n" };
    struct gw_error err = { 0 };
    for (size_t i = 0; i < GW_COUNT(good); i++)
        assert_int_equal(gw_bus_check_urls(good[i], &err), 0);
    for (size_t i = 0; i < GW_COUNT(bad); i++)
        assert_int_equal(gw_bus_check_urls(bad[i], &err), -1);
    for (size_t i = 0; i < GW_COUNT(bad_hosts); i++)
        assert_false(gw_host_is_valid(bad_hosts[i]));
}

static void note_change(void *ctx, const struct gw_host *host, uint64_t silent_ms)
{
    gw_text_printf(ctx, "%s %s %d;", host->name, host->is_silent ? "silent" : "back", (int)(silent_ms / 1000));
}

static void test_a_host_is_missed_once_after_four_heartbeats(void **state)
{
    (void)state;
    struct gw_text log = { 0 };
    struct gw_roster roster = { note_change, &log };
    gw_roster_hear(&roster, "gone", 1000);
    gw_roster_hear(&roster, "a", 10000);
    gw_roster_hear(&roster, "b", 20000);
    gw_roster_remove(&roster, "gone");
    gw_roster_listen(&roster, 40000);
    assert_string_equal(gw_text_string(&log), "");
    gw_roster_listen(&roster, 1000);
    gw_roster_listen(&roster, 1000);
    gw_roster_resume(&roster, 10000);
    gw_roster_listen(&roster, 90000);
    assert_string_equal(gw_text_string(&log), "a silent 41;");
    gw_roster_hear(&roster, "a", 3600000);
    gw_roster_listen(&roster, 1000);
    assert_string_equal(gw_text_string(&log), "a silent 41;a back 132;b silent 133;");
    gw_roster_listen(&roster, GW_FORGET_MS);
    assert_int_equal(roster.hosts.len + roster.silent_count, 0);
    gw_roster_fini(&roster);
    free(log.at);
}

static void note_subject(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type, (void)origin;
    const struct gw_alert *alert = record;
    gw_text_printf(ctx, "%s;", alert->subject ? alert->subject : "none");
}

static void test_an_alert_about_a_relay_says_whose_it_is(void **state)
{
    (void)state;
    static const enum gw_rule rules[] = { GW_RULE_RELAY_GONE, GW_RULE_STREAM_STALLED };
    struct gw_text line = { 0 }, subjects = { 0 };
    struct gw_origin origin;
    struct gw_subscribers subscribers = { 0 };
    struct gw_forwarder forwarder = { &subscribers };
    gw_origin_init(&origin, "net://localhost", NULL);
    gw_subscribe(&subscribers, &(struct gw_subscriber){ GW_ALL_RECORDS, &subjects, note_subject });
    for (size_t i = 0; i < GW_COUNT(rules); i++) {
        line.len = 0;
        gw_format_json(&line, GW_OUT_ALERT, &origin,
                       &(struct gw_alert){ .id = 1 + i, .rule = rules[i], .message = "m" });
        for (int repeats = 0; repeats < 2; repeats++)
            assert_true(gw_forward_early_alert(&forwarder, "db1", gw_text_string(&line)));
    }
    assert_false(gw_forward_early_alert(&forwarder, "db1", "{\"id\":\"1\",\"rule\":\"new\"}"));
    assert_false(gw_forward_early_alert(&forwarder, "db1", "["));
    assert_string_equal(gw_text_string(&subjects), "db1;none;");
    gw_origin_fini(&origin);
    gw_forwarder_fini(&forwarder);
    gw_subscribers_fini(&subscribers);
    free(line.at);
    free(subjects.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_host_is_in_one_share_and_shares_are_even),
        cmocka_unit_test(test_a_message_comes_back_as_it_went_or_is_refused),
        cmocka_unit_test(test_urls_and_names_are_checked),
        cmocka_unit_test(test_a_host_is_missed_once_after_four_heartbeats),
        cmocka_unit_test(test_an_alert_about_a_relay_says_whose_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
