/* Watches one relay: takes the sessions that the URLs ask for as they appear, and says once what it is waiting for. */
#pragma once

#include "monitor/app/app.h"
#include "transport/live/url.h"

struct gw_relay;
struct gw_fetch_buffer;

/* The application and the buffer outlive the relay. */
struct gw_relay *gw_relay_new(struct gw_app *app, struct gw_fetch_buffer *buffer, const struct gw_url *url);

/* Returns false, and does nothing, if the URL is for another relay. */
bool gw_relay_add_url(struct gw_relay *relay, const struct gw_url *url);

void gw_relay_tick(struct gw_relay *relay);

/* Whether it is known which sessions the relay has, and their traces are open. */
bool gw_relay_is_surveyed(const struct gw_relay *relay);

/* For a `hostname/session` that an earlier run left unfinished: whether a URL asks for it, and no other viewer holds
 * it. If the relay no longer has it, that URL has had its session. */
bool gw_relay_claim(struct gw_relay *relay, const char *source);

/* Whether there is nothing left to follow or to wait for. */
bool gw_relay_is_done(const struct gw_relay *relay);

/* Gives out the rest of every session's records. The relay can be freed once the loop has run out. */
void gw_relay_stop(struct gw_relay *relay);
enum gw_exit_status gw_relay_free(struct gw_relay *relay);
