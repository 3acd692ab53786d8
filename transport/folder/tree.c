#include "transport/folder/tree.h"

#include "transport/folder/find.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define CALLS_PER_STEP 256
#define METADATA_CALLS 32 /* What a look into a metadata file counts as. */
#define FOLDERS_MAX (1u << 20)
#define RELIST_MS_MIN 1000
#define RELIST_MS_MAX 60000

struct node {
    struct gw_tree_folder folder;
    unsigned depth;
    uint64_t identity, signature, metadata_signature;
    uint64_t changed_ms, listed_ms;
    struct gw_map files; /* Hashes of each one's name and signature. */
    bool has_failed;
};

struct gw_tree {
    struct gw_tree_opts opts;
    GW_VECTOR(struct node *) nodes; /* The root is first, and stays even while it does not exist. */
    struct gw_map paths, identities;
    size_t at;
    DIR *listing; /* Of the node at `at`. */
    struct gw_map listed;
    bool is_full;
};

int64_t gw_changed_ns(const struct stat *status)
{
    return GW_CLAMP(status->st_ctim.tv_sec, 0, GW_TIME_MAX / GW_NS_PER_S - 1) * GW_NS_PER_S + status->st_ctim.tv_nsec;
}

uint64_t gw_file_signature(const struct stat *status)
{
    return gw_hash(gw_hash(gw_hash(0, status->st_ino), (uint64_t)status->st_size), (uint64_t)gw_changed_ns(status)) | 1;
}

static uint64_t hash_of(const char *text)
{
    return gw_hash_bytes(text, strlen(text));
}

static void add_node(struct gw_tree *tree, const char *path, unsigned depth)
{
    struct node *node = *GW_PUSH(tree->nodes) = GW_NEW(struct node);
    *node = (struct node){ .folder.path = gw_strdup(path), .depth = depth };
    gw_map_put(&tree->paths, hash_of(path), 0);
}

static void free_node(struct node *node)
{
    gw_map_fini(&node->files);
    free(node->folder.path);
    free(node);
}

struct gw_tree *gw_tree_new(const struct gw_tree_opts *opts, const char *root)
{
    struct gw_tree *tree = GW_NEW(struct gw_tree);
    tree->opts = *opts;
    add_node(tree, root, 0);
    return tree;
}

void gw_tree_free(struct gw_tree *tree)
{
    for (size_t i = 0; i < tree->nodes.len; i++)
        free_node(tree->nodes.at[i]);
    if (tree->listing)
        closedir(tree->listing);
    gw_map_fini(&tree->listed);
    gw_map_fini(&tree->paths);
    gw_map_fini(&tree->identities);
    free(tree->nodes.at);
    free(tree);
}

void gw_tree_relist(struct gw_tree *tree)
{
    for (size_t i = 0; i < tree->nodes.len; i++)
        tree->nodes.at[i]->signature = 0;
}

size_t gw_tree_size(const struct gw_tree *tree)
{
    return tree->nodes.len;
}

static uint64_t identity_of(const struct stat *status)
{
    return gw_hash(gw_hash(0, status->st_dev), status->st_ino) | 1;
}

static void forget(struct gw_tree *tree, struct node *node)
{
    if (node->identity)
        gw_map_remove(&tree->identities, node->identity);
    if (node->folder.owner || node->folder.is_awaited)
        tree->opts.on_gone(tree->opts.ctx, &node->folder);
    gw_map_fini(&node->files);
    *node = (struct node){ .folder.path = node->folder.path, .depth = node->depth };
}

static void consider_folder(struct gw_tree *tree, const struct node *parent, const char *path, bool is_link,
                            const struct stat *status)
{
    /* Symbolic links can form loops. A folder that has moved is new, though its old path may not have been missed. */
    if (parent->depth == GW_FOLDER_DEPTH_MAX || gw_map_get(&tree->paths, hash_of(path)) != GW_NONE ||
        (is_link && gw_map_get(&tree->identities, identity_of(status)) != GW_NONE))
        return;
    if (tree->nodes.len < FOLDERS_MAX) {
        add_node(tree, path, parent->depth + 1);
        gw_map_put(&tree->identities, identity_of(status), 0);
    } else if (!tree->is_full) {
        struct gw_error err = { 0 };
        gw_error_add(&err, "skipping \"%s\", and others: at most %u folders can be watched", path, FOLDERS_MAX);
        tree->opts.on_error(tree->opts.ctx, &err);
        tree->is_full = true;
    }
}

