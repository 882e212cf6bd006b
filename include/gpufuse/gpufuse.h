/* The gpufuse loader: runs a bundle that gpufusec compiled, on an OpenCL device.
 *
 *     gfb_bundle_open("net.gfb", NULL, &bundle, &error);
 *     gfb_runtime_create(bundle, NULL, &runtime, &error);
 *     gfb_set_input(runtime, "image", pixels, sizeof pixels, &error);
 *     gfb_run(runtime, &error);
 *     gfb_get_output(runtime, "logits", logits, sizeof logits, &error);
 *
 * The header goes from simple to advanced; parts 1 and 2 are all that most apps need. These rules hold throughout:
 *
 * Errors     A call that can fail returns a status, and on failure also fills `error` unless that is NULL. It first
 *            sets the handle that it would return to NULL. The loader never prints and never exits.
 * Ownership  What you open or create, you close or release; those calls take NULL too. Arguments are not kept past
 *            the call unless its comment says so. A returned `const` pointer lives as long as the handle it came from.
 * Threads    Any number of threads may share a bundle or a device list. A runtime serves one thread at a time, so give
 *            each thread its own. A process that was forked after the first runtime or device list gets errors.
 * Growth     Options begin with their own size: zero them, set `size` to their sizeof, then set what you need. NULL
 *            means all defaults. The structures that the loader returns may gain fields at their end and enumerations
 *            may gain values, so never step from one such structure to the next by pointer arithmetic.
 * Text       Paths and names are UTF-8. Names come from the model and may hold any character.
 * Trust      A bundle holds native code. The loader's checks catch damage; they are no sandbox. */
#ifndef GPUFUSE_GPUFUSE_H
#define GPUFUSE_GPUFUSE_H

#include <stddef.h>
#include <stdint.h>

#if defined(GFB_BUILDING_SHARED) && defined(_WIN32)
#define GFB_API __declspec(dllexport)
#elif defined(GFB_BUILDING_SHARED)
#define GFB_API __attribute__((visibility("default")))
#else
#define GFB_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- 1. Running a bundle ---- */

typedef enum gfb_status {
  GFB_OK = 0,
  GFB_ERROR_ARGUMENT = 1,      /* the call itself is wrong: a name, a size, an option, the order of calls */
  GFB_ERROR_FILE = 2,          /* the file cannot be opened or read */
  GFB_ERROR_DAMAGED = 3,       /* not a bundle, or a truncated or altered one */
  GFB_ERROR_TOO_NEW = 4,       /* the bundle or the options need a later loader */
  GFB_ERROR_HOST_MEMORY = 5,   /* an allocation failed, ours or the driver's */
  GFB_ERROR_NO_DEVICE = 6,     /* no OpenCL driver, no device, or not the one asked for */
  GFB_ERROR_NO_TARGET = 7,     /* nothing in the bundle runs on the device */
  GFB_ERROR_DEVICE_MEMORY = 8, /* the model does not fit the device */
  GFB_ERROR_DRIVER = 9,        /* an OpenCL call failed */
  GFB_ERROR_DEVICE_LOST = 10,  /* a launch, copy or wait failed; the runtime now answers so until it is released */
  GFB_ERROR_OVERFLOW = 11,     /* from gfb_check_overflow() alone; the runtime is unharmed */
  GFB_ERROR_SELF_TEST = 12,    /* the driver gave wrong answers to the bundle's self-test */
  GFB_ERROR_STATE_FULL = 13,   /* a cache is longer than a run can take; the state is whole */
  GFB_ERROR_DATA_SIZE = 14 /* the last run's data gave a size past a bound, or unfit for a node; it has no outputs */
} gfb_status;

/* Yours to allocate; its size never changes. */
typedef struct gfb_error {
  gfb_status status;
  int32_t driver_code; /* OpenCL's own error code, or 0 */
  char message[1016];  /* a sentence without its full stop, free of control characters */
} gfb_error;

