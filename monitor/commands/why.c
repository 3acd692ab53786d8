#include "monitor/answers/why/answer.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/input.h"

enum gw_exit_status gw_why(struct gw_options *options)
{
    struct gw_query query = { 0 };
    struct gw_error err = { 0 };
    int rc = options->args.operands.len == 1 ? gw_why_check(&options->why, &options->selection, &err)
                                             : GW_FAIL(&err, "why reads one store or trace folder");
    rc = rc < 0 ? rc : gw_input_open(options, options->args.operands.at[0], &query, &err);
    rc = rc < 0 ? rc : gw_answer_why(&query, &options->why, &err);
    return gw_query_close(&query, rc, &err);
}
