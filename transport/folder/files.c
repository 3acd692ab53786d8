#include "transport/folder/files.h"

#include "core/file.h"
#include "transport/folder/index.h"
#include "transport/stream_name.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEARCH_BYTES 65536
#define FOREIGN_HEADER_BYTES 64 /* Enough for the magic number and the UUID. */

static const char *base_name(const struct gw_data_file *file)
{
    return strrchr(file->path, '/') + 1;
}

static enum gw_decode_status read_header(const struct gw_data_file *file, const struct gw_decoder *decoder,
                                         uint64_t offset, struct gw_packet_info *info, struct gw_error *err)
{
    uint8_t header[GW_PACKET_HEADER_BYTES_MAX + GW_DATA_SLACK_BYTES] = { 0 };
    const size_t len = (size_t)GW_MIN(GW_PACKET_HEADER_BYTES_MAX, file->size - offset);
    if (gw_file_read(file->path, offset, header, len, err) < 0)
        return GW_DECODE_INVALID;
    const enum gw_decode_status result = gw_decoder_read_packet(decoder, header, len, file->size - offset, info, err);
    if (result == GW_DECODE_SHORT)
        gw_error_add(err, "it is truncated inside its first packet's header");
    return result;
}

bool gw_data_file_header(const struct gw_data_file *file, const struct gw_decoder *decoder, uint64_t offset,
                         struct gw_packet_info *info)
{
    return read_header(file, decoder, offset, info, &(struct gw_error){ 0 }) == GW_DECODE_OK;
}

bool gw_data_file_seek(const struct gw_data_file *file, const struct gw_decoder *decoder, uint64_t *offset,
                       struct gw_packet_info *info)
{
    if (!(decoder->header_fields >> GW_PACKET_MAGIC & 1))
        return false;
    const char *magic = decoder->metadata.schema.big_endian ? "\xc1\xfc\x1f\xc1" : "\xc1\x1f\xfc\xc1";
    char *chunk = gw_alloc(SEARCH_BYTES, 1);
    bool found = false;
    for (uint64_t base = *offset; !found && base + 4 <= file->size; base += SEARCH_BYTES - 3) {
        struct gw_error ignored = { 0 };
        const size_t len = (size_t)GW_MIN(SEARCH_BYTES, file->size - base);
        if (gw_file_read(file->path, base, chunk, len, &ignored) < 0)
            break;
        for (const char *at = chunk; !found && (at = memmem(at, (size_t)(chunk + len - at), magic, 4)); at++) {
            *offset = base + (uint64_t)(at - chunk);
            ignored.text[0] = '\0';
            found = read_header(file, decoder, *offset, info, &ignored) == GW_DECODE_OK;
        }
    }
    free(chunk);
    return found;
}

static bool is_foreign(const struct gw_data_file *file, const struct gw_decoder *decoder)
{
    uint8_t header[FOREIGN_HEADER_BYTES];
    struct gw_error reported_by_the_caller = { 0 };
    const size_t len = (size_t)GW_MIN(sizeof header, file->size);
    return gw_file_read(file->path, 0, header, len, &reported_by_the_caller) == 0 &&
           gw_decoder_is_foreign(decoder, header, len);
}

int gw_data_file_open(struct gw_data_file *file, const struct gw_decoder *decoder, bool searches, struct gw_error *err)
{
    file->first_offset = 0;
    file->is_foreign = is_foreign(file, decoder);
    if (file->is_foreign)
        return GW_FAIL(err, "it has the UUID of another trace");
    if (read_header(file, decoder, 0, &file->first, err) == GW_DECODE_OK)
        return 0;
    file->first_offset = 1;
    return searches && gw_data_file_seek(file, decoder, &file->first_offset, &file->first) ? 0 : -1;
}

/* The length of a name without the endings that compressing or copying adds, as in `channel0_1.tar.gz`. */
static size_t stem_len(const char *name)
{
    for (size_t len = strlen(name);; len = (size_t)((const char *)memrchr(name, '.', len) - name)) {
        size_t channel_len = len;
        if (gw_name_take_number(name, &channel_len) != GW_NONE)
            return len;
        if (!memrchr(name, '.', len))
            return strlen(name);
    }
}

