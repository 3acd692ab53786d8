/* Small things that turn text into values and back. */
#include "core/map.h"
#include "monitor/format/words.h"
#include "monitor/settings/values.h"
#include "tests/support/check.h"
#include "tests/support/simulator.h"
#include "transport/live/url.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define START_NS INT64_C(1772334720000000000) /* 2026-03-01T03:12:00Z, and 22:12 the day before in the tests' zone. */

static const struct moment {
    const char *text;
    int64_t after_start_ns;
    bool is_refused;
} moments[] = {
    { "1772334720000000007", 7 },
    { "1772334720.000000007", 7 },
    { "2026-03-01T03:12:00.25Z", 250000000 },
    { "2026-03-01T08:42:01+05:30", GW_NS_PER_S },
    { "2026-02-28 22:13", 60 * GW_NS_PER_S },
    { "22:12:02", 2 * GW_NS_PER_S },
    { "22:11:59", -GW_NS_PER_S },
    { "0:12", 7200 * GW_NS_PER_S },
    { "+1.5ms", 1500000 },
    { "-5m", -300 * GW_NS_PER_S },
    { "2026-02-30 10:00", 0, true },
    { "25:00", 0, true },
    { "+5", 0, true },
    { "99999999999999999999", 0, true },
    { "yesterday", 0, true },
    { "", 0, true },
};

static void test_moment(void **state)
{
    const struct moment *row = *state;
    struct gw_moment moment;
    struct gw_error err = { 0 };
    assert_int_equal(gw_parse_moment(row->text, START_NS, &moment, &err), row->is_refused ? -1 : 0);
    if (!row->is_refused)
        assert_int_equal(gw_moment_resolve(&moment, START_NS) - START_NS, row->after_start_ns);
}

static const struct size {
    const char *text;
    uint64_t bytes;
    bool is_refused;
} sizes[] = {
    { "4096", 4096 },
    { "64k", 65536 },
    { "1.5 GiB", UINT64_C(3) << 29 },
    { "500MB", 500 << 20 },
    { "2T", UINT64_C(2) << 40 },
    { "10 B", 10 },
    { "1.5", 0, true },
    { "1,5G", 0, true },
    { "-1M", 0, true },
    { "G", 0, true },
    { "5iB", 0, true },
    { "99999999T", 0, true },
};

static void test_size(void **state)
{
    const struct size *row = *state;
    uint64_t bytes = 0;
    struct gw_error err = { 0 };
    assert_int_equal(gw_parse_size(row->text, &bytes, &err), row->is_refused ? -1 : 0);
    assert_int_equal(bytes, row->bytes);
}

static const struct url {
    const char *text, *relay, *source, *cause;
} urls[] = {
    { "net://relay", "net://relay:5344", "" },
    { "net4://10.0.0.1:99/", "net://10.0.0.1:99", "" },
    { "net://[::1]:7/host/web 1/night/", "net://[::1]:7", "web 1/night" },
    { "relay:5344", .cause = "does not start with net://" },
    { "net://", .cause = "no valid host" },
    { "net://relay:70000", .cause = "port is not a number" },
    { "net://relay:5342:5343", .cause = "two ports" },
    { "net://relay/night", .cause = "path is not /host/HOSTNAME/SESSION" },
    { "net://relay/host/web", .cause = "path is not /host/HOSTNAME/SESSION" },
};

static void test_url(void **state)
{
    const struct url *row = *state;
    struct gw_url url;
    struct gw_error err = { 0 };
    assert_int_equal(gw_url_parse(row->text, &url, &err), row->cause ? -1 : 0);
    if (row->cause) {
        assert_contains(err.text, row->cause);
        return;
    }
    assert_string_equal(url.relay, row->relay);
    assert_string_equal(url.source, row->source);
}

static const struct escape {
    const char *name, *text, *json, *printable;
} escapes[] = {
    { "quotes", "a\"b\\c", "\"a\\\"b\\\\c\"", "a\"b\\c" },
    { "terminal controls", "\033[2J\n\xc2\x9b", "\"\\u001b[2J\\u000a\\u009b\"", "\\x1b[2J\\x0a\\x9b" },
    { "text that reorders", "\xe2\x80\xae\xe2\x80\xac", "\"\\u202e\\u202c\"", "\\u202e\\u202c" },
    { "valid UTF-8", "caf\xc3\xa9 \xf0\x9f\x90\xa7", "\"caf\xc3\xa9 \xf0\x9f\x90\xa7\"",
      "caf\xc3\xa9 \xf0\x9f\x90\xa7" },
    { "a name cut inside a character", "a\xc3", "\"a\xef\xbf\xbd\"", "a\xef\xbf\xbd" },
    { "an overlong form", "\xc0\x80", "\"\xef\xbf\xbd\xef\xbf\xbd\"", "\xef\xbf\xbd\xef\xbf\xbd" },
};

