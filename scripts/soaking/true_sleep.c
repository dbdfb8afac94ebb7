/* Loaded ahead of libfaketime. Its version 0.9.10 shifts monotonic deadlines even when told to leave that
   clock alone, and Python's time.sleep() then fails with EINVAL. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left) {
    return syscall(SYS_clock_nanosleep, clock, flags, until, left) ? errno : 0;
}
