/* Keeps the dispatch's state in the store, so that each notice is delivered at least once however a run ends. */
#pragma once

#include "monitor/notify/dispatch.h"
#include "monitor/store/service.h"

/* Takes up what the last run left, and keeps everything from then on. Once, after the first configuration. */
void gw_dispatch_recall(struct gw_dispatch *dispatch, struct gw_store_service *store);

/* Each adds or removes one item, and does nothing while there is no store. */
void gw_keep_destination(const struct gw_destination *destination, bool is_in_use);
void gw_keep_notice(const struct gw_destination *destination, const struct gw_notice *notice, bool is_owed);
void gw_keep_firing(const struct gw_dispatch *dispatch, const struct gw_notice *notice, bool is_firing);