static void take_entry(struct gw_tree *tree, struct node *node, const struct dirent *entry, uint64_t now_ms)
{
    /* LTTng keeps a chunk in .tmp_old_chunk or .tmp_new_chunk while it rotates or clears. */
    const bool is_hidden = entry->d_name[0] == '.' && strncmp(entry->d_name, ".tmp_", 5) != 0;
    struct stat status;
    if (is_hidden || (entry->d_type == DT_REG && !node->folder.owner) ||
        fstatat(dirfd(tree->listing), entry->d_name, &status, 0) < 0)
        return;
    char *path = gw_format("%s/%s", node->folder.path, entry->d_name);
    if (S_ISDIR(status.st_mode)) {
        consider_folder(tree, node, path, entry->d_type != DT_DIR, &status);
    } else if (S_ISREG(status.st_mode) && node->folder.owner) {
        const uint64_t hash = gw_hash(hash_of(entry->d_name), gw_file_signature(&status));
        gw_map_put(&tree->listed, hash, 0);
        if (gw_map_get(&node->files, hash) == GW_NONE) {
            node->changed_ms = now_ms;
            tree->opts.on_file(tree->opts.ctx, &node->folder, path, &status);
        }
    }
    free(path);
}

/* Returns about how many system calls it took. */
static unsigned check_metadata(struct gw_tree *tree, struct node *node)
{
    char *path = gw_format("%s/metadata", node->folder.path);
    struct stat status;
    const bool is_there = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    free(path);
    if (!is_there && node->folder.is_awaited)
        tree->opts.on_gone(tree->opts.ctx, &node->folder);
    if (!is_there || (gw_file_signature(&status) == node->metadata_signature && !node->folder.is_awaited))
        return 1;
    node->metadata_signature = gw_file_signature(&status);
    tree->opts.on_metadata(tree->opts.ctx, &node->folder, &status);
    return METADATA_CALLS;
}

static void open_listing(struct gw_tree *tree, struct node *node)
{
    tree->listing = opendir(node->folder.path);
    if (tree->listing || errno == ENOENT || node->has_failed)
        return;
    struct gw_error err = { 0 };
    gw_error_add(&err, GW_FOLDER_UNREADABLE, node->folder.path, strerror(errno));
    tree->opts.on_error(tree->opts.ctx, &err);
    node->has_failed = true;
}

/* Starts to list the node, or moves past it. Returns about how many system calls it took. */
static unsigned visit(struct gw_tree *tree, struct node *node, uint64_t now_ms)
{
    struct stat status;
    if (stat(node->folder.path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        forget(tree, node);
        if (!tree->at) {
            tree->at++;
            return 1;
        }
        gw_map_remove(&tree->paths, hash_of(node->folder.path));
        free_node(node);
        tree->nodes.at[tree->at] = tree->nodes.at[--tree->nodes.len];
        return 1;
    }
    if (node->identity != identity_of(&status)) {
        forget(tree, node);
        gw_map_put(&tree->identities, node->identity = identity_of(&status), 0);
    }
    /* A folder's own times say nothing of files that grow, and can be too coarse to show a second change. */
    const uint64_t period_ms = GW_CLAMP((now_ms - node->changed_ms) / 4, RELIST_MS_MIN, RELIST_MS_MAX);
    const bool has_changed = node->signature != gw_file_signature(&status);
    unsigned calls = 1;
    if (has_changed || node->folder.is_awaited || now_ms - node->listed_ms >= period_ms) {
        node->signature = gw_file_signature(&status);
        node->changed_ms = has_changed ? now_ms : node->changed_ms;
        node->listed_ms = now_ms;
        calls += check_metadata(tree, node);
        open_listing(tree, node);
    }
    tree->at += !tree->listing;
    return calls;
}

bool gw_tree_step(struct gw_tree *tree, uint64_t now_ms)
{
    for (unsigned calls = 0; tree->at < tree->nodes.len; calls++) {
        struct node *node = tree->nodes.at[tree->at];
        const struct dirent *entry = NULL;
        if (calls >= CALLS_PER_STEP)
            return false;
        if (!tree->listing) {
            calls += visit(tree, node, now_ms);
        } else if ((entry = readdir(tree->listing))) {
            take_entry(tree, node, entry, now_ms);
        } else {
            closedir(tree->listing);
            gw_map_fini(&node->files);
            node->files = tree->listed;
            tree->listed = (struct gw_map){ 0 };
            tree->listing = NULL;
            tree->at++;
        }
    }
    tree->at = 0;
    return true;
}
