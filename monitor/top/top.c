/* The terminal, the keys, and the rounds of questions. */
#include "monitor/top/top.h"

#include "core/clock.h"
#include "monitor/top/panes.h"
#include "monitor/top/screen.h"

#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#define WAIT_MS_MAX 500 /* A signal that comes just before a wait is seen this late. */
#define SLOW_NS (5 * GW_NS_PER_S)
#define ESCAPE 27
#define CONTROL(letter) ((letter)&31)

struct top {
    struct gw_client *client;
    struct gw_screen screen;
    struct gw_report coming;
    enum gw_resource question; /* GW_API_COUNT between two rounds. */
    char *source;
    bool is_pinned, is_changed, wants_commands;
    int64_t refresh_ns, due_ns; /* When the next round begins, or when this one did. */
};

static volatile sig_atomic_t is_leaving;

static void on_signal(int number)
{
    (void)number;
    is_leaving = true;
}

static void ask(struct top *top, enum gw_resource question)
{
    top->question = question;
    gw_report_ask(&top->coming, top->client, question, top->screen.last_ns, gw_sparkline_columns(COLS));
}

static void begin_round(struct top *top)
{
    gw_report_fini(&top->coming);
    top->due_ns = (int64_t)uv_hrtime();
    ask(top, GW_API_SOURCES);
}

/* A server that is slow to answer is left alone for as long again. */
static void end_round(struct top *top, const struct gw_error *fault)
{
    const int64_t now_ns = (int64_t)uv_hrtime();
    top->due_ns = now_ns + GW_MAX(top->refresh_ns, GW_MIN(now_ns - top->due_ns, SLOW_NS));
    top->question = GW_API_COUNT;
    top->screen.fault = *fault;
    top->is_changed = true;
    if (fault->text[0])
        return;
    gw_report_fini(&top->screen.report);
    top->screen.report = top->coming;
    top->screen.updated_ns = gw_wall_clock_ns();
    top->coming = (struct gw_report){ 0 };
}

static void set_source(struct top *top, const char *name, bool is_pinned)
{
    free(top->source);
    top->source = gw_strdup(name);
    top->is_pinned = is_pinned;
    top->screen.wanted = is_pinned ? top->source : NULL;
}

static void take_answer(struct top *top)
{
    struct gw_error err = { 0 };
    json_t *answer = NULL;
    const int rc = gw_client_take(top->client, &answer, &err);
    if (!rc)
        return;
    top->coming.answers[top->question] = rc > 0 ? answer : NULL;
    if (rc > 0 && !gw_report_list(&top->coming, top->question))
        gw_error_add(&err, "its answer is not one of gapwatch");
    if (top->question == GW_API_SOURCES)
        gw_report_choose(&top->coming, top->source, top->is_pinned);
    if (top->question == GW_API_SOURCES && top->coming.source)
        set_source(top, gw_member_text(top->coming.source, "source"), top->is_pinned);
    if (err.text[0] || top->question == (top->coming.source ? GW_API_ADVICE : GW_API_ALERTS))
        end_round(top, &err);
    else
        ask(top, top->coming.source ? top->question + 1 : GW_API_ALERTS);
}

static void advance(struct top *top)
{
    const int64_t late_ns = (int64_t)uv_hrtime() - top->due_ns;
    if (top->question != GW_API_COUNT && late_ns > SLOW_NS && !top->screen.fault.text[0]) {
        gw_error_add(&top->screen.fault, "it is slow to answer");
        top->is_changed = true;
    }
    if (top->question != GW_API_COUNT)
        take_answer(top);
    else if (late_ns >= 0 && !top->screen.is_paused)
        begin_round(top);
}

static void step_source(struct top *top, bool is_forward)
{
    const json_t *sources = gw_report_list(&top->screen.report, GW_API_SOURCES);
    const size_t count = json_array_size(sources);
    if (!count)
        return;
    /* The screen may not have caught up with the key before. */
    struct gw_report from = top->screen.report;
    gw_report_choose(&from, top->source, true);
    const size_t place = from.source ? (from.place + (is_forward ? 1 : count - 1)) % count : 0;
    set_source(top, gw_member_text(json_array_get(sources, place), "source"), true);
}

static void step_stretch(struct top *top, bool is_longer)
{
    static const int64_t seconds[] = { 1, 10, 60, 300, 900, 3600, 21600, 86400, 604800 };
    for (size_t i = 0; i < GW_COUNT(seconds); i++) {
        const int64_t ns = seconds[is_longer ? i : GW_COUNT(seconds) - 1 - i] * GW_NS_PER_S;
        if (is_longer ? ns > top->screen.last_ns : ns < top->screen.last_ns) {
            top->screen.last_ns = ns;
            return;
        }
    }
}

static void turn_to(struct gw_screen *screen, enum gw_page page)
{
    screen->page = screen->page == page ? GW_PAGE_ALL : page;
    screen->skipped = 0;
}

static void scroll_by(struct gw_screen *screen, int rows)
{
    if (screen->page != GW_PAGE_ALL)
        screen->skipped += rows;
}

