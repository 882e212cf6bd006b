/* All that the loader asks of the operating system. Paths are UTF-8, and a failure leaves its cause in errno. */
#ifndef LOADER_PLATFORM_H
#define LOADER_PLATFORM_H

#include <gpufuse/gpufuse.h>
#include <stdbool.h>

#ifdef _WIN32
typedef void *Lock; /* an SRWLOCK */
#else
#include <pthread.h>
typedef pthread_mutex_t Lock;
#endif

void gfbi_lock_init(Lock *lock);
void gfbi_lock(Lock *lock);
void gfbi_unlock(Lock *lock);
void gfbi_lock_destroy(Lock *lock);

int gfbi_open_file(const char *path); /* for reading; -1 on failure */
void gfbi_close_file(int fd);
bool gfbi_file_size(int fd, uint64_t *size); /* fails for all but a regular file */
bool gfbi_read_file(int fd, uint64_t offset, void *data, size_t size);

typedef struct {
  void *start;
  size_t size;
} Mapping;

/* Returns the address of the byte at `offset`, or NULL. The mapping outlives the descriptor. */
const void *gfbi_map_file(int fd, uint64_t offset, size_t size, Mapping *mapping);
void gfbi_unmap_file(Mapping *mapping); /* takes a zeroed one too */

/* Makes the folders that lead to `path`, then writes it so that no reader sees a part. */
bool gfbi_replace_file(const char *path, const void *data, size_t size);

/* The system's OpenCL library, or NULL. It is never closed, as drivers leave threads and exit handlers behind. */
void *gfbi_open_opencl(void);
gfb_function gfbi_find_function(const char *name, void *library);

/* A driver's threads do not survive fork(), so a child that used the driver would wait for them forever. After a call
 * of the first, the second is true in every process forked from this one. */
void gfbi_watch_forks(void);
bool gfbi_was_forked(void);

uint64_t gfbi_clock_ns(void);

#endif
