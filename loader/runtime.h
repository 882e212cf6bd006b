/* A bundle on a device. Programs, arenas, weights and the buffers of inputs and outputs belong to the runtime and are
 * made when first needed; a Binding ties them to the kernels of one shape set. */
#ifndef LOADER_RUNTIME_H
#define LOADER_RUNTIME_H

#include "bundle.h"
#include "opencl.h"

/* The arguments of one clEnqueueNDRangeKernel. Each unit has a kernel object of its own, so a run sets nothing
 * but the turns of loops. */
typedef struct {
  cl_kernel kernel;
  cl_uint dimensions;
  size_t global[3], local[3];
} Launch;

/* Sizes and all that follows from them. */
typedef struct {
  int64_t *dimensions, *formulas; /* the values of each, in one allocation */
} Sizes;

/* What arguments of kinds GFB_ARGUMENT_TENSOR and GFB_ARGUMENT_IMAGE get for a tensor; each is made when first needed.
 */
typedef struct {
  cl_mem part, image;
} TensorViews;

typedef struct {
  const Target *target; /* NULL until the shape set is first selected */
  const Workload *workload;
  const gfb_tensor *ports; /* at the present sizes: the bundle's own, or else these: */
  gfb_tensor *ranged_ports;
  Unit *ranged_units; /* the workload's, likewise; NULL without dimensions */
  Sizes sizes;
  int32_t *report_words; /* room for its workload's report */
  Launch *launches;      /* by unit */
  TensorViews *views;    /* by tensor */
  uint32_t code_kind, cached_programs, self_test;
  bool unchecked; /* it has been selected since its overflow flags were last read */
  char *report;
} Binding;

typedef struct {
  cl_program program;
  const Binding *maker;
  const gfb_file_code *code;
  bool cached;  /* it came from the cache */
  bool unsaved; /* it should go there */
} LoadedProgram;

typedef struct {
  cl_mem buffer;
  const Binding *maker;
} Slot;

typedef struct {
  cl_mem own, bound;
  cl_mem staging; /* what kernels use in place of a bound buffer that is misaligned; kept for the next such */
  bool staged;
  cl_mem bound_root; /* with the offset, where the bound buffer's memory lies */
  size_t bound_offset;
  cl_mem_flags bound_flags;
  uint64_t changed_at; /* the number of runs that there had been when the buffer in use last changed */
  bool filled;         /* an input's own buffer was set */
  bool stale;          /* the kernels do not point to the buffer in use */
} Port;

typedef struct {
  gfb_tensor info; /* at its present shape */
  cl_mem buffer;
  bool blank; /* all zeros, which may be taken at any shape */
} LiveState;

struct gfb_runtime {
  OpenCL cl;
  gfb_runtime_info info;
  gfb_bundle *bundle;
  gfb_devices *devices;
  uint64_t flags;
  uint32_t flush_every;
  char *target_name, *cache_dir;

  Binding *bindings, *selected; /* by shape set */
  LoadedProgram *programs;      /* as in the bundle */
  Slot *slots;
  Port *ports;
  LiveState *states;
  uint32_t *graph_shapes; /* by graph: which of its shape sets it last had, counted from its first */
  Sizes proposed;         /* while they are checked */
  uint8_t *small_inputs;  /* copies for the writes that gfb_enqueue_input() has not waited for */
  size_t small_input_bytes;
  struct SharedWeights *weights;
  cl_command_queue profiling_queue;
  char *device_report; /* a line for each device that was passed over */

  cl_event *awaited; /* the app's events that runs wait for, until they are seen to have completed */
  size_t awaited_count, awaited_capacity;

  cl_int turns[GFB_FILE_MAX_NESTING]; /* of the loops that are being enqueued, the outermost first */
  const Binding *reporter;            /* the last run's, until its report has been read and found good; or NULL */

  uint64_t runs;
  uint64_t next_key; /* of the next run that draws random numbers */
  bool ready;        /* nothing has changed since the last run was checked */
  bool state_moved;  /* the sizes have yet to follow the states */
  bool staging;      /* a port is staged */
  bool cache_due;    /* a program is unsaved */
  gfb_error lost;    /* the failure that ended it, if any */
};

