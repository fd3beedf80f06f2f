// Preloaded into syrinx to make the Nth change to its results go wrong.
//   CRASH_AT=N  kill -9 just before the Nth rename, sync, link or removal
//   FULL_AT=N   from the Nth write to a scratch file on, the disk is full
//   STALLS=N    the first N writes of over 100 kB to a scratch file take 2 seconds each
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int reached(const char *variable, atomic_int *count) {
    const char *limit = getenv(variable);
    return limit && ++*count >= atoi(limit);
}

static void step(void) {
    static atomic_int count;
    if (reached("CRASH_AT", &count)) raise(SIGKILL);
}

int rename(const char *from, const char *to) { step(); return REAL(rename)(from, to); }
int fsync(int file) { step(); return REAL(fsync)(file); }
int unlinkat(int folder, const char *path, int flags) { step(); return REAL(unlinkat)(folder, path, flags); }
int linkat(int a, const char *from, int b, const char *to, int flags) { step(); return REAL(linkat)(a, from, b, to, flags); }

ssize_t write(int file, const void *bytes, size_t length) {
    static atomic_int count, stalls;
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    int is_scratch = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.state/scratch/");
    if (is_scratch && length > 100000 && getenv("STALLS") && stalls++ < atoi(getenv("STALLS"))) sleep(2);
    if (is_scratch && reached("FULL_AT", &count)) {
        errno = ENOSPC;
        return -1;
    }
    return REAL(write)(file, bytes, length);
}
