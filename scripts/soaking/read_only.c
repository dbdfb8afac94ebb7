/* Linux will not remount a disk read-only under open files, as it does by itself after an error. So the soak
   mounts a read-only view over $SOAK_DISK, and this makes SQLite's writes to its open files fail too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int is_read_only(int fd) {
    const char *path = getenv("SOAK_DISK");
    struct statvfs mount;
    struct stat disk, file;
    return path && statvfs(path, &mount) == 0 && mount.f_flag & ST_RDONLY && stat(path, &disk) == 0 &&
           fstat(fd, &file) == 0 && file.st_dev == disk.st_dev;
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    if (is_read_only(fd)) {
        errno = EROFS;
        return -1;
    }
    return ((ssize_t(*)(int, const void *, size_t, off64_t))dlsym(RTLD_NEXT, "pwrite64"))(fd, data, size, offset);
}