static uint32_t last_number(const struct gw_data_file *file)
{
    size_t len = stem_len(base_name(file));
    return gw_name_take_number(base_name(file), &len);
}

/* Whether the file is named after a stream, and is not a spare copy beside it. */
static bool stands_for_stream(const struct gw_data_file *file)
{
    const size_t len = (size_t)(base_name(file) - file->path) + stem_len(base_name(file));
    char *plain = gw_strndup(file->path, len);
    const bool is_spare = file->path[len] && access(plain, F_OK) == 0;
    free(plain);
    return last_number(file) != GW_NONE && !is_spare;
}

bool gw_data_file_report(const struct gw_data_file *file, struct gw_trace *trace, struct gw_error *err)
{
    /* People keep notes and tools' indexes beside a trace. */
    if (!stands_for_stream(file))
        return false;
    const bool has_ending = base_name(file)[stem_len(base_name(file))];
    gw_error_add(err, "cannot read the stream \"%s\", so its CPU is unobserved%s", file->path,
                 has_ending ? "; if it is compressed, unpack it" : "");
    gw_trace_report(trace, err);
    return true;
}

void gw_data_file_refuse(const char *path, struct gw_trace *trace)
{
    struct gw_error err = { 0 };
    gw_error_add(&err, "skipping \"%s\": a trace can have at most %d streams", path, GW_STREAMS_MAX);
    gw_trace_report(trace, &err);
}

int gw_data_file_order(const struct gw_data_file *a, const struct gw_data_file *b)
{
    const int order = GW_ORDER(a->first.begin_ns, b->first.begin_ns);
    return order ? order : GW_ORDER(a->first.sequence, b->first.sequence);
}

bool gw_data_file_is_there(const struct gw_data_file *file, const struct gw_decoder *decoder)
{
    struct gw_data_file now = *file;
    struct gw_error ignored;
    ignored.text[0] = '\0';
    return file->first_offset < file->size &&
           read_header(file, decoder, file->first_offset, &now.first, &ignored) == GW_DECODE_OK &&
           now.first.channel == file->first.channel && gw_data_file_order(file, &now) == 0;
}

static bool names_its_stream(const struct gw_channel *channel)
{
    return channel && (gw_channel_has(channel, GW_PACKET_INSTANCE) || gw_channel_has(channel, GW_PACKET_CPU));
}

uint64_t gw_data_file_stream_key(const struct gw_data_file *file)
{
    const uint64_t key =
        gw_hash(gw_hash(gw_hash(1, file->first.channel->index), file->first.cpu), file->first.instance);
    return names_its_stream(file->first.channel)
               ? key
               : gw_hash(key, gw_hash_bytes(base_name(file), strlen(base_name(file))));
}

uint32_t gw_data_file_number(const struct gw_data_file *file)
{
    return file->first.cpu == GW_NONE ? 0 : file->first.cpu;
}

/* Files that are no stream of the trace. */
struct passed_over {
    char *first;
    size_t count;
};

struct listing {
    struct gw_data_files *files;
    struct gw_trace *trace;
    struct passed_over foreign, unreadable;
};

static void pass_over(struct passed_over *passed, const char *path)
{
    if (!passed->count++ || strverscmp(path, passed->first) < 0) {
        free(passed->first);
        passed->first = gw_strdup(path);
    }
}

/* A stream that is known to be there, and cannot be seen. */
static void add_blank(void *ctx, const char *path)
{
    struct listing *listing = ctx;
    const char *name = strrchr(path, '/') + 1;
    struct gw_data_file file = { .path = gw_strndup(path, (size_t)(name - path) + stem_len(name)) };
    file.first.cpu = last_number(&file) < GW_CPUS_MAX ? last_number(&file) : GW_NONE;
    *GW_PUSH(listing->files->list) = file;
}

