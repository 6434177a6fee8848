/* An LD_PRELOAD library that models a power cut. Each fsync or fdatasync of a regular file copies
 * that file into $DURABLE_DIRECTORY, which therefore holds only the bytes that were synced. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

int fsync(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return -1;
    if (!S_ISREG(status.st_mode)) return 0;

    const char *directory = getenv("DURABLE_DIRECTORY");
    char link[64], source[PATH_MAX] = {0}, temporary[PATH_MAX], destination[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, source, sizeof source - 1) < 0) abort();
    snprintf(temporary, sizeof temporary, "%s/temporary", directory);
    snprintf(destination, sizeof destination, "%s%s", directory, strrchr(source, '/'));

    /* It reads the caller's descriptor: closing a second one would release SQLite's POSIX locks. */
    pthread_mutex_lock(&mutex);
    int output = open(temporary, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    off_t offset = 0;
    if (sendfile(output, descriptor, &offset, status.st_size) < 0) abort();
    if (close(output) != 0 || rename(temporary, destination) != 0) abort();
    pthread_mutex_unlock(&mutex);
    return 0;
}

/* A deletion counts as durable at once. SQLite deletes the rollback journal of a new database. */
int unlink(const char *path) {
    const char *slash = strrchr(path, '/');
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s/%s", getenv("DURABLE_DIRECTORY"), slash ? slash + 1 : path);
    unlinkat(AT_FDCWD, copy, 0);
    return unlinkat(AT_FDCWD, path, 0);
}

int fdatasync(int descriptor) { return fsync(descriptor); }
