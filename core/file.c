#include "core/file.h"

#include "core/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int gw_file_read(const char *path, uint64_t offset, void *into, size_t len, struct gw_error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return GW_FAIL(err, "%s", strerror(errno));
    const ssize_t got = pread(fd, into, len, (off_t)offset);
    if (got != (ssize_t)len)
        gw_error_add(err, "%s", got < 0 ? strerror(errno) : "the file shrank while it was being read");
    close(fd);
    return got == (ssize_t)len ? 0 : -1;
}

char *gw_file_load(const char *path, size_t limit, size_t *len, struct gw_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        gw_error_add(err, "%s", strerror(errno));
        return NULL;
    }
    char *text = gw_resize(NULL, limit + 1, 1);
    *len = fread(text, 1, limit + 1, file);
    const bool failed = ferror(file) || *len > limit;
    if (ferror(file))
        gw_error_add(err, "%s", strerror(errno));
    else if (failed)
        gw_error_add(err, "it is larger than the limit of %zu KiB", limit >> 10);
    fclose(file);
    if (failed) {
        free(text);
        return NULL;
    }
    text[*len] = '\0';
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    remove(path);
    return 0;
}

void gw_folder_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
