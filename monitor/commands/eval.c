#include "monitor/analysis/source.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/trial.h"
#include "monitor/format/words.h"
#include "monitor/output/writer.h"
#include "transport/folder/folder.h"

#include <inttypes.h>

#define FEW_CUTS 30

struct evaluation {
    struct gw_options *options;
    struct gw_finder finder;
    struct gw_subscribers subscribers;
    struct gw_analysis analysis;
    unsigned cut_events;
    struct gw_marks marks;
    struct gw_trial *trial;
    struct gw_error err;
};

static void on_error(void *ctx, const struct gw_error *err)
{
    struct evaluation *evaluation = ctx;
    if (!evaluation->err.text[0])
        evaluation->err = *err;
}

static void on_failure(void *ctx, struct gw_source *source, const struct gw_error *err)
{
    (void)source;
    on_error(ctx, err);
}

static void on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)origin;
    struct evaluation *evaluation = ctx;
    if (type == GW_OUT_INFERRED)
        gw_trial_mark(evaluation->trial, record);
    else if (!evaluation->err.text[0])
        gw_error_add(&evaluation->err,
                     "the trace has a gap at %s, and eval needs one that lost nothing; record it with larger buffers",
                     gw_words_date(((const struct gw_gap *)record)->begin_ns).text);
}

static void on_sink(void *ctx, struct gw_follower *follower, struct gw_sink *sink)
{
    (void)follower;
    struct evaluation *evaluation = ctx;
    evaluation->trial =
        gw_trial_new(&evaluation->analysis.settings->tracker, evaluation->cut_events, &evaluation->marks, sink);
}

static void run_trial(struct evaluation *evaluation, const struct gw_found_trace *found)
{
    struct gw_source *source = gw_source_new(&evaluation->analysis, found->source);
    struct gw_trace *trace = gw_source_open_finished_trace(source, 0);
    struct gw_folder *folder = gw_folder_open(found, trace);
    while (!evaluation->err.text[0] && gw_trace_run(trace, GW_EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
    gw_trial_close_cuts(evaluation->trial, gw_trace_stats(trace)->last_ns);
    gw_source_close_trace(source, trace);
    gw_folder_free(folder);
    gw_source_finish(source);
    gw_trial_free(evaluation->trial);
    evaluation->trial = NULL;
}

static int run_trials(struct evaluation *evaluation)
{
    evaluation->marks = (struct gw_marks){ 0 };
    for (size_t i = 0; i < evaluation->finder.traces.len && !evaluation->err.text[0]; i++)
        run_trial(evaluation, &evaluation->finder.traces.at[i]);
    if (!evaluation->err.text[0] && !evaluation->marks.deleted)
        gw_error_add(&evaluation->err,
                     "there is nothing to evaluate; eval needs some hundreds of events per CPU that a "
                     "model follows, and for user space that takes --model");
    return evaluation->err.text[0] ? -1 : 0;
}

static void add_ratio(struct gw_text *out, bool is_json, const char *key, uint64_t part, uint64_t whole)
{
    if (is_json && whole)
        gw_text_printf(out, ",\"%s\":%.4f", key, (double)part / (double)whole);
    else if (is_json)
        gw_text_printf(out, ",\"%s\":null", key);
    else
        gw_text_printf(out, " %14s", whole ? gw_words_percent((double)part / (double)whole).text : "-");
}

static void add_row(struct gw_text *out, const struct evaluation *evaluation)
{
    const struct gw_marks *marks = &evaluation->marks;
    const bool is_json = evaluation->options->output.is_json;
    gw_text_printf(out,
                   is_json ? "{\"type\":\"evaluation\",\"events_per_cut\":%u,\"strategy\":\"%s\",\"cuts\":%" PRIu64
                           : "%-15u %-8s %7" PRIu64,
                   evaluation->cut_events,
                   evaluation->analysis.settings->tracker.strategy == GW_STRATEGY_BEST ? "best" : "thesis",
                   marks->cuts);
    add_ratio(out, is_json, "precision", marks->right, marks->inferred);
    add_ratio(out, is_json, "recall", marks->right, marks->deleted);
    add_ratio(out, is_json, "switch_recall", marks->switches_right, marks->switches_deleted);
    gw_text_put(out, is_json ? "}\n" : "\n");
}

static int evaluate(struct evaluation *evaluation, struct gw_writer *out)
{
    static const unsigned sizes[] = { 1, 3, 10 };
    for (size_t i = 0; i < 2 * GW_COUNT(sizes); i++) {
        evaluation->cut_events = sizes[i / 2];
        evaluation->options->analysis.tracker.strategy = i % 2 ? GW_STRATEGY_THESIS : GW_STRATEGY_BEST;
        if (run_trials(evaluation) < 0)
            return -1;
        if (!i && !evaluation->options->output.is_json)
            gw_text_put(&out->buffer,
                        "events per cut  strategy    cuts      precision         recall  switch recall\n");
        add_row(&out->buffer, evaluation);
        gw_writer_flush(out);
    }
    if (evaluation->marks.cuts < FEW_CUTS)
        gw_say("with so few cuts these figures are rough; a longer trace gives better ones");
    return 0;
}

enum gw_exit_status gw_eval(struct gw_options *options)
{
    struct evaluation evaluation = {
        .options = options,
        .finder = { .ctx = &evaluation, .on_error = on_error },
        .analysis = { .settings = &options->analysis, .subscribers = &evaluation.subscribers, .is_quiet = true },
    };
    gw_subscribe(&evaluation.subscribers,
                 &(struct gw_subscriber){ 1U << GW_OUT_INFERRED | 1U << GW_OUT_GAP, &evaluation, on_record });
    *GW_PUSH(evaluation.analysis.observers) =
        (struct gw_observer){ .ctx = &evaluation, .on_sink = on_sink, .on_failure = on_failure };
    struct gw_writer out = { 0 };
    int rc = gw_writer_open(&out, NULL, false, &evaluation.err);
    for (size_t i = 0; i < options->args.operands.len && rc == 0; i++)
        rc = gw_finder_search(&evaluation.finder, options->args.operands.at[i], &evaluation.err);
    if (rc < 0 || evaluate(&evaluation, &out) < 0)
        gw_say("%s", evaluation.err.text);
    gw_analysis_fini(&evaluation.analysis);
    gw_subscribers_fini(&evaluation.subscribers);
    gw_finder_fini(&evaluation.finder);
    return gw_writer_close(&out) && !evaluation.err.text[0] ? GW_EXIT_CLEAN : GW_EXIT_FAILED;
}
