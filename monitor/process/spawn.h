/* Whatever gapwatch writes comes from a trace, so its umask makes every file and folder private, whichever library
 * creates it. The programs that it runs are the user's, and get the user's umask back. */
#pragma once

#include <uv.h>

void gw_make_files_private(void); /* Once, before there is a second thread. */

/* uv_spawn, with the umask that gapwatch was started with. */
int gw_spawn(uv_loop_t *loop, uv_process_t *process, const uv_process_options_t *options);
