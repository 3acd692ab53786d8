#include "monitor/app/app.h"
#include "monitor/commands/commands.h"
#include "monitor/format/words.h"
#include "transport/live/lister.h"

#include <inttypes.h>
#include <stdlib.h>

struct listing {
    struct gw_url url;
    struct gw_lister *lister;
    bool is_json;
    struct gw_writer out;
    enum gw_exit_status status;
};

static void add_json(struct gw_text *out, const struct gw_listed_session *session, const char *url)
{
    const char *const texts[][2] = { { "{\"type\":\"session\",\"source\":", session->source },
                                     { ",\"hostname\":", session->hostname },
                                     { ",\"name\":", session->name },
                                     { ",\"url\":", url } };
    for (size_t i = 0; i < GW_COUNT(texts); i++) {
        gw_text_put(out, texts[i][0]);
        gw_text_json_string(out, texts[i][1], SIZE_MAX);
    }
    gw_text_printf(out, ",\"live\":%s,\"live_timer_us\":%" PRIu32 ",\"streams\":%" PRIu32 ",\"viewers\":%" PRIu32 "}\n",
                   session->live_timer_us ? "true" : "false", session->live_timer_us, session->streams,
                   session->viewers);
}

static void add_line(struct gw_text *out, const struct gw_listed_session *session, const char *url)
{
    gw_text_printable(out, url, SIZE_MAX);
    if (session->live_timer_us)
        gw_text_printf(out, "  live timer %s", gw_words_duration((int64_t)session->live_timer_us * 1000).text);
    else
        gw_text_put(out, "  not live");
    gw_text_printf(out, ", %s%s\n", gw_words_counted(session->streams, "stream").text,
                   session->viewers ? ", held by a viewer" : "");
}

static int by_source(const void *a, const void *b)
{
    return strcmp(((const struct gw_listed_session *)a)->source, ((const struct gw_listed_session *)b)->source);
}

static void on_sessions(void *ctx, struct gw_listed_session *sessions, size_t count)
{
    struct listing *listing = ctx;
    size_t shown = 0;
    if (count)
        qsort(sessions, count, sizeof *sessions, by_source);
    for (const struct gw_listed_session *session = sessions; count--; session++) {
        if (listing->url.source[0] && strcmp(listing->url.source, session->source) != 0)
            continue;
        char *url = gw_format("%s/host/%s", listing->url.relay, session->source);
        (listing->is_json ? add_json : add_line)(&listing->out.buffer, session, url);
        free(url);
        shown++;
    }
    if (!shown)
        gw_say(
            "%s has no %ssession; \"lttng create NAME --live\" makes one, and the relay lists it once it has a channel",
            listing->url.relay, listing->url.source[0] ? "such " : "");
    gw_lister_stop(listing->lister);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    struct listing *listing = ctx;
    if (fault == GW_LINK_NO_SUCH_HOST)
        gw_say(GW_NO_SUCH_HOST, listing->url.host, err->text);
    else
        gw_say("cannot list the sessions of %s: %s; " GW_RELAY_HINT, listing->url.relay, err->text);
    listing->status = GW_EXIT_FAILED;
    gw_lister_stop(listing->lister);
}

enum gw_exit_status gw_list(struct gw_options *options)
{
    struct listing listing = { .is_json = options->output.is_json };
    struct gw_error err = { 0 };
    if (options->args.operands.len > 1)
        gw_error_add(&err, "list takes one URL");
    if (err.text[0] || gw_url_parse(options->args.operands.at[0], &listing.url, &err) < 0 ||
        gw_writer_open(&listing.out, NULL, false, &err) < 0) {
        gw_say("%s", err.text);
        return GW_EXIT_FAILED;
    }
    uv_loop_t *loop = gw_app_loop();
    listing.lister = gw_lister_start(&(struct gw_lister_opts){
        .loop = loop, .url = &listing.url, .ctx = &listing, .on_sessions = on_sessions, .on_fault = on_fault });
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return gw_writer_close(&listing.out) ? listing.status : GW_EXIT_FAILED;
}
