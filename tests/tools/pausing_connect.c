/* Preloaded, it stops a client of the session daemon between connecting and asking, for as long as the file that
 * GAPWATCH_PAUSE_FILE names exists. It writes to that file once it has stopped. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t len)
{
    const struct sockaddr_un *local = address.__sockaddr_un__;
    const char *path = getenv("GAPWATCH_PAUSE_FILE");
    const int rc = (int)syscall(SYS_connect, fd, local, len);
    if (rc < 0 || !path || local->sun_family != AF_UNIX || !strstr(local->sun_path, "client-lttng-sessiond"))
        return rc;
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return rc;
    if (write(file, "paused", strlen("paused")) > 0)
        while (access(path, F_OK) == 0)
            usleep(10000);
    close(file);
    return rc;
}