typedef struct gfb_bundle gfb_bundle;
typedef struct gfb_runtime gfb_runtime;
typedef struct gfb_bundle_options gfb_bundle_options;   /* part 4 */
typedef struct gfb_runtime_options gfb_runtime_options; /* part 4 */

/* The loader's release, such as "0.1.0". */
GFB_API const char *gfb_version(void);

/* Maps the file and checks every section. Needs no OpenCL. The file may be deleted or renamed over while it is open,
 * but not written in place; GFB_OPEN_COPY lifts that rule. */
GFB_API gfb_status gfb_bundle_open(const char *path, const gfb_bundle_options *options, gfb_bundle **bundle,
                                   gfb_error *error);

/* A runtime keeps its bundle alive, so the two may be given up in either order. */
GFB_API void gfb_bundle_close(gfb_bundle *bundle);

/* Picks a device and a target, builds the programs, uploads the weights, and runs the Prepare stage and any self-test
 * that is due. Blocks until done. If that fails on one device, it goes on to the next that the options allow. */
GFB_API gfb_status gfb_runtime_create(gfb_bundle *bundle, const gfb_runtime_options *options, gfb_runtime **runtime,
                                      gfb_error *error);

/* Waits for the runtime's queue first. */
GFB_API void gfb_runtime_release(gfb_runtime *runtime);

/* Waits for earlier runs and copies, so `data` is free on return. `size` must be the tensor's size in bytes; elements
 * lie in the graph's own type, row-major. An input keeps its value across runs. */
GFB_API gfb_status gfb_set_input(gfb_runtime *runtime, const char *name, const void *data, size_t size,
                                 gfb_error *error);

/* The same, but it does not wait for an input of up to 16 KB, which it copies; except once in every 64 KB or so that
 * are enqueued with no wait between them. */
GFB_API gfb_status gfb_enqueue_input(gfb_runtime *runtime, const char *name, const void *data, size_t size,
                                     gfb_error *error);

/* Enqueues one run and returns: no allocation, no look-up, no wait. Each input that the graph reads must have been set
 * or bound. */
GFB_API gfb_status gfb_run(gfb_runtime *runtime, gfb_error *error);

/* Waits for the last run and copies one of its outputs. `size` must be the tensor's size in bytes. */
GFB_API gfb_status gfb_get_output(gfb_runtime *runtime, const char *name, void *data, size_t size, gfb_error *error);

/* Waits for everything in the runtime's queue. Where the data decides sizes, gfb_runtime_output() then gives those of
 * the last run; or the answer is GFB_ERROR_DATA_SIZE, here and from gfb_get_output(), until the next run. */
GFB_API gfb_status gfb_wait(gfb_runtime *runtime, gfb_error *error);

/* Waits for the runs so far, and answers GFB_ERROR_OVERFLOW if a finite value was too large for a float16 in any of
 * them since the last call; their outputs may then be wrong. The message names the first such launch and its nodes, and
 * `*launch` is that launch's name, or else NULL; `launch` may be NULL. It reads four bytes from the device, and does
 * nothing at all where no launch can overflow. */
GFB_API gfb_status gfb_check_overflow(gfb_runtime *runtime, const char **launch, gfb_error *error);

/* ---- 2. The model, its inputs and outputs, its shapes, its graphs and its state ---- */

/* The numbers are those of ONNX's TensorProto.DataType. A bool is one byte, 0 or 1. */
typedef enum gfb_type {
  GFB_FLOAT32 = 1,
  GFB_UINT8 = 2,
  GFB_INT8 = 3,
  GFB_UINT16 = 4,
  GFB_INT16 = 5,
  GFB_INT32 = 6,
  GFB_INT64 = 7,
  GFB_BOOL = 9,
  GFB_FLOAT16 = 10,
  GFB_FLOAT64 = 11,
  GFB_UINT32 = 12,
  GFB_UINT64 = 13
} gfb_type;

GFB_API const char *gfb_type_name(uint32_t type); /* "float32"; "unknown" for any other number */
GFB_API size_t gfb_type_size(uint32_t type);      /* bytes an element; 0 for any other number */

