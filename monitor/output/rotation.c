#include "monitor/output/rotation.h"

#include "core/alloc.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool gw_rotation_applies(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

size_t gw_rotation_room(const struct gw_rotation *rotation, uint64_t file_bytes, const char *lines, size_t len)
{
    if (!rotation->bytes_max || file_bytes + len <= rotation->bytes_max)
        return len;
    const char *end = memrchr(lines, '\n', (size_t)(rotation->bytes_max - GW_MIN(file_bytes, rotation->bytes_max)));
    if (!end && !file_bytes)
        end = memchr(lines, '\n', len);
    return end ? (size_t)(end + 1 - lines) : file_bytes ? 0 : len;
}

int gw_rotation_shift(const struct gw_rotation *rotation, const char *path)
{
    int fault = 0;
    for (uint64_t age = rotation->files_kept; age && !fault; age--) {
        char *from = age > 1 ? gw_format("%s.%" PRIu64, path, age - 1) : gw_strdup(path);
        char *to = gw_format("%s.%" PRIu64, path, age);
        fault = rename(from, to) < 0 && errno != ENOENT ? errno : 0;
        free(from);
        free(to);
    }
    return fault;
}