/* select.c */
void gfbi_release_binding(gfb_runtime *runtime, Binding *binding);
gfb_status gfbi_bind_shape(gfb_runtime *runtime, uint32_t shape, gfb_error *error); /* unless it is ready */
/* Readies the other shape sets of a bundle with ranges or states, so that no change of size builds anything. */
gfb_status gfbi_bind_all_shapes(gfb_runtime *runtime, gfb_error *error);
/* Adds a line to the binding's report. `code` is NULL when the whole target was passed over. */
gfb_status gfbi_report(Binding *binding, const Target *target, const gfb_file_code *code, const char *reason,
                       gfb_error *error);
gfb_status gfbi_report_device(gfb_runtime *runtime, const gfb_device *device, const char *reason, gfb_error *error);

/* programs.c */
/* The binary for the runtime's device, with `room` more bytes after it, for the caller to free; or NULL and a size of
 * 0. */
gfb_status gfbi_fetch_binary(const gfb_runtime *runtime, cl_program program, size_t room, uint8_t **binary,
                             size_t *size, gfb_error *error);
gfb_status gfbi_make_kernels(gfb_runtime *runtime, Binding *binding, gfb_error *error);

/* cache.c. None fails: without an entry, the first returns NULL; else the binary, for the caller to free. */
uint8_t *gfbi_read_cache(const gfb_runtime *runtime, const Program *program, const gfb_file_code *code, size_t *size);
void gfbi_write_cache(gfb_runtime *runtime);

/* Of the self-test, for a target as built from that kind of code. The numbers are stored. */
typedef enum { VERDICT_NONE = 0, VERDICT_PASSED = 1, VERDICT_FAILED = 2 } Verdict;
Verdict gfbi_read_verdict(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind);
void gfbi_write_verdict(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind,
                        Verdict verdict);

/* self_test.c. The first spares building a target that failed before; the second is for one that is ready to run. */
gfb_status gfbi_refuse_known_failure(const gfb_runtime *runtime, const Target *target, uint32_t shape,
                                     uint32_t code_kind, gfb_error *error);
gfb_status gfbi_self_test(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error);

/* sizes.c */
gfb_status gfbi_allocate_sizes(const gfb_bundle *bundle, Sizes *sizes, gfb_error *error); /* free `dimensions` */
/* Gives a binding that has just got its kernels its ports, at the initial sizes. */
gfb_status gfbi_start_sizes(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error);

static inline gfb_status follow_states(gfb_runtime *runtime, gfb_error *error) {
  return runtime->state_moved ? gfb_set_sizes(runtime, NULL, 0, error) : GFB_OK;
}

/* counts.c */
void gfbi_forget_counts(gfb_runtime *runtime); /* puts the counted axes of the outputs back to their bounds */
gfb_status gfbi_learn_counts(gfb_runtime *runtime, gfb_error *error); /* waits for the last run, if it has a report */

/* state.c */
gfb_status gfbi_clear_states(gfb_runtime *runtime, gfb_error *error); /* and makes their buffers, the first time */
void gfbi_release_states(gfb_runtime *runtime);
/* Puts those that follow a state into `sizes`, by dimension. `given` are the app's, which must not differ. */
gfb_status gfbi_sizes_of_states(const gfb_runtime *runtime, const gfb_size *given, uint32_t count, int64_t *sizes,
                                gfb_error *error);
void gfbi_size_blank_states(gfb_runtime *runtime);                          /* once the sizes are set */
gfb_status gfbi_check_states(const gfb_runtime *runtime, gfb_error *error); /* before a run */
void gfbi_advance_states(gfb_runtime *runtime);                             /* after it */

/* random.c */
gfb_status gfbi_enqueue_random_key(gfb_runtime *runtime, cl_command_queue queue, gfb_error *error);

/* weights.c */
gfb_status gfbi_weights_buffer(gfb_runtime *runtime, uint32_t section, cl_mem *buffer, gfb_error *error);
void gfbi_release_weights(gfb_runtime *runtime);

/* buffers.c */
gfb_status gfbi_create_buffer(gfb_runtime *runtime, cl_mem_flags flags, uint64_t size, const void *host, cl_mem *buffer,
                              gfb_error *error);
gfb_status gfbi_create_port_buffer(gfb_runtime *runtime, uint32_t number, cl_mem *buffer, gfb_error *error);
gfb_status gfbi_locate_tensor(gfb_runtime *runtime, const Binding *binding, const gfb_tensor *tensor, cl_mem *buffer,
                              size_t *offset, gfb_error *error); /* a weight, or one in an arena */