typedef enum gfb_place {
  GFB_PLACE_INPUT = 0,
  GFB_PLACE_OUTPUT = 1,
  GFB_PLACE_WEIGHT = 2,
  GFB_PLACE_ARENA = 3,
  GFB_PLACE_STATE = 4
} gfb_place;

#define GFB_MAX_RANK 12

typedef struct gfb_tensor {
  const char *name;
  uint32_t type; /* a gfb_type */
  uint32_t rank;
  int64_t dims[GFB_MAX_RANK];
  uint64_t size;   /* bytes; may be 0 */
  uint32_t place;  /* a gfb_place */
  uint32_t index;  /* which input, output, stored weight, arena or state */
  uint64_t offset; /* bytes into its arena */
  /* Of an input or an output. NULL for a fixed axis; for a ranged one its dimension's name, or a formula of such. */
  const char *axis_names[GFB_MAX_RANK];
} gfb_tensor;

typedef struct gfb_model {
  const char *name;
  const char *producer; /* the compiler and its release */
  uint64_t fingerprint; /* of the source model, whatever the targets and options */
  uint64_t file_size;
  uint32_t format_version;
  uint32_t input_count, output_count; /* of the first graph */
  uint32_t shape_count;               /* compiled sets of input shapes, numbered from 0; at least 1 */
  uint32_t property_count, target_count, section_count;
  uint32_t self_test_count; /* how many of the shape sets have a self-test */
  uint32_t dimension_count; /* 0 unless some size is set at run time; see gfb_set_sizes() */
  uint32_t graph_count;     /* at least 1 */
  uint32_t state_count;
} gfb_model;

/* One entry of the model's metadata_props. */
typedef struct gfb_property {
  const char *key, *value;
} gfb_property;

/* None of these blocks or allocates. Each returns NULL for an index past the end or an unknown key. */
GFB_API const gfb_model *gfb_bundle_model(const gfb_bundle *bundle);
GFB_API const gfb_tensor *gfb_bundle_input(const gfb_bundle *bundle, uint32_t shape, uint32_t index);
GFB_API const gfb_tensor *gfb_bundle_output(const gfb_bundle *bundle, uint32_t shape, uint32_t index);
GFB_API const gfb_property *gfb_bundle_property(const gfb_bundle *bundle, uint32_t index);
GFB_API const char *gfb_bundle_metadata(const gfb_bundle *bundle, const char *key);
GFB_API const char *gfb_bundle_shape_label(const gfb_bundle *bundle, uint32_t shape); /* "batch=8,seq=64", or "" */

/* Finds the one shape set whose label has each of the comma-separated `dims`, such as "seq=64,batch=8". */
GFB_API gfb_status gfb_bundle_find_shape(const gfb_bundle *bundle, const char *dims, uint32_t *shape, gfb_error *error);

/* Switches to another shape set, which shares weights and arenas with the rest. The first switch to a set builds its
 * programs and blocks; later ones are cheap. A switch forgets the inputs' values, the outputs and all bindings. If it
 * fails and the device is not lost, the previous set stays selected. Selecting that set again does nothing. */
GFB_API gfb_status gfb_select_shape(gfb_runtime *runtime, uint32_t shape, gfb_error *error);

/* In a bundle that was compiled for ranges of sizes, each shape set takes these values of each dimension. Its inputs
 * and outputs, as the bundle describes them, have room for the largest. */
typedef struct gfb_dimension {
  const char *name;       /* as for --dim; or INPUT.AXIS, such as "image.2", for a range of --shape */
  int64_t min, max, step; /* min, min + step, ... max */
  int64_t initial;        /* until gfb_set_sizes(); the model takes these together */
  uint32_t follows_state; /* 1 if it is the size of a state, such as a cache's length, which you need not set */
} gfb_dimension;

