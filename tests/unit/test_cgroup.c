/* The room that control groups leave, read from folders laid out as the kernel has them. */
#include "core/alloc.h"
#include "core/cgroup.h"
#include "tests/support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static const struct scenario {
    const char *name, *membership;
    uint64_t room;
    const char *files[5][2]; /* Under /sys/fs/cgroup. */
} scenarios[] = {
    { "no limit", "0::/a\n", UINT64_MAX, { { "a/memory.max", "max\n" }, { "a/memory.current", "70\n" } } },
    { "a service's limit",
      "0::/system.slice/a.service\n",
      30,
      { { "system.slice/a.service/memory.max", "100\n" }, { "system.slice/a.service/memory.current", "70\n" } } },
    { "the slice is fuller than the service",
      "0::/a/b\n",
      5,
      { { "a/b/memory.max", "100\n" }, { "a/memory.max", "500\n" }, { "a/memory.current", "495\n" } } },
    { "the limit that throttles", "0::/\n", 80, { { "memory.max", "100\n" }, { "memory.high", "80\n" } } },
    { "cached files are free",
      "0::/\n",
      60,
      { { "memory.max", "100\n" },
        { "memory.current", "100\n" },
        { "memory.stat", "anon 30\nfile 70\ninactive_file 50\nactive_file 10\n" } } },
    { "past the limit", "0::/\n", 0, { { "memory.high", "100\n" }, { "memory.current", "120\n" } } },
    { "version 1, beside an empty version 2",
      "5:cpu:/b\n4:blkio,memory:/a\n0::/\n",
      45,
      { { "memory/a/memory.limit_in_bytes", "100\n" },
        { "memory/a/memory.usage_in_bytes", "70\n" },
        { "memory/a/memory.stat", "inactive_file 1\ntotal_inactive_file 15\n" },
        { "memory/b/memory.limit_in_bytes", "1\n" } } },
    { "a container sees only its own group",
      "4:memory:/docker/abc\n",
      100,
      { { "memory/memory.limit_in_bytes", "100\n" } } },
    { "lines that make no sense", "\n0\n0:\n", UINT64_MAX, { { "memory.max", "100\n" } } },
};

static void put(const char *root, const char *folder, const char *name, const char *text)
{
    char *path = gw_format("%s/%s/%s", root, folder, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    free(path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    char root[] = "/tmp/gapwatch-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/self", "cgroup", scenario->membership);
    for (size_t i = 0; scenario->files[i][0]; i++)
        put(root, "sys/fs/cgroup", scenario->files[i][0], scenario->files[i][1]);
    const uint64_t room = gw_cgroup_room(root);
    nftw(root, remove_entry, 8, FTW_DEPTH);
    assert_int_equal(room, scenario->room);
}

int main(void)
{
    return RUN_ROWS(test_scenario, scenarios);
}
