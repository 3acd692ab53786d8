/* Who is at the other end of a TCP connection. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False unless the other end is a socket of this host that a process still has open. */
bool gw_peer_user(int fd, uid_t *user);