static void add_file(struct listing *listing, struct gw_data_file file)
{
    struct gw_error err = { 0 };
    if (file.size && gw_data_file_open(&file, gw_trace_decoder(listing->trace), true, &err) == 0) {
        listing->files->bytes += file.size;
        *GW_PUSH(listing->files->list) = file;
        return;
    }
    if (file.is_foreign)
        pass_over(&listing->foreign, file.path);
    else if (file.size && !gw_data_file_report(&file, listing->trace, &err))
        pass_over(&listing->unreadable, file.path);
    if (stands_for_stream(&file))
        add_blank(listing, file.path);
    free(file.path);
}

DIR *gw_data_folder_open(const char *folder, struct gw_trace *trace)
{
    DIR *dir = opendir(folder);
    if (!dir && errno != ENOENT) {
        struct gw_error err = { 0 };
        gw_error_add(&err, GW_FOLDER_UNREADABLE, folder, strerror(errno));
        gw_trace_report(trace, &err);
    }
    return dir;
}

static void add_folder(struct listing *listing, const char *folder)
{
    DIR *dir = gw_data_folder_open(folder, listing->trace);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char *path = gw_format("%s/%s", folder, entry->d_name);
        struct stat status;
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "metadata") != 0 && stat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
            add_file(listing, (struct gw_data_file){ .path = path, .size = (uint64_t)status.st_size });
        else
            free(path);
    }
    if (dir)
        closedir(dir);
    gw_indexes_check(folder, listing->trace, add_blank, listing);
}

/* Beside streams that can be read, such files are no fault. Without any, they are what the user meant to have read. */
static void tell_passed_over(const struct listing *listing, const struct passed_over *passed, const char *why,
                             bool is_worth_a_notice)
{
    char more[48] = "";
    if (passed->count > 1)
        snprintf(more, sizeof more, " and %zu more", passed->count - 1);
    struct gw_error err = { 0 };
    if (passed->count)
        gw_error_add(&err, "passed over \"%s\"%s: %s", passed->first, more, why);
    if (passed->count && !listing->files->bytes)
        gw_trace_report(listing->trace, &err);
    else if (passed->count && is_worth_a_notice)
        gw_trace_notice(listing->trace, "%s", err.text);
    free(passed->first);
}

static int compare_streams(const struct gw_data_file *a, const struct gw_data_file *b)
{
    const struct gw_channel *channel = a->first.channel;
    if (channel != b->first.channel)
        return GW_ORDER(channel ? channel->index : GW_NONE, b->first.channel ? b->first.channel->index : GW_NONE);
    if (a->first.cpu != b->first.cpu)
        return GW_ORDER(a->first.cpu, b->first.cpu);
    if (names_its_stream(channel))
        return GW_ORDER(a->first.instance, b->first.instance);
    return strcmp(base_name(a), base_name(b));
}

static int compare_files(const void *left, const void *right)
{
    const struct gw_data_file *a = left, *b = right;
    int order = compare_streams(a, b);
    order = order ? order : gw_data_file_order(a, b);
    return order ? order : strcmp(a->path, b->path);
}

/* `chan_1_1` is CPU 1 of "chan_1", or the second file of CPU 1 of "chan". The channel's other files tell which. */
static void name_channel(struct gw_data_file *files, size_t count)
{
    bool ends_in_cpu = true;
    size_t plain_len = 0;
    for (size_t i = 0; i < count; i++) {
        size_t len = strlen(base_name(&files[i]));
        ends_in_cpu &= gw_name_take_number(base_name(&files[i]), &len) == files[i].first.cpu &&
                       (!i || (len == plain_len && memcmp(base_name(&files[i]), base_name(files), len) == 0));
        plain_len = len;
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = base_name(&files[i]);
        size_t len = strlen(name);
        gw_name_take_number(name, &len);
        size_t shorter = len;
        if (!ends_in_cpu && gw_name_take_number(name, &shorter) == gw_data_file_number(&files[i]))
            len = shorter;
        files[i].channel_name = gw_strndup(name, len);
    }
}

