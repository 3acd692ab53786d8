/* Makes threads late for five known reasons, one after the other. It needs root and two CPUs.
 *
 *   control  is woken while `hog`, which has a higher priority, has its CPU
 *   waiter   wants a lock that `holder` keeps while it computes
 *   sink     reads what `source` computes and then sends through `relay-1` and `relay-2`, over three pipes
 *   sleeper  sleeps on a timer, while `bystander` computes on its CPU
 *   server   is woken by the first packet of a flood, whose rest its CPU delivers in the same soft interrupt
 *
 * The waiter marks each turn as a job of the demo's pool, so the model `worker` has slow instances. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/workloads/pool_events.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/udp.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define PORT 7000
#define SOCKETS 40
#define SEGMENTS 60

struct actor {
    const char *name;
    int cpu, priority; /* A real-time priority, or 0. */
    void (*act)(void);
    pthread_t thread;
};

static pthread_barrier_t ready;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int pipes[3][2], poller;

static void must(bool has_worked, const char *what)
{
    if (!has_worked)
        err(1, "%s", what);
}

static void nap(long ms)
{
    nanosleep(&(struct timespec){ 0, ms * 1000000 }, NULL);
}

/* It counts, since in an emulator reading the clock can be a system call. */
static void compute(long millions)
{
    for (volatile long i = 0; i < millions * 1000000; i++)
        continue;
}

static void hog(void)
{
    nap(12);
    compute(4);
}

static void control(void)
{
    for (int i = 0; i < 8; i++)
        nap(5);
}

static void holder(void)
{
    nap(5);
    pthread_mutex_lock(&lock);
    compute(8);
    pthread_mutex_unlock(&lock);
}

static void waiter(void)
{
    for (long job = 0; job < 8; job++) {
        lttng_ust_tracepoint(pool, job_start, job);
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
        lttng_ust_tracepoint(pool, job_end, job, 0);
        nap(3);
    }
}

static void pass(int from, int to)
{
    char byte = 0;
    must(from < 0 || read(pipes[from][0], &byte, 1) == 1, "read");
    must(to < 0 || write(pipes[to][1], &byte, 1) == 1, "write");
}

static void source(void)
{
    compute(10);
    pass(-1, 0);
}

static void relay_1(void)
{
    pass(0, 1);
}

static void relay_2(void)
{
    pass(1, 2);
}

static void sink(void)
{
    pass(2, -1);
}

static void sleeper(void)
{
    nap(20);
}

static void bystander(void)
{
    compute(12);
}

static struct sockaddr_in address(const char *host)
{
    return (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(PORT), .sin_addr.s_addr = inet_addr(host) };
}

static void listen_to_flood(void)
{
    const struct sockaddr_in any = address("0.0.0.0");
    poller = epoll_create1(0);
    for (int i = 0; i < SOCKETS; i++) {
        const int fd = socket(AF_INET, SOCK_DGRAM, 0);
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
        must(bind(fd, (const struct sockaddr *)&any, sizeof any) == 0, "bind");
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
    }
}

static void server(void)
{
    must(epoll_wait(poller, &(struct epoll_event){ 0 }, 1, -1) == 1, "epoll_wait");
}

/* One call sends many broadcasts on loopback, and each is delivered to every socket. */
static void flooder(void)
{
    static const char bytes[SEGMENTS];
    const struct sockaddr_in all = address("127.255.255.255");
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &(int){ 1 }, sizeof(int));
    setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){ 1 }, sizeof(int));
    nap(5);
    must(sendto(fd, bytes, sizeof bytes, 0, (const struct sockaddr *)&all, sizeof all) > 0, "sendto");
}

static void *start(void *arg)
{
    const struct actor *actor = arg;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)actor->cpu, &cpus);
    pthread_setname_np(pthread_self(), actor->name);
    must(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
    must(sched_setscheduler(0, actor->priority ? SCHED_FIFO : SCHED_OTHER, &(struct sched_param){ actor->priority }) ==
             0,
         "sched_setscheduler");
    pthread_barrier_wait(&ready);
    actor->act();
    return NULL;
}

static void play(struct actor *actors, unsigned count)
{
    pthread_barrier_init(&ready, NULL, count);
    for (unsigned i = 0; i < count; i++)
        must(pthread_create(&actors[i].thread, NULL, start, &actors[i]) == 0, "pthread_create");
    for (unsigned i = 0; i < count; i++)
        pthread_join(actors[i].thread, NULL);
    pthread_barrier_destroy(&ready);
}

#define PLAY(...) play((struct actor[]){ __VA_ARGS__ }, sizeof((struct actor[]){ __VA_ARGS__ }) / sizeof(struct actor))

int main(void)
{
    for (int i = 0; i < 3; i++)
        must(pipe(pipes[i]) == 0, "pipe");
    listen_to_flood();
    PLAY({ "hog", 1, 90, hog }, { "control", 1, 50, control });
    PLAY({ "holder", 0, 10, holder }, { "waiter", 1, 10, waiter });
    PLAY({ "source", 0, 10, source }, { "relay-1", 1, 10, relay_1 }, { "relay-2", 1, 10, relay_2 },
         { "sink", 1, 10, sink });
    PLAY({ "sleeper", 1, 10, sleeper }, { "bystander", 1, 0, bystander });
    PLAY({ "server", 1, 50, server }, { "flooder", 1, 0, flooder });
    return 0;
}
