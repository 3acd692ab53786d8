#include "transport/folder/index.h"

#include "core/file.h"

#include <dirent.h>
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#define INDEX_MAGIC 0xc1f1dcc1u
#define INDEX_ENDING ".idx"

/* Both are big-endian. */
struct index_header {
    uint32_t magic, major, minor, entry_bytes;
};

struct index_entry {
    uint64_t offset, packet_bits; /* More follows. */
};

/* Returns false if the index lists no packet, or is none. */
static bool read_last_entry(const char *path, struct index_entry *last)
{
    struct index_header header;
    struct gw_error ignored = { 0 };
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        gw_file_read(path, 0, &header, sizeof header, &ignored) < 0 || be32toh(header.magic) != INDEX_MAGIC)
        return false;
    const uint64_t entry_bytes = be32toh(header.entry_bytes);
    const uint64_t count = entry_bytes < sizeof *last ? 0 : ((uint64_t)status.st_size - sizeof header) / entry_bytes;
    return count && gw_file_read(path, sizeof header + (count - 1) * entry_bytes, last, sizeof *last, &ignored) == 0;
}

/* Returns whether the file is missing. One that ends inside a packet is reported when that packet is read. */
static bool check_stream(const char *path, const char *index, struct gw_trace *trace)
{
    struct index_entry last;
    struct stat status;
    struct gw_error err = { 0 };
    if (!read_last_entry(index, &last))
        return false;
    const bool is_missing = stat(path, &status) < 0;
    if (is_missing || !status.st_size)
        gw_error_add(&err, "the stream \"%s\" is %s, though its index lists packets, so its CPU is unobserved", path,
                     is_missing ? "missing" : "empty");
    else if ((uint64_t)status.st_size <= be64toh(last.offset))
        gw_error_add(&err, "the stream \"%s\" ends at byte %jd, and its index lists packets beyond; copy it again",
                     path, (intmax_t)status.st_size);
    if (err.text[0])
        gw_trace_report(trace, &err);
    return is_missing;
}

void gw_indexes_check(const char *folder, struct gw_trace *trace, void (*on_missing)(void *ctx, const char *path),
                      void *ctx)
{
    char *indexes = gw_format("%s/index", folder);
    DIR *dir = opendir(indexes);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *ending = strrchr(entry->d_name, '.');
        if (entry->d_name[0] == '.' || !ending || strcmp(ending, INDEX_ENDING) != 0)
            continue;
        char *index = gw_format("%s/%s", indexes, entry->d_name);
        char *path = gw_format("%s/%.*s", folder, (int)(ending - entry->d_name), entry->d_name);
        if (check_stream(path, index, trace) && on_missing)
            on_missing(ctx, path);
        free(path);
        free(index);
    }
    if (dir)
        closedir(dir);
    free(indexes);
}

bool gw_index_exists(const char *stream_path)
{
    const char *name = strrchr(stream_path, '/');
    char *index = gw_format("%.*s/index%s" INDEX_ENDING, (int)(name - stream_path), stream_path, name);
    const bool exists = stat(index, &(struct stat){ 0 }) == 0;
    free(index);
    return exists;
}
