/* A YAML file as a tree whose errors name their file and line. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

#include <yaml.h>

struct gw_yaml {
    yaml_document_t document;
    const char *path;
    struct gw_error *err;
    struct gw_arena texts;
};

/* Reads the file's one document, which must not be empty. On success, call gw_yaml_fini. */
int gw_yaml_load(struct gw_yaml *yaml, const char *path, struct gw_error *err);
/* The same, but a file with nothing but comments has no root node. */
int gw_yaml_load_or_empty(struct gw_yaml *yaml, const char *path, struct gw_error *err);
void gw_yaml_fini(struct gw_yaml *yaml);

void gw_yaml_error(struct gw_yaml *yaml, const yaml_node_t *node, const char *format, ...) GW_PRINTF(3, 4);
#define GW_YAML_FAIL(yaml, node, ...) (gw_yaml_error(yaml, node, __VA_ARGS__), -1)

/* Sets values[i] to the value of keys[i], or NULL if it is absent or empty. The first `required` must be there. Any
 * other key is an error, as is one that is there twice. */
int gw_yaml_fields(struct gw_yaml *yaml, const yaml_node_t *node, const char *what, const char *const *keys,
                   size_t count, size_t required, const yaml_node_t **values);

/* Anything but a sequence counts as a list of one, and NULL as a list of none. */
size_t gw_yaml_len(const yaml_node_t *node);
const yaml_node_t *gw_yaml_item(struct gw_yaml *yaml, const yaml_node_t *node, size_t index);

/* NULL, with an error, unless the node is a text that is not empty. */
const char *gw_yaml_text(struct gw_yaml *yaml, const yaml_node_t *node, const char *what);

/* The same for the name of a file, which is taken from the YAML file's folder, or after ~/ from the home folder. */
const char *gw_yaml_path(struct gw_yaml *yaml, const yaml_node_t *node, const char *what);

bool gw_yaml_is_null(const yaml_node_t *node);