/* All shape sets list the same names in the same order. NULL for an index past the end. */
GFB_API const gfb_dimension *gfb_bundle_dimension(const gfb_bundle *bundle, uint32_t shape, uint32_t index);

/* Its size never changes, so that you can pass an array. */
typedef struct gfb_size {
  const char *dimension;
  int64_t value;
} gfb_size;

/* Sets those dimensions for later runs, and leaves the others as they are. It builds nothing, allocates nothing and
 * waits for nothing, and earlier runs are not affected. If a size changes, the outputs are forgotten, and so is each
 * input whose shape changes; bindings stay. Where the sizes belong to another shape set of the graph, it switches to
 * that as gfb_select_shape() does. Sizes that are out of range, or that the model refuses, give GFB_ERROR_ARGUMENT and
 * change nothing. */
GFB_API gfb_status gfb_set_sizes(gfb_runtime *runtime, const gfb_size *sizes, uint32_t count, gfb_error *error);

/* An input or an output at the present sizes, at which it is dense. NULL for an index past the end. Valid until the
 * sizes or the shape set next change. An axis whose size the data decides is at its bound from gfb_run() until
 * gfb_wait() or gfb_get_output(). */
GFB_API const gfb_tensor *gfb_runtime_input(const gfb_runtime *runtime, uint32_t index);
GFB_API const gfb_tensor *gfb_runtime_output(const gfb_runtime *runtime, uint32_t index);

/* The first graph's shape set that takes those sizes; of several, the first with the fewest ranges. Needs no device. */
GFB_API gfb_status gfb_bundle_find_sizes(const gfb_bundle *bundle, const gfb_size *sizes, uint32_t count,
                                         uint32_t *shape, gfb_error *error);

/* A bundle may hold several graphs, such as an encoder and a decoder, each with its own inputs, outputs and shape sets.
 * They share the weights and the state. One that was not given a name is called "main". */
typedef struct gfb_graph {
  const char *name;
  uint32_t first_shape, shape_count;
  uint32_t input_count, output_count;
} gfb_graph;

GFB_API const gfb_graph *gfb_bundle_graph(const gfb_bundle *bundle, uint32_t index); /* NULL past the end */

/* gfb_select_shape() for the set at which that graph last was, with the sizes that it had. */
GFB_API gfb_status gfb_select_graph(gfb_runtime *runtime, const char *name, gfb_error *error);

/* A state is an output that stays on the device as an input of later runs, and has that input's name. Each runtime has
 * its own. A cache is a state to which runs append rows; it has a name in `axis_names` for that axis alone.
 *
 * After a run, the next call that sets sizes, sets an input or runs gives the dimensions that follow a state their new
 * sizes, as gfb_set_sizes() would; so read the outputs first. That call gives GFB_ERROR_STATE_FULL past their bounds.
 * The state's other sizes, such as the batch, must stay as they are until it is reset.
 *
 * The first call describes a state at its capacity, and the second as it is now. Both give NULL past the end. */
GFB_API const gfb_tensor *gfb_bundle_state(const gfb_bundle *bundle, uint32_t index);
GFB_API const gfb_tensor *gfb_runtime_state(const gfb_runtime *runtime, uint32_t index);

/* Makes every state zeros, at its least size, as it was at first. Until it is written, it takes any sizes that you set.
 * Does not wait. */
GFB_API gfb_status gfb_reset_state(gfb_runtime *runtime, gfb_error *error);

/* Keeps the first `length` rows of every cache, and leaves other states as they are. Moves nothing, and does not wait.
 */
GFB_API gfb_status gfb_cut_state(gfb_runtime *runtime, int64_t length, gfb_error *error);

/* Both wait for earlier runs, and copy a state dense and in the model's type. `dims` is its new shape, or NULL for the
 * present one. */
GFB_API gfb_status gfb_get_state(gfb_runtime *runtime, const char *name, void *data, size_t size, gfb_error *error);
GFB_API gfb_status gfb_set_state(gfb_runtime *runtime, const char *name, const int64_t *dims, const void *data,
                                 size_t size, gfb_error *error);

