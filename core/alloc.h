/* Allocation. Every table has a stated limit, so running out of memory is not recovered from: these functions never
 * return NULL, and end the program with a message and status 2 instead. */
#pragma once

#include "core/base.h"

void *gw_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* Zeroed. */
void *gw_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *gw_strndup(const char *text, size_t len) __attribute__((returns_nonnull));
char *gw_strdup(const char *text) __attribute__((returns_nonnull));
char *gw_format(const char *format, ...) GW_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Whether so much more could be allocated and used now, under the limits of the process and of its control groups. It
 * is slow, and for a table that can stop growing. */
bool gw_has_room(size_t bytes);

/* For libraries that take an allocator, and would abort or mislead when it fails. */
void *gw_malloc(size_t bytes) __attribute__((returns_nonnull));
void *gw_realloc(void *old, size_t bytes) __attribute__((returns_nonnull));
void *gw_checked(void *memory) __attribute__((returns_nonnull)); /* For what a library has allocated itself. */

#define GW_NEW(type) ((type *)gw_alloc(1, sizeof(type)))

/* A growing array. A zeroed one is empty; free(vector.at) releases it. */
#define GW_VECTOR(type)  \
    struct {             \
        type *at;        \
        size_t len, cap; \
    }

void *gw_vector_reserve(void *items, size_t *cap, size_t len, size_t size) __attribute__((returns_nonnull));

#define GW_RESERVE(vector, count) \
    ((vector).at = gw_vector_reserve((vector).at, &(vector).cap, count, sizeof(__typeof__(*(vector).at))))

/* Appends an uninitialised item and yields its address. Earlier addresses may no longer be valid. */
#define GW_PUSH(vector) (GW_RESERVE(vector, (vector).len + 1), &(vector).at[(vector).len++])

/* Many small objects that are all freed together. A zeroed one is empty. */
struct gw_arena {
    struct gw_arena_block *blocks;
    size_t bytes;
};

void *gw_arena_alloc(struct gw_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull)); /* Zeroed. */
void *gw_arena_copy(struct gw_arena *arena, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
char *gw_arena_strndup(struct gw_arena *arena, const char *text, size_t len) __attribute__((returns_nonnull));
char *gw_arena_strdup(struct gw_arena *arena, const char *text) __attribute__((returns_nonnull));
void gw_arena_fini(struct gw_arena *arena);
