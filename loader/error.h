/* How the loader reports a failure. Names with external linkage that are not public start with gfbi_, so that the
 * static library can meet no name of the app's. */
#ifndef LOADER_ERROR_H
#define LOADER_ERROR_H

#include <gpufuse/gpufuse.h>
#include <inttypes.h>
#include <stdbool.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define GFBI_PRINTF(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#elif defined(__GNUC__)
#define GFBI_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#else
#define GFBI_PRINTF(index)
#endif

/* Both take a NULL error. Control characters become '?', and what does not fit is cut off. */
void gfbi_set_error(gfb_error *error, gfb_status status, const char *format, ...) GFBI_PRINTF(3);
void gfbi_extend_error(gfb_error *error, const char *format, ...) GFBI_PRINTF(2);

#define FAIL(error, status, ...) (gfbi_set_error(error, status, __VA_ARGS__), status)
#define FAIL_MEMORY(error) FAIL(error, GFB_ERROR_HOST_MEMORY, "out of host memory")
#define FAIL_NULL(error) FAIL(error, GFB_ERROR_ARGUMENT, "%s was given a null pointer", __func__)

#define TRY(call)                                                                                                      \
  do {                                                                                                                 \
    gfb_status tried = (call);                                                                                         \
    if (tried) return tried;                                                                                           \
  } while (0)

/* As opposed to a driver's, which says nothing of other drivers. */
static inline bool is_own_lack_of_memory(const gfb_error *error) {
  return error->status == GFB_ERROR_HOST_MEMORY && !error->driver_code;
}

/* Copies the app's options, which may be NULL or of an earlier or later release, into `size` bytes of ours. */
gfb_status gfbi_read_options(void *ours, size_t size, const void *theirs, gfb_error *error);

#endif