/* A model with random operators draws fresh numbers in each run. They follow from the seed, which is 0 at first, and
 * from the number of runs since it was set, so setting it again repeats them. Does not wait. */
GFB_API gfb_status gfb_set_seed(gfb_runtime *runtime, uint64_t seed, gfb_error *error);

/* ---- 3. Sharing OpenCL with the app ---- */

/* These are cl_platform_id, cl_device_id and so on, spelled so that this header needs none of OpenCL's. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef struct _cl_platform_id *gfb_cl_platform;
typedef struct _cl_device_id *gfb_cl_device;
typedef struct _cl_context *gfb_cl_context;
typedef struct _cl_command_queue *gfb_cl_queue;
typedef struct _cl_mem *gfb_cl_mem;
typedef struct _cl_event *gfb_cl_event;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Makes later runs read or write the app's buffer, from its first byte, in place of the runtime's own; NULL goes back
 * to that one. Neither copies nor blocks, and may be repeated for each frame. The buffer is retained while bound. It
 * must belong to the runtime's context and hold the tensor at its largest; an output's must be CL_MEM_READ_WRITE.
 * gfb_set_input() and gfb_get_output() copy to and from whichever buffer is in use. Inputs may overlap one another, but
 * an output may overlap nothing, which the next run checks. A buffer on host memory (CL_MEM_USE_HOST_PTR) that is not
 * aligned to 64 bytes works too, but each run copies it. */
GFB_API gfb_status gfb_bind_input(gfb_runtime *runtime, const char *name, gfb_cl_mem buffer, gfb_error *error);
GFB_API gfb_status gfb_bind_output(gfb_runtime *runtime, const char *name, gfb_cl_mem buffer, gfb_error *error);

/* gfb_run() that starts after the `wait_count` events in `wait`, and flushes the queue. Unless `done` is NULL it
 * receives an event that completes with the run, for you to release. An event that has already failed is refused with
 * GFB_ERROR_ARGUMENT; one that fails later makes the next call, or the one that is waiting, GFB_ERROR_DEVICE_LOST. */
GFB_API gfb_status gfb_run_async(gfb_runtime *runtime, uint32_t wait_count, const gfb_cl_event *wait,
                                 gfb_cl_event *done, gfb_error *error);

/* Returns the address of an OpenCL function such as "clFinish", or NULL. It replaces the loader's own search for the
 * driver, and is called only during the call that it is passed to. */
typedef void (*gfb_function)(void);
typedef gfb_function (*gfb_lookup)(const char *name, void *user);

/* ---- 4. Options ---- */

enum {
  GFB_OPEN_COPY = 1 /* read the bundle into private memory, so that its source may be overwritten or freed */
};

struct gfb_bundle_options {
  size_t size;
  uint64_t flags; /* GFB_OPEN_* */
};

/* Opens `length` bytes at any `offset` of a file, such as an Android asset. `fd` may be closed on return. */
GFB_API gfb_status gfb_bundle_open_fd(int fd, uint64_t offset, uint64_t length, const gfb_bundle_options *options,
                                      gfb_bundle **bundle, gfb_error *error);

/* Without GFB_OPEN_COPY, `data` must stay unchanged until the bundle is closed and its runtimes are released. Any
 * alignment works; at a multiple of 1024 a CPU device uses the weights in place. */
GFB_API gfb_status gfb_bundle_open_memory(const void *data, size_t size, const gfb_bundle_options *options,
                                          gfb_bundle **bundle, gfb_error *error);

enum {
  GFB_NO_SOURCE = 1,   /* never compile OpenCL C; the cache may still serve what was compiled earlier */
  GFB_FROM_SOURCE = 2, /* ignore the bundle's driver binaries, cubins and PTX */

  /* By default a bundle's self-test runs for a target that was built from source or PTX, unless the cache has its
   * verdict. A target that fails is passed over. */
  GFB_ALWAYS_SELF_TEST = 4, /* run it for binaries and cubins too, and whatever the cache says */
  GFB_NO_SELF_TEST = 8      /* neither run it nor heed a verdict */
};

