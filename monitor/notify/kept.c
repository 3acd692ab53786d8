#include "monitor/notify/kept.h"

#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_BYTES 64

void gw_keep_notice(const struct gw_destination *destination, const struct gw_notice *notice, bool is_owed)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "notice/%016" PRIx64 "/%016" PRIx64, destination->id, notice->serial);
    if (destination->shared->store && notice->serial)
        gw_store_keep(destination->shared->store, name, is_owed ? notice->json : NULL);
}

/* A URL may hold a secret, so only its hash is kept. */
static void describe(struct gw_text *out, const struct gw_destination_settings *settings)
{
    const char *target = settings->target ? settings->target : "";
    gw_text_printf(out, "%s %016" PRIx64 " %s", gw_destination_type_name(settings->type),
                   gw_hash_bytes(target, strlen(target)), settings->name);
    gw_text_string(out);
}

void gw_keep_destination(const struct gw_destination *destination, bool is_in_use)
{
    char name[NAME_BYTES];
    struct gw_text text = { 0 };
    snprintf(name, sizeof name, "destination/%016" PRIx64, destination->id);
    describe(&text, &destination->settings);
    if (destination->shared->store)
        gw_store_keep(destination->shared->store, name, is_in_use ? text.at : NULL);
    free(text.at);
}

void gw_keep_firing(const struct gw_dispatch *dispatch, const struct gw_notice *notice, bool is_firing)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s/%016" PRIx64, notice->expires_ms == UINT64_MAX ? "firing" : "collected",
             notice->key);
    if (dispatch->shared.store)
        gw_store_keep(dispatch->shared.store, name, is_firing ? notice->json : NULL);
}

struct recall {
    struct gw_dispatch *dispatch;
    const char *kind;
    bool by_name;
    uint64_t orphans; /* Notices whose destination is gone. */
};

static void forget(const struct recall *recall, const char *rest)
{
    char *name = gw_format("%s%s", recall->kind, rest);
    gw_store_keep(recall->dispatch->shared.store, name, NULL);
    free(name);
}

static struct gw_destination *find(const struct gw_dispatch *dispatch, const char *id)
{
    for (size_t i = 0; i < dispatch->destinations.len; i++)
        if (dispatch->destinations.at[i]->id == strtoull(id, NULL, 16))
            return dispatch->destinations.at[i];
    return NULL;
}

/* As in a reload: of the same type, and with the same address or else the same name. */
static bool is_same(const char *own, const char *kept, bool by_name)
{
    const size_t type_len = strcspn(own, " ") + 1, head_len = type_len + strcspn(own + type_len, " ") + 1;
    if (strlen(kept) < head_len || strncmp(own, kept, type_len) != 0)
        return false;
    return by_name ? strcmp(own + head_len, kept + head_len) == 0 : strncmp(own, kept, head_len) == 0;
}

static void on_destination(void *ctx, const char *id, const struct gw_text *kept)
{
    const struct recall *recall = ctx;
    struct gw_dispatch *dispatch = recall->dispatch;
    struct gw_text own = { 0 };
    bool is_found = find(dispatch, id);
    for (size_t i = 0; i < dispatch->destinations.len && !is_found; i++) {
        struct gw_destination *destination = dispatch->destinations.at[i];
        own.len = 0;
        describe(&own, &destination->settings);
        is_found = !destination->is_recalled && is_same(own.at, kept->at, recall->by_name);
        destination->id = is_found ? strtoull(id, NULL, 16) : destination->id;
        destination->is_recalled |= is_found;
    }
    free(own.at);
    if (recall->by_name && !is_found)
        forget(recall, id);
}

static void on_notice(void *ctx, const char *rest, const struct gw_text *line)
{
    struct recall *recall = ctx;
    const char *serial = strchr(rest, '/');
    struct gw_destination *destination = find(recall->dispatch, rest);
    struct gw_notice *notice = destination && serial ? gw_notice_parse(line->at) : NULL;
    forget(recall, rest); /* Unless the destination still wants it. */
    recall->orphans += !notice;
    if (!notice)
        return;
    notice->serial = strtoull(serial + 1, NULL, 16);
    recall->dispatch->serial = GW_MAX(recall->dispatch->serial, notice->serial);
    gw_destination_offer(destination, notice, true);
    gw_notice_release(notice);
}

static void on_firing(void *ctx, const char *key, const struct gw_text *line)
{
    const struct recall *recall = ctx;
    struct gw_notice *notice = gw_notice_parse(line->at);
    forget(recall, key);
    if (notice)
        gw_dispatch_remember(recall->dispatch, notice, strcmp(recall->kind, "collected/") == 0);
}

void gw_dispatch_recall(struct gw_dispatch *dispatch, struct gw_store_service *store)
{
    struct recall recall = { dispatch };
    dispatch->shared.store = store;
    gw_store_recall(store, recall.kind = "destination/", on_destination, &recall);
    recall.by_name = true;
    gw_store_recall(store, recall.kind, on_destination, &recall);
    gw_store_recall(store, recall.kind = "notice/", on_notice, &recall);
    gw_store_recall(store, recall.kind = "firing/", on_firing, &recall);
    gw_store_recall(store, recall.kind = "collected/", on_firing, &recall);
    if (recall.orphans)
        gw_say("dropping %s that the last run owed to a destination which this one does not have",
               gw_words_counted(recall.orphans, "notification").text);
    for (size_t i = 0; i < dispatch->destinations.len; i++) {
        struct gw_destination *destination = dispatch->destinations.at[i];
        gw_keep_destination(destination, true);
        if (!destination->is_recalled)
            gw_destination_tell_firing(destination);
    }
}
