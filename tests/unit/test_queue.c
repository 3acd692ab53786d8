/* The bounded queue: its policies as scenarios, and its waits between real threads. */
#include "core/clock.h"
#include "core/queue.h"
#include "core/thread.h"
#include "tests/support/check.h"

#include <ctype.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A letter is pushed, with the size of the digit before it, or else 1. A capital is expendable. "-" pops, "." closes,
 * and "<" makes the limit 1. */
static const struct scenario {
    const char *name;
    enum gw_when_full when_full;
    size_t size_max;
    const char *steps, *popped, *dropped, *refused;
} scenarios[] = {
    { "items leave in order", GW_FULL_WAITS, 3, "abc-d", "abcd", "", "" },
    { "the ring grows while it is wrapped", GW_FULL_WAITS, 99, "abcde---fghijklmnopq", "abcdefghijklmnopq", "", "" },
    { "the newest are dropped until there is room", GW_FULL_DROPS_NEWEST, 2, "abcd-e", "abe", "cd", "cd" },
    { "the oldest make room", GW_FULL_DROPS_OLDEST, 2, "abcd", "cd", "ab", "" },
    { "a large item takes the room of several", GW_FULL_DROPS_OLDEST, 4, "abcd3e", "de", "abc", "" },
    { "the expendable go first", GW_FULL_DROPS_OLDEST, 3, "aBCdef", "def", "BCa", "" },
    { "a new expendable item displaces no other", GW_FULL_DROPS_OLDEST, 2, "abC", "ab", "C", "C" },
    { "an empty queue takes any size", GW_FULL_DROPS_NEWEST, 2, "9ab-c", "ac", "b", "b" },
    { "a closed queue takes nothing, and keeps what it has", GW_FULL_WAITS, 1, "a.b", "a", "b", "b" },
    { "a lower limit applies from the next push", GW_FULL_DROPS_OLDEST, 3, "abc<-d", "ad", "bc", "" },
};

static char dropped[32];

static void note_dropped(void *item)
{
    strncat(dropped, item, 1);
}

static bool is_capital(const void *item)
{
    return isupper(*(const unsigned char *)item);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    char popped[32] = "", refused[32] = "";
    struct gw_queue queue;
    gw_queue_init(&queue, &(struct gw_queue_opts){ scenario->size_max, scenario->when_full, note_dropped, is_capital });
    dropped[0] = '\0';
    for (const char *step = scenario->steps; *step; step++) {
        const size_t size = isdigit((unsigned char)*step) ? (size_t)(*step++ - '0') : 1;
        if (*step == '-')
            strncat(popped, gw_queue_pop(&queue), 1);
        else if (*step == '.')
            gw_queue_close(&queue);
        else if (*step == '<')
            gw_queue_set_limit(&queue, 1);
        else if (!gw_queue_push(&queue, (void *)step, size))
            strncat(refused, step, 1);
    }
    for (const char *item; (item = gw_queue_peek(&queue, 0)); strncat(popped, item, 1))
        assert_ptr_equal(gw_queue_pop(&queue), item);
    assert_string_equal(popped, scenario->popped);
    assert_string_equal(dropped, scenario->dropped);
    assert_string_equal(refused, scenario->refused);
    assert_int_equal(gw_queue_status(&queue).dropped, strlen(dropped));
    assert_int_equal(gw_queue_status(&queue).size, 0);
    gw_queue_fini(&queue);
}

enum { PRODUCERS = 3, ITEMS = 5000, ROOM = 4 };
static char items[PRODUCERS][ITEMS];

struct producer {
    struct gw_queue *queue;
    char *items;
    pthread_t thread;
};

static void *produce(void *arg)
{
    const struct producer *producer = arg;
    for (size_t i = 0; i < ITEMS; i++)
        gw_queue_push(producer->queue, &producer->items[i], 1);
    return NULL;
}

