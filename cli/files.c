#include "files.h"

#include "print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef _WIN32
#include <windows.h>
#define mkdir(path, mode) mkdir(path)
#define rename(from, to) (MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING) ? 0 : (errno = EACCES))
#define SEPARATORS "/\\"
#else
#define SEPARATORS "/"
#endif

enum { PATH_BYTES = 4096 };

/* On Windows, stat() fails for a path that ends in a separator. */
static bool is_folder(const char *path) {
#ifdef _WIN32
  DWORD attributes = GetFileAttributesA(path);
  return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
#else
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
#endif
}

void make_folder(const char *path) {
  char *prefix = allocate(strlen(path) + 1, 1);
  int cause = ENOTDIR;
  for (size_t i = 0; path[i]; i++) {
    prefix[i] = path[i];
    bool ends_a_name = !path[i + 1] || strchr(SEPARATORS, path[i + 1]);
    if (ends_a_name && mkdir(prefix, 0777) && errno != EEXIST && errno != ENOENT) cause = errno;
  }
  free(prefix);
  if (!is_folder(path)) die("cannot make the folder %s: %s", path, strerror(cause));
}

static const char *temporary_name(const char *path, char name[PATH_BYTES]) {
  if (snprintf(name, PATH_BYTES, "%s.%ld.tmp", path, (long)getpid()) >= PATH_BYTES) name[0] = 0;
  return name;
}

static _Noreturn void abandon(char *const *paths, size_t count, size_t failed, const char *cause) {
  char name[PATH_BYTES];
  for (size_t i = 0; i < count; i++) remove(temporary_name(paths[i], name));
  die("cannot write %s: %s", paths[failed], cause);
}

void write_files(char *const *paths, size_t count, bool (*fill)(FILE *file, size_t index, const void *user),
                 const void *user) {
  char name[PATH_BYTES];
  for (size_t i = 0; i < count; i++) {
    struct stat status;
    if (!stat(paths[i], &status) && !S_ISREG(status.st_mode)) abandon(paths, count, i, "it is not a regular file");
    FILE *file = fopen(temporary_name(paths[i], name), "wb");
    if (!file || !fill(file, i, user) || fclose(file)) abandon(paths, count, i, strerror(errno));
  }
  for (size_t i = 0; i < count; i++)
    if (rename(temporary_name(paths[i], name), paths[i])) abandon(paths, count, i, strerror(errno));
}
