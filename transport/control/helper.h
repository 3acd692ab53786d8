/* Every call of lttng-ctl is made by a helper process, in a session of its own. A session daemon serves one client at a
 * time, and waits without limit for the rest of a request, so a gapwatch that was suspended in the middle of one would
 * hold it up. The helper also outlives a gapwatch that is killed, and takes away what that has made in the daemon. */
#pragma once

#include "core/error.h"
#include "core/text.h"

/* The helper is this program, run under this name. */
#define GW_HELPER_NAME "gw-lttng-ctl"

/* What the helper can be asked, and the function that serves it there. Each returns 0, or -1 with a cause. */
#define GW_HELPER_CALLS(X)         \
    X(LIST, gw_serve_list)         \
    X(SAVE, gw_serve_save)         \
    X(COUNT, gw_serve_count)       \
    X(DUMP, gw_serve_dump)         \
    X(TRIGGERS, gw_serve_triggers) \
    X(FILLINGS, gw_serve_fillings) \
    X(FLIGHT, gw_serve_flight)     \
    X(RESIZE, gw_serve_resize)     \
    X(CREATE, gw_serve_create)     \
    X(START, gw_serve_start)       \
    X(END, gw_serve_end)

enum gw_helper_call {
#define X(id, function) GW_CALL_##id,
    GW_HELPER_CALLS(X)
#undef X
};

#define X(id, function) int function(const void *request, size_t len, struct gw_text *reply, struct gw_error *err);
GW_HELPER_CALLS(X)
#undef X

/* The group whose members may use root's session daemon. NULL means `tracing`. It must outlive the calls. */
void gw_helper_set_group(const char *group);

/* These three block: they belong on the worker. A call starts the helper if there is none. reply may be NULL. Otherwise
 * it starts zeroed, and the caller frees its bytes, even after a failure. */
int gw_helper_call(enum gw_helper_call call, const void *request, size_t len, struct gw_text *reply,
                   struct gw_error *err);
/* The same, for a reply of one struct. Without a reply, `answer` stays as it is. */
int gw_helper_ask(enum gw_helper_call call, const void *request, size_t len, void *answer, size_t answer_len,
                  struct gw_error *err);
void gw_helper_end(void); /* Returns once it has cleaned up. */

int gw_helper_main(const char *group);

/* Adds one of lttng-ctl's codes, of either sign, as a cause, with the next step where there is one. Returns -1. */
int gw_lttng_fail(struct gw_error *err, int code);