struct gfb_runtime_options {
  size_t size;
  uint64_t flags;     /* of those above */
  const char *device; /* as for gfb_devices_find(); used when the three handles below are NULL */
  const char *target; /* consider only the targets of this name, whatever kind of device they are for */
  const char
      *cache_dir;       /* keeps programs built from source, and verdicts; made if missing; a bad one costs only time */
  uint32_t shape;       /* the shape set to start with */
  uint32_t flush_every; /* flush the queue after this many launches, to keep an interface smooth; 0 for never */

  /* Give any of these and the loader derives or creates the rest. It retains them. An out-of-order queue is refused.
   * Runtimes of one bundle in one context share their weights on the device. */
  gfb_cl_device cl_device;
  gfb_cl_context cl_context;
  gfb_cl_queue cl_queue;

  gfb_lookup lookup;
  void *lookup_user;
};

/* ---- 5. Devices, and what was chosen for one ---- */

typedef enum gfb_device_class {
  GFB_CLASS_ANY = 0, /* as a device's class: neither of the others */
  GFB_CLASS_CPU = 1,
  GFB_CLASS_GPU = 2
} gfb_device_class;

enum {
  GFB_FEATURE_FP64 = 1,
  GFB_FEATURE_INT64 = 2,
  GFB_FEATURE_FP16 = 4,            /* cl_khr_fp16 */
  GFB_FEATURE_SUBGROUPS = 8,       /* cl_khr_subgroups or cl_intel_subgroups */
  GFB_FEATURE_INT64_ATOMICS = 16,  /* cl_khr_int64_base_atomics */
  GFB_FEATURE_ARM_SCHEDULING = 32, /* cl_arm_scheduling_controls, with its batch size modifier */
  GFB_FEATURE_INTEGER_DOT = 64,    /* cl_khr_integer_dot_product, with OpenCL C 3.0 */

  /* A CPU's instructions for bytes, where the driver lets a kernel use them. */
  GFB_FEATURE_AVX512_VNNI = 128,
  GFB_FEATURE_AVX_VNNI = 256,
  GFB_FEATURE_NEON_DOT = 512,

  /* Whose GPU it is. A target with one of these is shaped for such a GPU, and runs on others only when it is named. */
  GFB_FEATURE_MALI = 1024,
  GFB_FEATURE_ADRENO = 2048,
  GFB_FEATURE_INTEL_GPU = 4096,
  GFB_FEATURE_AMD_GPU = 8192,

  GFB_FEATURE_IMAGES = 16384,
  GFB_FEATURE_MAKERS_DOT = 32768 /* Arm's or Qualcomm's extension for dot products of bytes */
};

typedef struct gfb_device {
  const char *name, *platform_name, *driver_version;
  const char *identity; /* a driver binary is loaded only where this text equals its target's */
  gfb_cl_platform cl_platform;
  gfb_cl_device cl_device;
  uint64_t features; /* GFB_FEATURE_* */
  uint64_t global_memory, max_allocation, local_memory;
  uint64_t max_group_size, max_group_dims[3];
  uint64_t max_argument_bytes; /* of one kernel */
  uint32_t device_class;       /* a gfb_device_class */
  uint32_t nvidia_capability;  /* 90 for sm_90; 0 for other makers' devices */
  uint32_t compute_units;
  uint32_t float_vector_width; /* native */
  uint32_t buffer_alignment;   /* bytes */
  uint32_t address_bits;
} gfb_device;

typedef struct gfb_devices gfb_devices;

typedef struct gfb_devices_options {
  size_t size;
  gfb_lookup lookup;
  void *lookup_user;
} gfb_devices_options;