static void test_escape(void **state)
{
    const struct escape *row = *state;
    struct gw_text text = { 0 };
    gw_text_json_string(&text, row->text, SIZE_MAX);
    assert_string_equal(gw_text_string(&text), row->json);
    text.len = 0;
    gw_text_printable(&text, row->text, SIZE_MAX);
    assert_string_equal(gw_text_string(&text), row->printable);
    free(text.at);
}

static void numbers_are_written_as_printf_writes_them(void **state)
{
    (void)state;
    struct gw_text text = { 0 };
    uint64_t power = 1;
    for (uint64_t i = 0; i < 20000; i++, power = i % 20 ? power * 10 : 1) {
        const uint64_t numbers[] = { power, power - 1, gw_hash(2, i) >> i % 64, GW_BIT(63) };
        for (size_t k = 0; k < GW_COUNT(numbers); k++) {
            char expected[64];
            snprintf(expected, sizeof expected, "%" PRIu64 "%" PRId64, numbers[k], (int64_t)numbers[k]);
            text.len = 0;
            gw_text_unsigned(&text, numbers[k]);
            gw_text_signed(&text, (int64_t)numbers[k]);
            assert_string_equal(gw_text_string(&text), expected);
        }
    }
    free(text.at);
}

static void a_share_is_never_rounded_to_none_or_all(void **state)
{
    (void)state;
    assert_string_equal(gw_words_percent(1e-9).text, "under 0.01%");
    assert_string_equal(gw_words_percent(0.99999).text, "over 99.99%");
    assert_string_equal(gw_words_percent(0.9996).text, "99.96%");
    assert_string_equal(gw_words_percent(1).text, "100%");
}

static void a_bare_one_is_not_guessed_to_be_a_percentage(void **state)
{
    (void)state;
    double share;
    struct gw_error err = { 0 };
    assert_true(gw_parse_share("2.5%", &share, &err) == 0 && share == 0.025);
    assert_true(gw_parse_share("0.025", &share, &err) == 0 && share == 0.025);
    assert_int_equal(gw_parse_share("1", &share, &err), -1);
    assert_int_equal(gw_parse_share("nan", &share, &err), -1);
}

static void a_map_agrees_with_an_array(void **state)
{
    (void)state;
    uint32_t expected[300];
    uint64_t random = 0;
    struct gw_map map = { 0 };
    memset(expected, 0xff, sizeof expected);
    for (uint32_t step = 0; step < 50000; step++) {
        const uint32_t key = sim_random(&random, GW_COUNT(expected));
        assert_int_equal(gw_map_get(&map, key), expected[key]);
        expected[key] = sim_random(&random, 2) ? step : GW_NONE;
        if (expected[key] == GW_NONE)
            gw_map_remove(&map, key);
        else
            gw_map_put(&map, key, step);
    }
    gw_map_fini(&map);
}

static void durations_stay_within_the_range_of_a_time(void **state)
{
    (void)state;
    assert_int_equal(gw_add_ns(7, -9), -2);
    assert_int_equal(gw_add_ns(GW_TIME_MAX, 1), GW_TIME_MAX);
    assert_int_equal(gw_add_ns(GW_TIME_MAX, GW_TIME_MAX - GW_TIME_MIN), GW_TIME_MAX);
    assert_int_equal(gw_add_ns(GW_TIME_MIN, GW_TIME_MIN - GW_TIME_MAX), GW_TIME_MIN);
    assert_int_equal(gw_whole_ns(-2.9), -2);
    assert_int_equal(gw_whole_ns((double)(GW_TIME_MAX - GW_TIME_MIN)), GW_TIME_MAX);
    assert_int_equal(gw_whole_ns((double)(GW_TIME_MIN - GW_TIME_MAX)), GW_TIME_MIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(a_share_is_never_rounded_to_none_or_all),
        cmocka_unit_test(a_bare_one_is_not_guessed_to_be_a_percentage),
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(durations_stay_within_the_range_of_a_time),
    };
    setenv("TZ", "EST5", 1);
    tzset();
    return RUN_ROWS(test_moment, moments) + RUN_ROWS(test_size, sizes) + RUN_ROWS(test_url, urls) +
           RUN_ROWS(test_escape, escapes) + cmocka_run_group_tests(tests, NULL, NULL);
}