/* Whether a file starts a stream. One with no packet does if it stands for a whole stream of a channel that has others,
 * and not for a part that a rotation left empty. Such files come last. */
static bool starts_stream(const struct gw_data_file *file, const struct gw_data_file *previous, struct gw_map *seen)
{
    const uint64_t channel = gw_hash_bytes(file->channel_name, strlen(file->channel_name));
    const uint64_t stream = gw_hash(channel, gw_data_file_number(file));
    if (previous && compare_streams(previous, file) == 0)
        return false;
    if (!file->first.channel)
        return gw_map_get(seen, channel) != GW_NONE && gw_map_get(seen, stream) == GW_NONE;
    gw_map_put(seen, channel, 0);
    gw_map_put(seen, stream, 0);
    return true;
}

/* Before 2.15, lttng-ust writes at least one packet for each CPU that the host can have. A snapshot need not. */
static bool writes_every_cpu(struct gw_trace *trace)
{
    const struct gw_trace_info *info = &gw_trace_decoder(trace)->metadata.schema.info;
    return gw_trace_is_lttng(info) && !gw_trace_may_be_kernel(info) && !info->is_snapshot && info->tracer_major == 2 &&
           info->tracer_minor < 15;
}

/* The list is sorted, and its channels are named. A CPU below one that has a stream must have one too. */
static void add_skipped_cpus(struct gw_data_files *files)
{
    for (size_t i = 0, count = files->list.len; i < count; i++) {
        const struct gw_data_file file = files->list.at[i], *previous = i ? &files->list.at[i - 1] : NULL;
        uint32_t cpu = previous && previous->first.channel == file.first.channel ? previous->first.cpu + 1 : 0;
        for (; file.first.channel && file.first.cpu < GW_CPUS_MAX && cpu < file.first.cpu &&
               files->list.len < count + GW_CPUS_MAX;
             cpu++) {
            char *path = gw_format("%.*s%s_%u", (int)(base_name(&file) - file.path), file.path, file.channel_name, cpu);
            *GW_PUSH(files->list) =
                (struct gw_data_file){ .path = path, .first.cpu = cpu, .channel_name = gw_strdup(file.channel_name) };
        }
    }
    qsort(files->list.at, files->list.len, sizeof *files->list.at, compare_files);
}

void gw_data_files_list(struct gw_data_files *files, const struct gw_found_trace *found, struct gw_trace *trace)
{
    *files = (struct gw_data_files){ 0 };
    struct listing listing = { .files = files, .trace = trace };
    for (size_t i = 0; i < found->folders.len; i++)
        add_folder(&listing, found->folders.at[i]);
    tell_passed_over(&listing, &listing.foreign, "left in the folder by another trace", true);
    tell_passed_over(&listing, &listing.unreadable, "no stream can be read there", false);
    struct gw_data_file *list = files->list.at;
    if (!list)
        return;
    qsort(list, files->list.len, sizeof *list, compare_files);
    for (size_t first = 0, end; first < files->list.len; first = end) {
        for (end = first + 1; end < files->list.len && list[first].first.channel; end++)
            if (list[end].first.channel != list[first].first.channel)
                break;
        name_channel(list + first, end - first);
    }
    if (writes_every_cpu(trace))
        add_skipped_cpus(files);
    struct gw_map seen = { 0 };
    for (struct gw_data_file *file = files->list.at; file < files->list.at + files->list.len; file++) {
        file->starts_stream = starts_stream(file, file > files->list.at ? file - 1 : NULL, &seen);
        /* An index says by itself whether the stream should have packets. */
        if (file->starts_stream && !file->first.channel && writes_every_cpu(trace) && !gw_index_exists(file->path))
            gw_trace_note_unobserved(trace, gw_data_file_number(file));
    }
    gw_map_fini(&seen);
}

void gw_data_files_fini(struct gw_data_files *files)
{
    for (size_t i = 0; i < files->list.len; i++) {
        free(files->list.at[i].path);
        free(files->list.at[i].channel_name);
    }
    free(files->list.at);
}
