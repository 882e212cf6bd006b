/* Files that appear whole or not at all, and together. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdbool.h>
#include <stdio.h>

void make_folder(const char *path); /* and its parents */

/* `fill` writes file number `index`, and returns false with errno set if it cannot. No path is touched until all the
 * files have been written. */
void write_files(char *const *paths, size_t count, bool (*fill)(FILE *file, size_t index, const void *user),
                 const void *user);

#endif
