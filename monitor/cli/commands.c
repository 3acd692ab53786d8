#include "monitor/cli/commands.h"

#include "monitor/answers/query.h"
#include "monitor/app/app.h"
#include "monitor/cli/manual.h"
#include "monitor/commands/commands.h"
#include "monitor/export/export.h"
#include "monitor/top/top.h"

#include <errno.h>
#include <stdio.h>

static const char *sole_operand(const struct gw_options *options)
{
    return options->args.operands.len == 1 ? options->args.operands.at[0] : NULL;
}

static enum gw_exit_status generate(struct gw_options *options)
{
    const char *what = sole_operand(options) ? sole_operand(options) : "";
    if (strcmp(what, "man") == 0) {
        gw_manual_print_man();
    } else if (strcmp(what, "bash") == 0) {
        gw_manual_print_bash();
    } else {
        gw_say("generate takes one word: man or bash");
        return GW_EXIT_FAILED;
    }
    if (fflush(stdout) == 0 && !ferror(stdout))
        return GW_EXIT_CLEAN;
    gw_say("cannot write to standard output: %s", strerror(errno));
    return GW_EXIT_FAILED;
}

static enum gw_exit_status query(struct gw_options *options)
{
    if (sole_operand(options))
        return gw_query_run(&(struct gw_query){ &options->query, &options->selection, &options->output },
                            sole_operand(options));
    gw_say("query reads one store at a time");
    return GW_EXIT_FAILED;
}

static enum gw_exit_status export(struct gw_options *options) {
    return gw_export(&options->exports, &options->selection, options->output.records, sole_operand(options));
}

static enum gw_exit_status repair(struct gw_options *options)
{
    return gw_repair(&options->exports, &options->analysis, sole_operand(options));
}

#ifdef GW_HAS_WEB
static enum gw_exit_status serve(struct gw_options *options)
{
    if (sole_operand(options))
        return gw_app_run(options, &(struct gw_work){ 0 });
    gw_say("serve takes one store, and was given %zu", options->args.operands.len);
    return GW_EXIT_FAILED;
}
#endif

#ifdef GW_HAS_TOP
static enum gw_exit_status top(struct gw_options *options)
{
    if (sole_operand(options))
        return gw_top(&options->top, sole_operand(options));
    gw_say("top takes one URL, and was given %zu", options->args.operands.len);
    return GW_EXIT_FAILED;
}
#endif

const struct gw_command gw_commands[] = {
    { "watch", "URL|DIR...", "Follow live sessions through lttng-relayd, or folders as they grow.",
      "net://HOST[:PORT] is all of a relay's sessions, present and future.\n"
      "net://HOST[:PORT]/host/HOSTNAME/SESSION is one.\n\n",
      GW_FOR_WATCH, gw_watch },
    { "analyze", "PATH...", "Analyse the traces under some folders.", "", GW_FOR_ANALYZE, gw_analyze },
    { "eval", "TRACE...", "Measure how well repair does on a trace that lost nothing.",
      "Runs of 1, 3 and 10 events are taken out and repaired, with each strategy. Precision is the share of\n"
      "inferred events that were right, and recall the share of missing events that were found. The trace is\n"
      "not changed. Real overflows mostly lose far more events at once, and are repaired less well.\n\n",
      GW_FOR_EVAL, gw_eval },
    { "list", "URL", "List a relay's sessions.", "", GW_FOR_LIST, gw_list },
    { "check-config", "[FILE...]", "Check a configuration with its models, or a model alone.", "", GW_FOR_CHECK_CONFIG,
      gw_check_config },
    { "test-alert", "", "Send a test alert to each destination, and show its answer.", "", GW_FOR_TEST_ALERT,
      gw_test_alert },
    { "record", "[-- COMMAND]", "Trace this host, or a command, and watch the trace.",
      "It creates a session that writes to a private folder, and follows that. When the command ends, or at Ctrl-C, "
      "it\n"
      "removes what it made. It traces the kernel's scheduler, interrupts and system calls, and the user-space events\n"
      "of --userspace and of each --model.\n\n",
      GW_FOR_RECORD, gw_record },
    { "why", "INPUT", "Explain why a thread was late.",
      "INPUT is a store or a trace folder. It splits the worst wake-up latency, the wait at one time, or any span of\n"
      "a thread into what it was spent on, and follows each sleep to what was really awaited.\n\n",
      GW_FOR_WHY, gw_why },
    { "resize", "SESSION", "Give a local session larger buffers, with no hole in its trace.",
      "A larger copy starts before the old session ends, and takes its name. gapwatch reads both as one source.\n"
      "With no size or timer given, every sub-buffer is doubled.\n\n",
      GW_FOR_RESIZE, gw_resize_session },
    { "query", "STORE", "Show stored records, or answer a question about them.",
      "It shows sources, gaps, incoherences, alerts and summaries. Choosing a thread, CPU, model or certainty\n"
      "shows the timeline too. A time of day is the latest one that the store has.\n\n",
      GW_FOR_QUERY, query },
    { "stats", "INPUT", "Show how long wake-ups, system calls, interrupts or a model's states took.",
      "INPUT is a store or a trace folder. Where events were lost, each figure has hard bounds that allow for\n"
      "whatever the gaps could hide.\n\n",
      GW_FOR_STATS, gw_stats },
    { "check", "INPUT", "Pass or fail a trace by its loss, by limits, and against an earlier run.",
      "INPUT is a store or a trace folder. Each condition gets PASS, FAIL or CANNOT TELL, and the status is 0 only\n"
      "if all pass. A limit is WHAT:WHO[:FIGURE]<TIME, as in 'syscall:fsync:p99<20ms'.\n\n",
      GW_FOR_CHECK, gw_check },
    { "export", "STORE", "Write the stored timeline as CSV or for Perfetto.",
      "Both --format and --output are needed. The other options choose records, as they do for query.\n\n",
      GW_FOR_EXPORT, export },
    { "repair", "TRACE", "Write a copy of a trace with the inferred events in it.",
      "The copy is CTF, for Trace Compass, babeltrace2 and other analyses. They take an inferred event for a\n"
      "recorded one. It can be told by its fields gapwatch_inferred and gapwatch_confidence. With --recorder, the\n"
      "real lost events are put back first, and only the rest are inferred.\n\n",
      GW_FOR_REPAIR, repair },
#ifdef GW_HAS_WEB
    { "serve", "STORE", "Show a store in a web browser.",
      "It listens on 127.0.0.1:" GW_SERVE_PORT " unless told otherwise, and follows a store that is being written.\n\n",
      GW_FOR_SERVE, serve },
#endif
#ifdef GW_HAS_TOP
    { "top", "URL", "Show loss, threads and alerts in the terminal.",
      "URL is the address of \"gapwatch watch --listen\" or \"gapwatch serve\": http://HOST:PORT, or a port on this\n"
      "host. Press ? for the keys, and q to leave.\n\n",
      GW_FOR_TOP, top },
#endif
#ifdef GW_HAS_FLEET
    { "collect", "[URL]", "Gather what many hosts publish into one store.",
      "URL is nats://HOST[:PORT] or tls://HOST[:PORT], or several servers with commas between.\n"
      "Each host runs \"gapwatch watch --store PATH --publish URL\".\n\n",
      GW_FOR_COLLECT, gw_collect },
#endif
    { "generate", "man|bash", "Print the man page, or the completion for bash.", "", GW_FOR_GENERATE, generate },
    { 0 },
};