/* Returns whether what is shown has to be asked for anew. */
static bool press(struct top *top, int key)
{
    struct gw_screen *screen = &top->screen;
    switch (key) {
    case 'q':
    case 'Q':
        is_leaving = true;
        return false;
    case 'r':
        top->wants_commands = gw_advice_has_commands(gw_report_advice(&screen->report));
        if (top->wants_commands)
            is_leaving = true;
        return false;
    case ESCAPE:
    case 'c':
    case 't':
    case 'a':
    case '?':
        turn_to(screen,
                key == ESCAPE ? GW_PAGE_ALL : GW_PAGE_CPUS + (enum gw_page)strcspn("cta?", (char[]){ (char)key, 0 }));
        return false;
    case 'j':
    case 'k':
    case KEY_DOWN:
    case KEY_UP:
        scroll_by(screen, key == 'j' || key == KEY_DOWN ? 1 : -1);
        return false;
    case KEY_NPAGE:
    case KEY_PPAGE:
        scroll_by(screen, (key == KEY_NPAGE ? 1 : -1) * GW_MAX(LINES - 8, 1));
        return false;
    case KEY_END:
    case KEY_HOME:
        scroll_by(screen, (key == KEY_END ? 1 : -1) * (INT_MAX / 2));
        return false;
    case '<':
    case '>':
    case KEY_LEFT:
    case KEY_RIGHT:
        step_source(top, key == '>' || key == KEY_RIGHT);
        screen->is_paused = false;
        return true;
    case '+':
    case '=':
    case '-':
        step_stretch(top, key != '-');
        screen->is_paused = false;
        return true;
    case 'p':
    case ' ':
        screen->is_paused = !screen->is_paused;
        top->question = GW_API_COUNT;
        return true;
    case CONTROL('l'):
        clearok(curscr, true);
        return false;
    default:
        return key == KEY_RESIZE;
    }
}

static void show(struct top *top)
{
    while (!is_leaving && isatty(STDIN_FILENO)) {
        const int key = getch();
        if (key != ERR && press(top, key) && !top->screen.is_paused)
            begin_round(top);
        advance(top);
        if (top->is_changed || key != ERR)
            gw_screen_draw(&top->screen);
        top->is_changed = false;
        const bool is_resting = top->question == GW_API_COUNT && !top->screen.is_paused;
        const int64_t rest_ms = is_resting ? (top->due_ns - (int64_t)uv_hrtime()) / GW_NS_PER_MS + 1 : WAIT_MS_MAX;
        if (key == ERR)
            gw_client_wait(top->client, STDIN_FILENO, (int)GW_CLAMP(rest_ms, 0, WAIT_MS_MAX));
    }
}

/* A wrong address or token is told at once, on the plain terminal. */
static int reach(struct top *top, struct gw_error *err)
{
    begin_round(top);
    while (top->question == GW_API_SOURCES) {
        gw_client_wait(top->client, -1, WAIT_MS_MAX);
        take_answer(top);
    }
    *err = top->screen.fault;
    return err->text[0] ? GW_FAIL(err, "cannot use %s", top->screen.server) : 0;
}

static void run_on_terminal(struct top *top, struct gw_error *err)
{
    /* curses adds its own handlers for resizing and for Ctrl-Z. */
    static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
    for (size_t i = 0; i < GW_COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    const bool is_able = terminal && tigetstr("cup");
    if (is_able) {
        cbreak();
        noecho();
        nodelay(stdscr, true);
        keypad(stdscr, true);
        set_escdelay(100);
        curs_set(0);
        gw_pen_setup();
        top->is_changed = true;
        begin_round(top);
        show(top);
    } else {
        gw_error_add(err, "cannot draw on a terminal of type \"%s\"; try TERM=xterm",
                     getenv("TERM") ? getenv("TERM") : "");
    }
    if (terminal) {
        endwin();
        delscreen(terminal);
    }
}

/* On the screen they are wrapped, and would not work if copied. */
static void print_commands(const char *commands)
{
    struct gw_text text = { 0 };
    for (const char *at = commands; *at; at += strspn(at, "\n")) {
        const size_t len = strcspn(at, "\n");
        gw_text_printable(&text, at, len);
        gw_text_put(&text, "\n");
        at += len;
    }
    fputs(gw_text_string(&text), stdout);
    free(text.at);
}

enum gw_exit_status gw_top(const struct gw_top_settings *settings, const char *url)
{
    struct gw_error err = { 0 };
    struct top top = { .screen.last_ns = settings->last_ns, .refresh_ns = settings->refresh_ns };
    if (settings->source)
        set_source(&top, settings->source, true);
    top.client = gw_client_new(url, settings->token_path, &err);
    top.screen.server = top.client ? gw_client_name(top.client) : NULL;
    if (top.client && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)))
        gw_error_add(&err, "top needs a terminal: use \"ssh -t\", or \"gapwatch query\" in a script");
    else if (top.client && reach(&top, &err) == 0)
        run_on_terminal(&top, &err);
    if (top.wants_commands) {
        print_commands(gw_member_text(gw_report_advice(&top.screen.report), "priority"));
        print_commands(gw_member_text(gw_report_advice(&top.screen.report), "recipe"));
        print_commands(gw_member_text(gw_report_advice(&top.screen.report), "enable"));
    }
    gw_client_free(top.client);
    gw_report_fini(&top.coming);
    gw_report_fini(&top.screen.report);
    free(top.source);
    if (err.text[0])
        gw_say("%s", err.text);
    return err.text[0] ? GW_EXIT_FAILED : GW_EXIT_CLEAN;
}
