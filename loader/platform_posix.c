#include "platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void gfbi_lock_init(Lock *lock) { pthread_mutex_init(lock, NULL); }
void gfbi_lock(Lock *lock) { pthread_mutex_lock(lock); }
void gfbi_unlock(Lock *lock) { pthread_mutex_unlock(lock); }
void gfbi_lock_destroy(Lock *lock) { pthread_mutex_destroy(lock); }

/* Without O_NONBLOCK, a named pipe would wait for its writer. */
int gfbi_open_file(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }
void gfbi_close_file(int fd) { close(fd); }

bool gfbi_file_size(int fd, uint64_t *size) {
  struct stat status;
  if (fstat(fd, &status)) return false;
  *size = (uint64_t)status.st_size;
  if (!S_ISREG(status.st_mode)) errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
  return S_ISREG(status.st_mode);
}

bool gfbi_read_file(int fd, uint64_t offset, void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
    if (count == 0) errno = EIO;
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += (size_t)count;
  }
  return true;
}

const void *gfbi_map_file(int fd, uint64_t offset, size_t size, Mapping *mapping) {
  size_t slack = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
  void *start = mmap(NULL, size + slack, PROT_READ, MAP_PRIVATE, fd, (off_t)(offset - slack));
  if (start == MAP_FAILED) return NULL;
  *mapping = (Mapping){start, size + slack};
  return (char *)start + slack;
}

void gfbi_unmap_file(Mapping *mapping) {
  if (mapping->start) munmap(mapping->start, mapping->size);
}

static void make_folders(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, 0777);
    *slash = '/';
  }
}

static bool write_all(int fd, const char *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = write(fd, data + done, size - done);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) done += (size_t)count;
  }
  return true;
}

bool gfbi_replace_file(const char *path, const void *data, size_t size) {
  char temporary[4096];
  int length = snprintf(temporary, sizeof temporary, "%s.%ld-%llx.tmp", path, (long)getpid(),
                        (unsigned long long)gfbi_clock_ns());
  if ((size_t)length >= sizeof temporary) return false;
  make_folders(temporary);
  int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0) return false;
  bool written = write_all(fd, data, size);
  written = !close(fd) && written && !rename(temporary, path);
  if (!written) unlink(temporary);
  return written;
}

static gfb_function as_function(void *address) {
  gfb_function function;
  memcpy(&function, &address, sizeof function);
  return function;
}

/* Google's libraries for phones and cars export no OpenCL: once enabled, they hand out its functions by name. */
gfb_function gfbi_find_function(const char *name, void *library) {
  void *(*hand_out)(const char *) = (void *(*)(const char *))as_function(dlsym(library, "loadOpenCLPointer"));
  return as_function(hand_out ? hand_out(name) : dlsym(library, name));
}

static void *open_if_opencl(const char *name) {
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (!library) return NULL;
  gfb_function enable = as_function(dlsym(library, "enableOpenCL"));
  if (enable) enable();
  if (gfbi_find_function("clEnqueueNDRangeKernel", library)) return library;
  dlclose(library);
  return NULL;
}

void *gfbi_open_opencl(void) {
  static const char *const names[] = {
      NULL, /* the process itself, since handles from the app belong to the library that it links or preloads */
      "libOpenCL.so.1",
      "libOpenCL-pixel.so",
      "libOpenCL-car.so",
      "libOpenCL.so",
      "libGLES_mali.so",
      sizeof(void *) == 8 ? "/vendor/lib64/egl/libGLES_mali.so" : "/vendor/lib/egl/libGLES_mali.so",
      "libmali.so",
      "libmali.so.1",
      "libPVROCL.so",
      "/System/Library/Frameworks/OpenCL.framework/OpenCL",
  };
  void *library = NULL;
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) library = open_if_opencl(names[i]);
  return library;
}

static bool forked; /* written only while a new child has its one thread */

static void note_fork(void) { forked = true; }
static void install_fork_handler(void) { pthread_atfork(NULL, NULL, note_fork); }

void gfbi_watch_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_fork_handler);
}

bool gfbi_was_forked(void) { return forked; }

uint64_t gfbi_clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}
