#include "monitor/output/line_file.h"

#include "core/file.h"
#include "core/invariant.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_all(int fd, const char *bytes, size_t len, size_t *at)
{
    while (*at < len) {
        const ssize_t done = write(fd, bytes + *at, len - *at);
        if (done >= 0)
            *at += (size_t)done;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

int gw_line_file_open(struct gw_line_file *file)
{
    if (file->path) {
        const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (file->is_patient ? 0 : O_NONBLOCK);
        const int fd = open(file->path, flags, DEFFILEMODE);
        if (fd < 0)
            return errno;
        if (file->fd >= 0)
            close(file->fd);
        file->fd = fd;
        file->can_rotate = gw_rotation_applies(file->path);
    }
    struct stat status;
    struct gw_error ignored = { 0 };
    char last;
    file->is_regular = fstat(file->fd, &status) == 0 && S_ISREG(status.st_mode);
    file->is_torn = file->path && file->is_regular && status.st_size > 0 &&
                    gw_file_read(file->path, (uint64_t)status.st_size - 1, &last, 1, &ignored) == 0 && last != '\n';
    return 0;
}

int gw_line_file_close(struct gw_line_file *file)
{
    const int fault = file->path && file->fd >= 0 && close(file->fd) < 0 ? errno : 0;
    free(file->path);
    return fault;
}

static void change_file(struct gw_line_file *file, bool is_full)
{
    int fault = is_full ? gw_rotation_shift(&file->rotation, file->path) : 0;
    fault = fault ? fault : gw_line_file_open(file);
    if (!fault)
        return;
    gw_say("cannot %s \"%s\": %s; writing goes on in the old file, with no limit on its size until a SIGHUP",
           is_full ? "rotate" : "reopen", file->path, strerror(fault));
    file->can_rotate = false;
}

void gw_line_file_reopen(struct gw_line_file *file)
{
    if (file->path && file->fd >= 0)
        change_file(file, false);
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all, so one that is given up on does not end inside a line. */
static size_t room_for(const struct gw_line_file *file, const char *lines, size_t len)
{
    if (!file->is_regular && !file->is_patient)
        return gw_rotation_room(&(struct gw_rotation){ .bytes_max = PIPE_BUF }, 0, lines, len);
    /* Asked each time, since another program may have emptied the file. */
    const off_t file_bytes = file->can_rotate ? lseek(file->fd, 0, SEEK_END) : -1;
    return file_bytes < 0 ? len : gw_rotation_room(&file->rotation, (uint64_t)file_bytes, lines, len);
}

/* A full disk takes part of a line. By the next attempt the file may have been moved or emptied. */
static void take_back_half_line(const struct gw_line_file *file, const char *lines, size_t before, size_t *at)
{
    const char *end = memrchr(lines, '\n', *at);
    const size_t half = end ? *at - (size_t)(end + 1 - lines) : *at;
    if (half && half <= *at - before && file->path && file->is_regular &&
        ftruncate(file->fd, lseek(file->fd, 0, SEEK_END) - (off_t)half) == 0)
        *at -= half;
}

int gw_line_file_write(struct gw_line_file *file, const char *lines, size_t len, size_t *at)
{
    GW_ASSERT(*at < len && lines[len - 1] == '\n');
    int fault = file->fd < 0 ? gw_line_file_open(file) : 0;
    if (!fault && file->is_torn)
        fault = write_all(file->fd, "\n", 1, &(size_t){ 0 });
    if (fault)
        return fault;
    file->is_torn = false;
    const size_t room = room_for(file, lines + *at, len - *at), before = *at;
    if (!room)
        change_file(file, true);
    fault = write_all(file->fd, lines, *at + room, at);
    if (fault)
        take_back_half_line(file, lines, before, at);
    return fault;
}
