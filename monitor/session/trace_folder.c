#include "monitor/session/trace_folder.h"

#include "core/alloc.h"
#include "transport/folder/timer_mark.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *gw_trace_folder_make(const char *trace_dir, const char *session, struct gw_error *err)
{
    const char *temporary = getenv("TMPDIR");
    const char *parent = trace_dir ? trace_dir : temporary && temporary[0] == '/' ? temporary : "/tmp";
    char *whole = !trace_dir || mkdir(trace_dir, ACCESSPERMS) == 0 || errno == EEXIST ? realpath(parent, NULL) : NULL;
    char *path = whole ? gw_format("%s/%.200s-XXXXXX", whole, trace_dir ? session : "gapwatch-record") : NULL;
    if (!path || !mkdtemp(path)) {
        gw_error_add(err, "cannot keep a trace in \"%s\": %s", parent, strerror(errno));
        free(path);
        path = NULL;
    } else if (trace_dir && gw_timer_mark_leave(path, err) < 0) {
        gw_folder_remove_if_unused(path);
        free(path);
        path = NULL;
    }
    free(whole);
    return path;
}
