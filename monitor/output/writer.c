#include "monitor/output/writer.h"

#include "core/file.h"
#include "core/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUEUE_BYTES_MAX (8u << 20)

static int write_all(struct gw_writer *writer, const char *bytes, size_t len)
{
    while (len) {
        const ssize_t done = write(writer->fd, bytes, len);
        if (done > 0) {
            writer->is_torn = bytes[done - 1] != '\n';
            bytes += done;
            len -= (size_t)done;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = writer->fd, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/* As after a crash, or a full disk. */
static bool ends_inside_a_line(int fd, const char *path)
{
    struct stat status;
    struct gw_error ignored = { 0 };
    char last;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
           gw_file_read(path, (uint64_t)status.st_size - 1, &last, 1, &ignored) == 0 && last != '\n';
}

/* Returns 0 or an errno. A file that was open stays so if this fails. */
static int open_file(struct gw_writer *writer)
{
    const int fd = open(writer->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;
    if (writer->fd >= 0)
        close(writer->fd);
    writer->fd = fd;
    writer->is_torn = ends_inside_a_line(fd, writer->path);
    writer->can_rotate = gw_rotation_applies(writer->path);
    return 0;
}

static void change_file(struct gw_writer *writer, bool is_full)
{
    int fault = is_full ? gw_rotation_shift(&writer->rotation, writer->path) : 0;
    fault = fault ? fault : open_file(writer);
    if (!fault)
        return;
    gw_say("cannot %s \"%s\": %s; writing goes on in the old file, with no limit on its size until a SIGHUP",
           is_full ? "rotate" : "reopen", writer->path, strerror(fault));
    writer->can_rotate = false;
}

static int write_rotating(struct gw_writer *writer, const char *lines, size_t len)
{
    int fault = 0;
    while (len && !fault) {
        /* Asked each time, since another program may have emptied the file. */
        const off_t file_bytes = writer->can_rotate ? lseek(writer->fd, 0, SEEK_END) : -1;
        const size_t room =
            file_bytes < 0 ? len : gw_rotation_room(&writer->rotation, (uint64_t)file_bytes, lines, len);
        if (!room)
            change_file(writer, true);
        fault = write_all(writer, lines, room);
        lines += room;
        len -= room;
    }
    return fault;
}

static void write_lines(struct gw_writer *writer, struct gw_text *lines)
{
    if (atomic_exchange(&writer->wants_reopening, false))
        change_file(writer, false);
    if (!lines->len)
        return;
    int fault = writer->is_torn ? write_all(writer, "\n", 1) : 0;
    fault = fault ? fault : write_rotating(writer, lines->at, lines->len);
    lines->len = 0;
    if (fault && !writer->fault && (fault != EPIPE || writer->fd != STDOUT_FILENO))
        gw_say("cannot write to %s: %s; records are dropped for as long as that lasts", writer->name, strerror(fault));
    if (fault)
        writer->fault = fault;
}

static void *write_in_background(void *arg)
{
    struct gw_writer *writer = arg;
    struct gw_text taken = { 0 };
    pthread_mutex_lock(&writer->lock);
    while (writer->queue.len || !writer->is_closing) {
        if (!writer->queue.len && !writer->wants_reopening) {
            pthread_cond_wait(&writer->changed, &writer->lock);
            continue;
        }
        const struct gw_text empty = taken;
        taken = writer->queue;
        writer->queue = empty;
        pthread_cond_signal(&writer->changed);
        pthread_mutex_unlock(&writer->lock);
        write_lines(writer, &taken);
        pthread_mutex_lock(&writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    free(taken.at);
    return NULL;
}

int gw_writer_open(struct gw_writer *writer, const char *path, bool in_background, struct gw_error *err)
{
    *writer = (struct gw_writer){ .fd = path ? -1 : STDOUT_FILENO,
                                  .path = path,

                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER };
    const int fault = path ? open_file(writer) : 0;
    if (fault)
        return GW_FAIL(err, "cannot append to \"%s\": %s", path, strerror(fault));
    writer->name = path ? path : "standard output";
    writer->is_terminal = isatty(writer->fd);
    writer->in_background = in_background && gw_thread_spawn(&writer->thread, write_in_background, writer) == 0;
    return 0;
}

void gw_writer_rotate(struct gw_writer *writer, struct gw_rotation rotation)
{
    writer->rotation = rotation;
}

void gw_writer_flush(struct gw_writer *writer)
{
    if (!writer->buffer.len)
        return;
    if (!writer->in_background) {
        if (writer->is_terminal)
            gw_clear_status();
        write_lines(writer, &writer->buffer);
        return;
    }
    pthread_mutex_lock(&writer->lock);
    while (writer->queue.len >= QUEUE_BYTES_MAX) {
        if (!writer->has_warned)
            gw_say("%s is not keeping up, so reading waits for it, and alerts may be late", writer->name);
        writer->has_warned = true;
        pthread_cond_wait(&writer->changed, &writer->lock);
    }
    gw_text_add(&writer->queue, writer->buffer.at, writer->buffer.len);
    writer->buffer.len = 0;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void gw_writer_reopen(struct gw_writer *writer)
{
    if (!writer->path)
        return;
    pthread_mutex_lock(&writer->lock);
    writer->wants_reopening = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

bool gw_writer_close(struct gw_writer *writer)
{
    if (!writer->name)
        return true;
    gw_writer_flush(writer);
    if (writer->in_background) {
        pthread_mutex_lock(&writer->lock);
        writer->is_closing = true;
        pthread_cond_signal(&writer->changed);
        pthread_mutex_unlock(&writer->lock);
        pthread_join(writer->thread, NULL);
    }
    if (writer->fd != STDOUT_FILENO && close(writer->fd) < 0 && !writer->fault) {
        writer->fault = errno;
        gw_say("cannot write to %s: %s", writer->name, strerror(errno));
    }
    free(writer->buffer.at);
    free(writer->queue.at);
    return !writer->fault;
}