/* Starts the drivers and lists every device of every platform. Fails when there is none. */
GFB_API gfb_status gfb_devices_open(const gfb_devices_options *options, gfb_devices **devices, gfb_error *error);
GFB_API void gfb_devices_close(gfb_devices *devices);
GFB_API const gfb_device *gfb_devices_get(const gfb_devices *devices, uint32_t index); /* NULL past the end */

/* `text` is an index of one or two digits, or part of a device's or platform's name in either case. NULL and "" mean
 * the first GPU, else the first device. One that its driver calls unavailable comes last. */
GFB_API gfb_status gfb_devices_find(const gfb_devices *devices, const char *text, const gfb_device **device,
                                    gfb_error *error);

typedef enum gfb_code_kind {
  GFB_CODE_DRIVER_BINARY = 0,
  GFB_CODE_CUBIN = 1,
  GFB_CODE_PTX = 2,
  GFB_CODE_SOURCE = 3
} gfb_code_kind;

GFB_API const char *gfb_code_kind_name(uint32_t kind); /* "driver-binary", "cubin", "ptx", "source" or "unknown" */

/* Whether a target suits a device, judged without building or allocating: GFB_OK and the kind of code that would be
 * tried first (`kind` may be NULL), or the reason why not. `flags` are those of gfb_runtime_options. */
GFB_API gfb_status gfb_bundle_match(const gfb_bundle *bundle, uint32_t target, uint32_t shape, const gfb_device *device,
                                    uint64_t flags, uint32_t *kind, gfb_error *error);

/* The target that a runtime would try first. With gfb_bundle_workload() it tells the memory needed beforehand. */
GFB_API gfb_status gfb_bundle_choose(const gfb_bundle *bundle, uint32_t shape, const gfb_device *device, uint64_t flags,
                                     uint32_t *target, gfb_error *error);

typedef enum gfb_self_test {
  GFB_SELF_TEST_SKIPPED = 0, /* there is none, or it was not due */
  GFB_SELF_TEST_PASSED = 1,
  GFB_SELF_TEST_REMEMBERED = 2 /* the cache says that it passed before */
} gfb_self_test;

typedef struct gfb_runtime_info {
  const gfb_device *device;
  gfb_cl_context cl_context; /* not retained for you */
  gfb_cl_queue cl_queue;
  uint64_t context_ns; /* the part of gfb_runtime_create() that went into starting the driver, context and queue */

  /* These describe the selected shape set. */
  uint32_t shape, target;
  uint32_t code_kind;       /* the least preferred gfb_code_kind among its programs */
  uint32_t cached_programs; /* how many of those came from the cache */
  const char *report;       /* a line for each device, target or alternative that was passed over, with the reason */
  uint32_t self_test;       /* a gfb_self_test */
  const int64_t *sizes;     /* the present value of each dimension, by its index */
  uint32_t graph;
} gfb_runtime_info;

GFB_API const gfb_runtime_info *gfb_runtime_describe(const gfb_runtime *runtime);

/* ---- 6. Inside a bundle ---- */

typedef struct gfb_target {
  const char *name;     /* "native", "portable", "nvidia:sm_90" */
  const char *identity; /* of the device that its driver binaries came from, or "" */
  uint64_t features;
  uint64_t local_memory, group_size; /* what its source needs */
  uint64_t stored_bytes;             /* of its programs in the file */
  uint32_t device_class;
  uint32_t min_capability, max_capability; /* NVIDIA's; 0 for no bound */
  uint32_t code_kinds;                     /* bit 1 << kind for each gfb_code_kind that it holds */
  uint32_t program_count;
} gfb_target;

/* What one target does for one shape set. */
typedef struct gfb_workload {
  uint32_t tensor_count, unit_count;
  uint32_t dispatches; /* the unit workloads of the Run stage: the launches of a run, but that a loop repeats some */
  uint32_t arena_count;
  /* Device memory, at most. Buffers that shape sets share count at their largest. */
  uint64_t weight_bytes, persistent_bytes, scratch_bytes, io_bytes;
} gfb_workload;

typedef enum gfb_stage { GFB_STAGE_PREPARE = 0, GFB_STAGE_RUN = 1 } gfb_stage;

