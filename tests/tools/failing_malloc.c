/* Preloaded, it fails one allocation of the program or of any library that it uses.
 *
 * GAPWATCH_FAIL_AT=N fails the Nth. With 0 none fails, and standard error gets a line for each: a hash of its callers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLERS 6

static long fail_at = -1;
static atomic_long count;
static _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void start(void)
{
    const char *text = getenv("GAPWATCH_FAIL_AT");
    fail_at = text ? strtol(text, NULL, 10) : -1;
}

static void print_callers(long number)
{
    void *callers[CALLERS];
    uintptr_t hash = 0;
    for (int i = backtrace(callers, CALLERS); i--;)
        hash = hash * 31 + (uintptr_t)callers[i];
    dprintf(STDERR_FILENO, "allocation %ld %jx\n", number, (uintmax_t)hash);
}

static bool fails(void)
{
    if (fail_at < 0 || is_inside)
        return false;
    const long number = ++count;
    is_inside = true;
    if (!fail_at)
        print_callers(number);
    is_inside = false;
    if (number == fail_at)
        errno = ENOMEM;
    return number == fail_at;
}

#define FAIL_OR_CALL(name, ...)         \
    static __typeof__(name) *next;      \
    if (!next)                          \
        next = dlsym(RTLD_NEXT, #name); \
    return fails() ? NULL : next(__VA_ARGS__)

void *malloc(size_t size)
{
    FAIL_OR_CALL(malloc, size);
}

void *calloc(size_t nmemb, size_t size)
{
    FAIL_OR_CALL(calloc, nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    FAIL_OR_CALL(realloc, ptr, size);
}

/* AddressSanitizer calls it for each new thread, and cannot go on without it. */
int pthread_getattr_np(pthread_t th, pthread_attr_t *attr)
{
    is_inside = true;
    __typeof__(pthread_getattr_np) *next = dlsym(RTLD_NEXT, "pthread_getattr_np");
    const int rc = next(th, attr);
    is_inside = false;
    return rc;
}
