#include "monitor/format/json.h"
#include "monitor/answers/stats/stats.h"

void gw_range_json(struct gw_text *out, const char *key, struct gw_range range)
{
    gw_text_put(out, key);
    gw_json_int(out, "{\"min\":", range.min);
    gw_json_int(out, GW_KEY("estimate"), range.estimate);
    gw_json_count(out, GW_KEY("max"), (uint64_t)range.max, range.max != GW_UNBOUNDED);
    gw_text_put(out, "}");
}

static void open_record(struct gw_text *out, const char *type, const struct gw_measure *measure,
                        const struct gw_stats_label *label)
{
    gw_json_name(out, "{\"type\":", type);
    gw_json_name(out, GW_KEY("source"), label->source);
    gw_json_name(out, GW_KEY("trace"), label->trace);
    gw_json_name(out, GW_KEY("of"), measure->name);
    gw_json_unless_negative(out, GW_KEY("tid"), label->tid);
    gw_json_name(out, GW_KEY("comm"), label->comm);
    gw_json_name(out, GW_KEY("name"), label->name);
    gw_json_name(out, GW_KEY("key"), label->key);
    gw_json_name(out, GW_KEY("state"), label->state);
    gw_json_unless_negative(out, GW_KEY("number"), label->number);
    gw_json_cpu(out, label->cpu);
}

static void put_group(struct gw_text *out, const struct gw_stats *stats, const struct gw_stats_group *group)
{
    static const char *const keys[GW_FIGURE_COUNT] = { GW_KEY("p50_ns"), GW_KEY("p90_ns"), GW_KEY("p99_ns"),
                                                       GW_KEY("max_ns") };
    open_record(out, "stats", &stats->measure, &group->label);
    gw_range_json(out, GW_KEY("count"), group->count);
    for (enum gw_figure figure = 0; figure < GW_FIGURE_COUNT; figure++)
        gw_range_json(out, keys[figure], group->figures[figure]);
    gw_json_count(out, GW_KEY("unfinished_ns"), (uint64_t)group->open_ns, group->open_ns);
    gw_text_put(out, GW_KEY("histogram") "[");
    for (size_t i = 0; i < group->bin_count; i++) {
        gw_json_int(out, i ? ",{\"from_ns\":" : "{\"from_ns\":", group->bins[i].from_ns);
        gw_json_int(out, GW_KEY("to_ns"), group->bins[i].to_ns);
        gw_range_json(out, GW_KEY("count"), group->bins[i].count);
        gw_text_put(out, "}");
    }
    gw_text_put(out, "]}\n");
}

static void put_slow(struct gw_text *out, const struct gw_stats *stats, const struct gw_slow_stay *stay)
{
    open_record(out, "slow", &stats->measure, &stay->label);
    gw_json_int(out, GW_KEY("begin_ns"), stay->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), stay->end_ns);
    gw_range_json(out, GW_KEY("duration_ns"), stay->duration_ns);
    gw_json_name(out, GW_KEY("certainty"),
                 stay->certainty == GW_UNKNOWN ? "possible" : gw_certainty_name(stay->certainty));
    gw_json_id(out, GW_KEY("gap"), stay->gap);
    gw_json_count(out, GW_KEY("gap_count"), stay->gap_count, true);
    gw_text_put(out, "}\n");
}

void gw_stats_json(struct gw_text *out, const struct gw_stats *stats)
{
    for (size_t i = 0; i < stats->groups.len; i++)
        put_group(out, stats, &stats->groups.at[i]);
    for (size_t i = 0; i < stats->slowest.len; i++)
        put_slow(out, stats, &stats->slowest.at[i]);
}