gfb_status gfbi_make_buffers(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error);

/* images.c: for a tensor that lies at `offset` of `buffer`. */
gfb_status gfbi_create_image(gfb_runtime *runtime, const gfb_tensor *tensor, cl_mem buffer, size_t offset,
                             cl_mem *image, gfb_error *error);

/* overflow.c: reads and lowers a binding's flags, and sets *first, if it is NULL, to the first that was up. */
gfb_status gfbi_take_overflows(gfb_runtime *runtime, const Binding *binding, const OverflowFlag **first,
                               gfb_error *error);

/* ports.c */
gfb_status gfbi_check_host_buffer(const gfb_tensor *tensor, const void *data, size_t size, gfb_error *error);
gfb_status gfbi_read_buffer(gfb_runtime *runtime, cl_mem buffer, size_t offset, void *data, size_t size,
                            gfb_error *error);
gfb_status gfbi_write_buffer(gfb_runtime *runtime, cl_mem buffer, size_t offset, const void *data, size_t size,
                             gfb_error *error);
void gfbi_reset_ports(gfb_runtime *runtime);
gfb_status gfbi_connect_ports(gfb_runtime *runtime, gfb_error *error);
void gfbi_release_ports(gfb_runtime *runtime);
void gfbi_forget_outputs(gfb_runtime *runtime); /* they cannot be read until the next run */
/* Enqueues the copies to the staged inputs, or from the staged outputs. */
gfb_status gfbi_copy_staged(gfb_runtime *runtime, gfb_place place, cl_command_queue queue, gfb_error *error);

/* queue.c */
gfb_status gfbi_check_usable(const gfb_runtime *runtime, gfb_error *error);
/* Gives the status for the `code` of a call on the queue. Any failure but a lack of memory loses the device. */
gfb_status gfbi_check_queue(gfb_runtime *runtime, cl_int code, const char *function, gfb_error *error);
/* Makes the queue wait for the app's events. */
gfb_status gfbi_await(gfb_runtime *runtime, uint32_t count, const cl_event *events, gfb_error *error);
/* Loses the device if one of those events has failed. */
gfb_status gfbi_check_awaited(gfb_runtime *runtime, gfb_error *error);
/* Where a command is to store its event, which is mostly NULL for nowhere. */
cl_event *gfbi_command_event(gfb_runtime *runtime);
void gfbi_release_awaited(gfb_runtime *runtime);

/* run.c */
gfb_status gfbi_enqueue_unit(gfb_runtime *runtime, const Binding *binding, uint32_t id, cl_command_queue queue,
                             cl_event *event, gfb_error *error);
/* Readies the kernels and the profiling queue, and waits for the runtime's own. */
gfb_status gfbi_start_profiling(gfb_runtime *runtime, gfb_error *error);
gfb_status gfbi_read_times(const OpenCL *cl, cl_event event, uint64_t *start, uint64_t *end, gfb_error *error);
/* Waits for it, and counts as no run. */
gfb_status gfbi_run_stage(gfb_runtime *runtime, const Binding *binding, gfb_stage stage, gfb_error *error);

#define FAIL_FORKED(error, status)                                                                                     \
  FAIL(error, status, "%s",                                                                                            \
       "this process was forked after OpenCL had started, which drivers do not survive; fork before the first "        \
       "runtime or list of devices, or start the child with exec")

/* CL() for a call on the runtime's queue. */
#define CL_QUEUE(runtime, error, name, ...) gfbi_check_queue(runtime, (runtime)->cl.name(__VA_ARGS__), #name, error)

/* CL_QUEUE() for one that waits. A failed event is looked for before it, as a driver may then wait forever, and after
 * it, as a driver may report success for commands that it dropped. */
#define TRY_BLOCKING(runtime, error, name, ...)                                                                        \
  do {                                                                                                                 \
    TRY(gfbi_check_awaited(runtime, error));                                                                           \
    TRY(CL_QUEUE(runtime, error, name, __VA_ARGS__));                                                                  \
    (runtime)->small_input_bytes = 0;                                                                                  \
    TRY(gfbi_check_awaited(runtime, error));                                                                           \
  } while (0)

static inline cl_mem port_buffer(const Port *port) { return port->bound ? port->bound : port->own; }

#endif
