#include "monitor/web/peer.h"

#include "monitor/web/settings.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>
#include <unistd.h>

static void copy_end(const union gw_address *address, __be32 host[4], __be16 *port)
{
    if (address->any.sa_family == AF_INET6)
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    else
        host[0] = address->v4.sin_addr.s_addr;
    *port = address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port;
}

bool gw_peer_user(int fd, uid_t *user)
{
    union gw_address ours = { 0 }, theirs = { 0 };
    if (getsockname(fd, &ours.any, &(socklen_t){ sizeof ours }) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){ sizeof theirs }) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = { { .nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
                   { .sdiag_family = (uint8_t)theirs.any.sa_family,
                     .sdiag_protocol = IPPROTO_TCP,
                     .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } };
    copy_end(&theirs, question.body.id.idiag_src, &question.body.id.idiag_sport);
    copy_end(&ours, question.body.id.idiag_dst, &question.body.id.idiag_dport);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = { 0 };
    const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    const bool is_answered = send(kernel, &question, sizeof question, 0) == sizeof question &&
                             recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                             answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    *user = answer.body.idiag_uid;
    /* With no such connection the kernel gives a listener on that port. A closed socket has no inode, and is root's. */
    return is_answered && answer.body.id.idiag_dport == question.body.id.idiag_dport && answer.body.idiag_inode;
}
