/* The memory limits of Linux control groups, which malloc knows nothing of: the kernel kills a process that passes one.
 */
#pragma once

#include "core/base.h"

/* How many more bytes the process's groups allow, or UINT64_MAX if none has a limit that can be read. Cached files
 * count as free. `root` is "" but in tests, and holds /proc/self/cgroup and /sys/fs/cgroup. */
uint64_t gw_cgroup_room(const char *root);
