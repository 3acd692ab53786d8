/* What the clients of /api/events are given. */
#include "monitor/format/format.h"
#include "monitor/web/feed.h"
#include "tests/support/check.h"

static size_t count_in(struct gw_text *text, const char *part)
{
    size_t count = 0;
    for (const char *at = gw_text_string(text); (at = strstr(at, part)); at++)
        count++;
    return count;
}

static void test_a_client_that_falls_behind_misses_the_oldest_and_no_other_does(void **state)
{
    (void)state;
    struct gw_feed feed;
    struct gw_origin origin;
    struct gw_text prompt_text = { 0 }, late_text = { 0 };
    gw_feed_init(&feed);
    gw_origin_init(&origin, "h/s", NULL);
    struct gw_feed_client *prompt = gw_feed_join(&feed), *late = gw_feed_join(&feed);
    for (unsigned i = 0; i < GW_FEED_RECORDS + 7; i++) {
        gw_feed_on_record(&feed, GW_OUT_ALERT, &origin, &(struct gw_alert){ .id = 1, .message = "m", .updates = i });
        assert_true(gw_feed_read(prompt, 0, &prompt_text));
    }
    gw_feed_close(&feed);
    assert_null(gw_feed_join(&feed));
    assert_true(gw_feed_read(late, 0, &late_text));
    assert_false(gw_feed_read(late, 0, &late_text));
    assert_int_equal(count_in(&prompt_text, "event: alert"), GW_FEED_RECORDS + 7);
    assert_int_equal(count_in(&late_text, "event: alert"), GW_FEED_RECORDS);
    assert_int_equal(count_in(&late_text, "event: dropped\ndata: {\"records\":7}"), 1);
    assert_int_equal(count_in(&late_text, "\"update\":6,"), 0);
    gw_feed_leave(&feed, late);
    gw_feed_leave(&feed, prompt);
    assert_int_equal(gw_feed_dropped(&feed), 7);
    gw_feed_fini(&feed);
    gw_origin_fini(&origin);
    free(prompt_text.at);
    free(late_text.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_a_client_that_falls_behind_misses_the_oldest_and_no_other_does) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
