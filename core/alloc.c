#include "core/alloc.h"

#include "core/cgroup.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARENA_BLOCK_BYTES 16384

struct gw_arena_block {
    struct gw_arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static _Noreturn void out_of_memory(void)
{
    alarm(2); /* Standard error may be a pipe that nobody reads. */
    fputs("gapwatch: out of memory\n", stderr);
    fflush(NULL);
    _Exit(2);
}

void *gw_checked(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

static size_t product(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory();
    return bytes ? bytes : 1;
}

void *gw_alloc(size_t count, size_t size)
{
    return gw_checked(calloc(1, product(count, size)));
}

void *gw_resize(void *old, size_t count, size_t size)
{
    return gw_checked(realloc(old, product(count, size)));
}

bool gw_has_room(size_t bytes)
{
    void *volatile trial = malloc(bytes); /* Or the compiler assumes that it succeeds. */
    const bool has_room = trial;
    free(trial);
    return has_room && bytes <= gw_cgroup_room("");
}

void *gw_malloc(size_t bytes)
{
    return gw_resize(NULL, bytes, 1);
}

void *gw_realloc(void *old, size_t bytes)
{
    return gw_resize(old, bytes, 1);
}

char *gw_strndup(const char *text, size_t len)
{
    return gw_checked(strndup(text, len));
}

char *gw_strdup(const char *text)
{
    return gw_checked(strdup(text));
}

char *gw_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    const int len = vasprintf(&text, format, args);
    va_end(args);
    return gw_checked(len < 0 ? NULL : text);
}

void *gw_vector_reserve(void *items, size_t *cap, size_t len, size_t size)
{
    if (items && len <= *cap)
        return items;
    *cap = GW_MAX(GW_MAX(len, 4), *cap * 2);
    return gw_resize(items, *cap, size);
}

void *gw_arena_alloc(struct gw_arena *arena, size_t count, size_t size)
{
    const size_t bytes = (product(count, size) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct gw_arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        const size_t block_bytes = GW_MAX(bytes, ARENA_BLOCK_BYTES);
        block = gw_alloc(1, sizeof *block + block_bytes);
        block->next = arena->blocks;
        block->size = block_bytes;
        arena->blocks = block;
        arena->bytes += block_bytes;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void *gw_arena_copy(struct gw_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = gw_arena_alloc(arena, count, size);
    if (count)
        memcpy(copy, items, count * size);
    return copy;
}

char *gw_arena_strndup(struct gw_arena *arena, const char *text, size_t len)
{
    return memcpy(gw_arena_alloc(arena, len + 1, 1), text, len);
}

char *gw_arena_strdup(struct gw_arena *arena, const char *text)
{
    return gw_arena_strndup(arena, text, strlen(text));
}

void gw_arena_fini(struct gw_arena *arena)
{
    while (arena->blocks) {
        struct gw_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->bytes = 0;
}
