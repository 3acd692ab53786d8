#include "transport/folder/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool is_remote(int fd)
{
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return true;
    const unsigned type = (unsigned)status.f_type;
    return type == NFS_SUPER_MAGIC || type == FUSE_SUPER_MAGIC || type == V9FS_MAGIC || type == CIFS_SUPER_MAGIC ||
           type == SMB2_SUPER_MAGIC || type == CEPH_SUPER_MAGIC;
}

/* The kernel refuses a read lease on a file that is open for writing. One that is granted ends with the close. */
enum gw_file_writer gw_file_writer_of(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? GW_FILE_WRITER_NONE : GW_FILE_WRITER_UNKNOWN;
    enum gw_file_writer writer = GW_FILE_WRITER_UNKNOWN;
    /* A writer that came in that instant would raise SIGIO, which is fatal. SIGURG is ignored. */
    if (!is_remote(fd) && fcntl(fd, F_SETSIG, SIGURG) == 0)
        writer = fcntl(fd, F_SETLEASE, F_RDLCK) == 0 ? GW_FILE_WRITER_NONE
                 : errno == EAGAIN                   ? GW_FILE_WRITER_OPEN
                                                     : writer;
    close(fd);
    return writer;
}
