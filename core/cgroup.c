#include "core/cgroup.h"

#include "core/alloc.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Versions 1 and 2 of the kernel's interface. */
static const struct version {
    const char *controller, *mount, *limits[2], *usage, *caches[2];
} versions[] = {
    { "memory",
      "/sys/fs/cgroup/memory",
      { "memory.limit_in_bytes" },
      "memory.usage_in_bytes",
      { "total_active_file ", "total_inactive_file " } },
    { "", "/sys/fs/cgroup", { "memory.max", "memory.high" }, "memory.current", { "active_file ", "inactive_file " } },
};

/* The number after the key at the start of a line. A limit that is not set reads "max". */
static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t otherwise)
{
    char *path = gw_format("%s/%s", folder, name), line[256];
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return otherwise;
    const size_t len = strlen(key);
    uint64_t number = otherwise;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, len) == 0 && isdigit((unsigned char)line[len]))
            number = strtoull(line + len, NULL, 10);
    fclose(file);
    return number;
}

static uint64_t room_of_group(const struct version *version, const char *folder)
{
    uint64_t limit = UINT64_MAX;
    for (size_t i = 0; i < GW_COUNT(version->limits) && version->limits[i]; i++) {
        const uint64_t bytes = read_number(folder, version->limits[i], "", UINT64_MAX);
        limit = GW_MIN(limit, bytes);
    }
    if (limit == UINT64_MAX)
        return limit;
    uint64_t used = read_number(folder, version->usage, "", 0);
    for (size_t i = 0; i < GW_COUNT(version->caches); i++) {
        const uint64_t cached = read_number(folder, "memory.stat", version->caches[i], 0);
        used -= GW_MIN(used, cached);
    }
    return limit - GW_MIN(limit, used);
}

/* Every group above has a say. In a container the mount may begin below them, and its top is then the group itself. */
static uint64_t room_of_family(const struct version *version, const char *root, char *group)
{
    uint64_t least = UINT64_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char *folder = gw_format("%s%s%s", root, version->mount, group);
        const uint64_t room = room_of_group(version, folder);
        least = GW_MIN(least, room);
        free(folder);
    }
    return least;
}

static bool has_controller(char *list, const char *controller)
{
    for (const char *each; (each = strsep(&list, ","));)
        if (strcmp(each, controller) == 0)
            return true;
    return false;
}

uint64_t gw_cgroup_room(const char *root)
{
    char *path = gw_format("%s/proc/self/cgroup", root), line[4096];
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return UINT64_MAX;
    uint64_t least = UINT64_MAX;
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLER,...:GROUP */
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        const struct version *version = &versions[!controllers[0]];
        const uint64_t room =
            has_controller(controllers, version->controller) ? room_of_family(version, root, group) : UINT64_MAX;
        least = GW_MIN(least, room);
    }
    fclose(file);
    return least;
}
