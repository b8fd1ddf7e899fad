#include "array_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"

static const char SUFFIX[] = ".array";
static const size_t MAX_WRITE = (size_t)1 << 30; /* macOS refuses 2 GiB at once. */

static void name_of(const ktune_array_files *files, uint64_t number, char name[KTUNE_MAX_NAME]) {
    snprintf(name, KTUNE_MAX_NAME, "%s-host-%" PRIu64 "%s", files->session, number, SUFFIX);
}

static int write_all(int file, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, bytes + done, size - done < MAX_WRITE ? size - done : MAX_WRITE);
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) done += (size_t)written;
    }
    return 0;
}

ktune_error *ktune_write_array(ktune_array_files *files, ktune_value bytes, char name[KTUNE_MAX_NAME]) {
    name_of(files, files->written++, name);
    int file = openat(files->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int cause = file < 0 ? errno : write_all(file, bytes.as.bytes, bytes.size);
    if (file >= 0) close(file);
    if (!cause) return NULL;
    return ktune_fail("unavailable", "Cannot write an array of %zu bytes to the core's folder: %s.", bytes.size,
                      strerror(cause));
}

void ktune_discard_arrays(const ktune_array_files *files, uint64_t first) {
    char name[KTUNE_MAX_NAME];
    for (uint64_t number = first; number < files->written; number++) {
        name_of(files, number, name);
        unlinkat(files->folder, name, 0);
    }
}

static bool is_ours(const ktune_array_files *files, const char *name) {
    size_t length = strlen(name), suffix = sizeof SUFFIX - 1;
    return files->folder >= 0 && !strchr(name, '/') && strncmp(name, files->session, strlen(files->session)) == 0 &&
           length > suffix && strcmp(name + length - suffix, SUFFIX) == 0;
}

ktune_error *ktune_take_array(const ktune_array_files *files, const char *name, ktune_value *bytes) {
    if (!is_ours(files, name))
        return ktune_fail("protocol", "The core named the file '%.100s', which is no array of this session.", name);
    int file = openat(files->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    void *mapped = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0)
        mapped = status.st_size ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    int cause = errno;
    if (file >= 0) close(file);
    unlinkat(files->folder, name, 0);
    if (mapped == MAP_FAILED)
        return ktune_fail("protocol", "Cannot read the core's array %.100s: %s.", name, strerror(cause));
    *bytes = ktune_bytes(mapped, (size_t)status.st_size);
    return NULL;
}

void ktune_unmap_array(void *bytes) {
    const ktune_value *mapped = bytes;
    if (mapped->size) munmap((void *)mapped->as.bytes, mapped->size);
}
