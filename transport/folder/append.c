#include "transport/folder/append.h"

#include "core/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int gw_file_append(const char *path, const void *bytes, size_t len, struct gw_error *err)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    int fault = fd < 0 ? errno : 0;
    for (size_t at = 0; at < len && !fault;) {
        const ssize_t count = write(fd, (const char *)bytes + at, len - at);
        fault = count < 0 && errno != EINTR ? errno : 0;
        at += (size_t)GW_MAX(count, 0);
    }
    if (fd >= 0 && close(fd) < 0 && !fault)
        fault = errno;
    return fault ? GW_FAIL(err, "cannot write \"%s\": %s", path, strerror(fault)) : 0;
}

int gw_folder_make(const char *path, struct gw_error *err)
{
    int rc = 0;
    for (size_t len = 1, whole = strlen(path); len <= whole && rc == 0; len++) {
        if (path[len] && path[len] != '/')
            continue;
        char *start = gw_strndup(path, len);
        if (mkdir(start, 0777) < 0 && errno != EEXIST)
            rc = GW_FAIL(err, "cannot make the folder \"%s\": %s", start, strerror(errno));
        free(start);
    }
    return rc;
}