enum { GFB_READ = 1, GFB_WRITE = 2 };

/* What a kernel receives for an argument. Some drivers are slow, or crash, on sub-buffers that overlap as the tensors
 * of an arena do, so a kernel may take the whole buffer once and an offset for each tensor in it. */
typedef enum gfb_argument_kind {
  GFB_ARGUMENT_TENSOR = 0, /* a pointer to the tensor */
  GFB_ARGUMENT_BUFFER = 1, /* a pointer to the arena or section of weights that holds it */
  GFB_ARGUMENT_OFFSET = 2, /* its offset there, as a uint, in units of 1024 bytes */
  GFB_ARGUMENT_IMAGE = 3   /* that arena or section as an image1d_buffer_t, to be read */
} gfb_argument_kind;

typedef struct gfb_argument {
  uint32_t tensor; /* its id in the workload */
  uint32_t access; /* GFB_READ, GFB_WRITE or both */
  uint32_t kind;   /* a gfb_argument_kind */
} gfb_argument;

/* A unit workload: one launch. Where sizes are set at run time, its figures are for about the initial ones. */
typedef struct gfb_unit {
  const char *name, *kernel, *config_id;
  uint32_t stage;   /* a gfb_stage */
  uint32_t program; /* among its target's */
  uint32_t dimensions;
  int32_t batch_modifier;
  uint64_t global_size[3], local_size[3]; /* a local size of 0 leaves it to the driver */
  uint64_t flops, bytes;                  /* arithmetic and memory traffic, as the compiler counted them */
  uint32_t argument_count;
} gfb_unit;

typedef struct gfb_section {
  const char *kind; /* "metadata", "code", "weights" or "unknown" */
  uint64_t offset, stored_size, size;
  uint32_t compressed;
} gfb_section;

/* Ids count from 0, and unit workloads are in the order in which they run. Each returns NULL past the end. A target
 * that only a later loader can read has empty workloads, and gfb_bundle_match() says why. */
GFB_API const gfb_section *gfb_bundle_section(const gfb_bundle *bundle, uint32_t index);
GFB_API const gfb_target *gfb_bundle_target(const gfb_bundle *bundle, uint32_t target);
GFB_API const gfb_workload *gfb_bundle_workload(const gfb_bundle *bundle, uint32_t target, uint32_t shape);
GFB_API const gfb_tensor *gfb_workload_tensor(const gfb_workload *workload, uint32_t id);
GFB_API const gfb_unit *gfb_workload_unit(const gfb_workload *workload, uint32_t id);
GFB_API const gfb_argument *gfb_unit_argument(const gfb_unit *unit, uint32_t index);

/* One of the selected workload, with its figures at the present sizes. A global size of 0 is not launched. */
GFB_API const gfb_unit *gfb_runtime_unit(const gfb_runtime *runtime, uint32_t id);

/* Returns how many unit workloads touch a tensor, and stores the first `capacity` of their ids. */
GFB_API uint32_t gfb_workload_tensor_units(const gfb_workload *workload, uint32_t tensor, uint32_t *ids,
                                           uint32_t capacity);

/* gfb_get_output() for any tensor of the selected workload, by id, as it lies in device memory. Tensors in an arena
 * share memory, so after a run most hold something else unless the bundle was compiled to keep them apart. */
GFB_API gfb_status gfb_get_tensor(gfb_runtime *runtime, uint32_t id, void *data, size_t size, gfb_error *error);

/* Does one run, waits for it, and stores the device's clock at the start and end of each unit workload, by id; 0 for
 * those of the Prepare stage. A unit in a loop seems to take all its turns at once, after the unit before it. Both
 * arrays hold `count` entries, which must be the workload's unit_count. */
GFB_API gfb_status gfb_profile(gfb_runtime *runtime, uint64_t *start_ns, uint64_t *end_ns, uint32_t count,
                               gfb_error *error);

#ifdef __cplusplus
}
#endif

#endif
