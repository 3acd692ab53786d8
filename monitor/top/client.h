/* Asks the JSON API one thing at a time, and does not block, so keys work while a server is slow. */
#pragma once

#include "core/error.h"

#include <jansson.h>

struct gw_client;

/* The address is a URL, HOST:PORT or a port. token_path may be NULL. Returns NULL on failure. */
struct gw_client *gw_client_new(const char *address, const char *token_path, struct gw_error *err);
void gw_client_free(struct gw_client *client);              /* Accepts NULL. */
const char *gw_client_name(const struct gw_client *client); /* The URL, without any password. */

/* Abandons the question before. `query` is a path under /api/ with at least one parameter. source may be NULL. */
void gw_client_ask(struct gw_client *client, const char *query, const char *source);

/* Returns when there may be progress, on a signal, or when fd (-1 for none) can be read. */
void gw_client_wait(struct gw_client *client, int fd, int timeout_ms);

/* Returns 1 and gives the caller the answer, 0 while there is none, or -1. Every number in an answer is a real. */
int gw_client_take(struct gw_client *client, json_t **answer, struct gw_error *err);
