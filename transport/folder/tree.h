/* Notices what changes under a folder, a little at a time. It polls, so it works on any file system. */
#pragma once

#include "core/error.h"
#include "core/map.h"

#include <sys/stat.h>

struct gw_tree;

struct gw_tree_folder {
    char *path;
    void *owner;     /* The caller's. The files of a folder without one are not looked at. */
    bool is_awaited; /* The caller's. While it is set, on_metadata comes at every pass. */
};

struct gw_tree_opts {
    void *ctx;
    /* The folder's file "metadata" is new, or has changed. It comes before the other files. */
    void (*on_metadata)(void *ctx, struct gw_tree_folder *folder, const struct stat *status);
    /* Any file is new. One that has only changed is told of too, but later the longer its folder was still. */
    void (*on_file)(void *ctx, struct gw_tree_folder *folder, const char *path, const struct stat *status);
    void (*on_gone)(void *ctx, struct gw_tree_folder *folder);
    void (*on_error)(void *ctx, const struct gw_error *err);
};

struct gw_tree *gw_tree_new(const struct gw_tree_opts *opts, const char *root);
void gw_tree_free(struct gw_tree *tree); /* Without calling on_gone. */

/* Goes on with a pass over all the folders, for about a millisecond. Returns true when that completes it. */
bool gw_tree_step(struct gw_tree *tree, uint64_t now_ms);
void gw_tree_relist(struct gw_tree *tree);       /* The next visit lists each folder, however still it has been. */
size_t gw_tree_size(const struct gw_tree *tree); /* In folders. */

int64_t gw_changed_ns(const struct stat *status);      /* When a file last changed in any way. */
uint64_t gw_file_signature(const struct stat *status); /* Differs after any change. Never 0. */