/* Returns how many items came. */
static size_t consume_from_threads(struct gw_queue *queue)
{
    struct producer producers[PRODUCERS];
    size_t next[PRODUCERS] = { 0 }, count = 0;
    for (size_t i = 0; i < PRODUCERS; i++) {
        producers[i] = (struct producer){ queue, items[i] };
        assert_int_equal(gw_thread_spawn(&producers[i].thread, produce, &producers[i]), 0);
    }
    while (count + gw_queue_status(queue).dropped < sizeof items) {
        if (!gw_queue_await_item(queue, gw_monotonic_ms() + 10))
            continue;
        assert_in_range(gw_queue_status(queue).size, 1, ROOM);
        const size_t index = (size_t)((char *)gw_queue_pop(queue) - items[0]);
        assert_true(index % ITEMS >= next[index / ITEMS]);
        next[index / ITEMS] = index % ITEMS + 1;
        count++;
    }
    for (size_t i = 0; i < PRODUCERS; i++)
        pthread_join(producers[i].thread, NULL);
    return count;
}

static void test_each_item_of_many_threads_comes_in_order_or_is_counted(void **state)
{
    (void)state;
    for (enum gw_when_full policy = GW_FULL_WAITS; policy <= GW_FULL_DROPS_OLDEST; policy++) {
        struct gw_queue queue;
        gw_queue_init(&queue, &(struct gw_queue_opts){ ROOM, policy });
        const size_t count = consume_from_threads(&queue);
        assert_int_equal(gw_queue_status(&queue).dropped, policy == GW_FULL_WAITS ? 0 : sizeof items - count);
        assert_null(gw_queue_pop(&queue));
        gw_queue_fini(&queue);
    }
}

static void test_closing_frees_a_producer_that_waits(void **state)
{
    (void)state;
    struct gw_queue queue;
    gw_queue_init(&queue, &(struct gw_queue_opts){ 1, GW_FULL_WAITS });
    struct producer producer = { &queue, items[0] };
    assert_int_equal(gw_thread_spawn(&producer.thread, produce, &producer), 0);
    assert_true(gw_queue_await_item(&queue, GW_NEVER));
    gw_queue_close(&queue);
    pthread_join(producer.thread, NULL);
    assert_int_equal(gw_queue_status(&queue).dropped, ITEMS - 1);
    assert_ptr_equal(gw_queue_pop(&queue), items[0]);
    assert_false(gw_queue_await_item(&queue, GW_NEVER));
    gw_queue_fini(&queue);
}

static void test_a_wait_ends_at_its_deadline_or_once_for_each_waking(void **state)
{
    (void)state;
    struct gw_queue queue;
    gw_queue_init(&queue, &(struct gw_queue_opts){ 10, GW_FULL_WAITS, free });
    gw_queue_wake_consumer(&queue);
    assert_false(gw_queue_await_item(&queue, GW_NEVER));
    uint64_t deadline_ms = gw_monotonic_ms() + 20;
    assert_false(gw_queue_await_item(&queue, deadline_ms));
    assert_true(gw_monotonic_ms() >= deadline_ms);

    gw_queue_push(&queue, malloc(1), 5);
    gw_queue_wake_producer(&queue);
    assert_false(gw_queue_await_size(&queue, 4, GW_NEVER));
    deadline_ms = gw_monotonic_ms() + 20;
    assert_false(gw_queue_await_size(&queue, 4, deadline_ms));
    assert_true(gw_monotonic_ms() >= deadline_ms);
    gw_queue_set_size(&queue, 0, 4);
    assert_true(gw_queue_await_size(&queue, 4, GW_NEVER));
    gw_queue_fini(&queue);
}

static void test_a_broken_invariant_ends_the_program_and_names_itself(void **state)
{
    (void)state;
    int ends[2], status;
    char said[512] = "";
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        dup2(ends[1], STDERR_FILENO);
        gw_queue_init(&(struct gw_queue){ 0 }, &(struct gw_queue_opts){ 0 });
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    assert_true(read(ends[0], said, sizeof said - 1) > 0);
    assert_contains(said, "opts->size_max > 0");
    close(ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_broken_invariant_ends_the_program_and_names_itself),
        cmocka_unit_test(test_each_item_of_many_threads_comes_in_order_or_is_counted),
        cmocka_unit_test(test_closing_frees_a_producer_that_waits),
        cmocka_unit_test(test_a_wait_ends_at_its_deadline_or_once_for_each_waking),
    };
    return RUN_ROWS(test_scenario, scenarios) + cmocka_run_group_tests(tests, NULL, NULL);
}
