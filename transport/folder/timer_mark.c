#include "transport/folder/timer_mark.h"

#include "core/alloc.h"
#include "transport/folder/append.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARK ".gapwatch-flush-timer"

int gw_timer_mark_leave(const char *folder, struct gw_error *err)
{
    char *path = gw_format("%s/" MARK, folder);
    const int rc = gw_file_append(path, "", 0, err);
    free(path);
    return rc;
}

bool gw_timer_mark_covers(const char *trace_folder)
{
    char *folder = realpath(trace_folder, NULL);
    bool is_marked = false;
    for (; folder && strrchr(folder, '/') && !is_marked; *strrchr(folder, '/') = '\0') {
        char *path = gw_format("%s/" MARK, folder);
        is_marked = access(path, F_OK) == 0;
        free(path);
    }
    free(folder);
    return is_marked;
}

void gw_folder_remove_if_unused(const char *folder)
{
    DIR *dir = opendir(folder);
    if (!dir)
        return;
    bool is_unused = true;
    for (const struct dirent *entry; is_unused && (entry = readdir(dir));)
        is_unused =
            strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 || strcmp(entry->d_name, MARK) == 0;
    if (is_unused)
        unlinkat(dirfd(dir), MARK, 0);
    closedir(dir);
    rmdir(folder);
}
