/* The destinations on this machine that take a notice at once: standard error, the journal and syslog. */
#include "monitor/notify/destination.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void send_to_terminal(struct gw_destination *destination)
{
    struct gw_text line = { 0 };
    gw_notice_line(&line, destination->batch[0]);
    gw_say("%s", gw_text_string(&line));
    free(line.at);
    gw_destination_done(destination, GW_DELIVERED, NULL);
}

/* Returns 0 or an errno. A socket for each notice means that a restart of the daemon needs no handling. */
static int send_datagram(const char *path, const struct gw_text *datagram)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;
    const int fault =
        sendto(fd, datagram->at, datagram->len, 0, (const struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;
    close(fd);
    return fault;
}

static void send_to_log(struct gw_destination *destination)
{
    struct gw_text datagram = { 0 };
    struct gw_error err = { 0 };
    (destination->settings.type == GW_TO_JOURNAL ? gw_notice_journal : gw_notice_syslog)(&datagram,
                                                                                         destination->batch[0]);
    const int fault = send_datagram(destination->settings.target, &datagram);
    free(datagram.at);
    if (fault)
        gw_error_add(&err, "%s: %s", destination->settings.target, strerror(fault));
    gw_destination_done(destination, !fault ? GW_DELIVERED : fault == EMSGSIZE ? GW_REFUSED : GW_TRY_AGAIN, err.text);
}

const struct gw_carrier gw_terminal_carrier = { 1, 0, send_to_terminal };
const struct gw_carrier gw_datagram_carrier = { 1, 0, send_to_log };
