/* Stands between the loader and the real driver and allocator: counts calls and live objects, fails the n-th call, and
 * makes the device look like another. Neither OpenCL nor malloc passes a user's pointer along, so its state is global.
 */
#ifndef TESTS_LOADER_SPY_H
#define TESTS_LOADER_SPY_H

#include <loader/opencl.h>

typedef enum {
#define X(name) CALL_##name,
  OPENCL_FUNCTIONS(X) OPENCL_OPTIONAL_FUNCTIONS(X)
#undef X
      CALL_COUNT
} Call;

/* 0 and NULL leave the truth. */
typedef struct {
  cl_device_type type;
  const char *name, *vendor, *version, *driver_version, *profile, *extensions;
  cl_uint nvidia_capability;
  cl_ulong max_allocation, global_memory, local_memory;
  size_t max_group_size, max_argument_bytes;
  size_t first_kernel_group_size; /* the limit of the next kernel that is asked about */
  cl_uint alignment_bits;
  bool unavailable;
} Disguise;

typedef struct {
  OpenCL real;
  Disguise disguise;
  cl_device_id disguised; /* the one device that wears it; NULL for all */
  const char *missing;    /* a function that the look-up does not find */

  int wrong_programs; /* so many of the next from source are miscompiled: their odd work-items repeat the even ones' */

  long calls[CALL_COUNT], total_calls, allocations;
  long live_objects, live_allocations;
  long waits; /* calls that block until the queue is done */
  long events, host_pointer_buffers, read_only_buffers;
  long misaligned_arguments; /* buffers on host memory that is not aligned to 64 bytes */
  cl_int batch_modifier;
  char build_options[64]; /* the latest */

  /* Counting from 1, the call or allocation that fails. */
  long failing_call, failing_allocation;
  const char *failing_function; /* or the next call of this one, such as "Finish" */
  cl_int failure;
  const char *failed; /* its name, once it has */
} Spy;

extern Spy spy;

void spy_reset(void);

/* Through this, a "binary" that starts with SPY_BINARY and goes on with source builds as that source, and one that
 * starts with SPY_BAD_BINARY is refused. */
gfb_function spy_lookup(const char *name, void *user);
#define SPY_BINARY "/* binary */\n#define N 8\n"
#define SPY_BAD_BINARY "/* bad binary */"

#endif
