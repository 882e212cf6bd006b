/* The last stage: a plain description of a bundle, and the call that writes it. Start each structure zeroed. A NULL
 * string is written as "". Nothing is copied, so all that is pointed to must live until bundle_write() returns. */
#ifndef BUNDLE_BUNDLE_H
#define BUNDLE_BUNDLE_H

#include "base/containers.h"
#include "base/shape.h"
#include "base/stream.h"
#include <gpufuse/format.h>

enum { BUNDLE_ALIGNMENT = 1024 }; /* of a tensor's offset in its arena */

typedef struct {
  const void *data;
  int64_t size;
} BundleBytes;

/* The arithmetic of sizes. Whatever names a formula gives its place in the list beside it, as operands do. */
typedef Vec(gfb_file_formula) BundleFormulas;

typedef struct {
  const char *name;
  SizeRange range;
  int64_t initial;
} BundleDimension;

typedef struct {
  uint32_t relation, left, right; /* the last two may be GFB_FILE_NO_FORMULA */
  const char *text;
} BundleDemand;

typedef struct {
  int port, axis; /* inputs and outputs are numbered together */
  uint32_t formula;
  const char *name;
} BundleRangedAxis;

/* An input or output of the graph, dense and row-major. Each gets a buffer of its own, of exactly that size. */
typedef struct {
  const char *name;
  Type type;
  Shape shape;
} BundlePort;

/* One set of input shapes. All sets of a graph list the same names and types in the same order. */
typedef struct {
  const char *label; /* "batch=8,seq=64" */
  Vec(BundlePort) inputs, outputs;

  /* Stored only if some dimension of some set has a range. */
  Vec(BundleDimension) dimensions;
  BundleFormulas formulas;
  Vec(BundleDemand) demands;
  Vec(BundleRangedAxis) ranged_axes;

  Vec(gfb_file_state_axis) state_axes; /* the writer fills in their `shape` */
} BundleShapeSet;

/* With neither flag an arena is scratch: shape sets share it, and it holds anything when a run starts. */
typedef struct {
  int64_t size;
  bool persistent;    /* keeps its contents between runs; for the outputs of the Prepare stage */
  bool zeroed;        /* persistent, and filled with zeros once, before the Prepare stage */
  uint64_t share_key; /* if not 0, a target's persistent arenas with this key hold the same bytes, and are one buffer */
} BundleArena;

typedef struct {
  const char *name;
  Type type; /* type and shape are for people to read; for an input or output the writer takes them from the port */
  Shape shape;
  gfb_place place;
  int index;            /* into the shape set's inputs or outputs, Bundle.states or weights, or the workload's arenas */
  int64_t offset, size; /* bytes, for an arena or a state only. A kernel gets a null pointer for a tensor of 0 bytes. */
  bool offset_is_fixed; /* of a weight: some kernel has `offset` in its code, so it must lie there in its block */
} BundleTensor;

typedef struct {
  int tensor;      /* into the workload's tensors */
  unsigned access; /* GFB_READ, GFB_WRITE or both */
  gfb_argument_kind kind;
} BundleArgument;

/* One launch. */
typedef struct {
  const char *name, *kernel, *config_id;
  bool prepare; /* runs once, before the first run; it cannot touch inputs or outputs */
  int program;  /* into the target's programs */
  int dimensions;
  int64_t global_size[3], local_size[3]; /* work-items; local sizes divide the global ones, or are all 0 */
  int batch_modifier;
  int64_t flops, bytes;
  int64_t loop_turns; /* the most of one work-item; 0 if unknown */
  Vec(BundleArgument) arguments;
} BundleUnit;

/* A 32-bit word, in a tensor of a zeroed arena, that a unit sets when a half overflows. It sets the first of `summary`
 * too, which all of a workload's flags share. */
typedef struct {
  int unit, summary, tensor, word;
  const char *nodes; /* for people to read */
} BundleOverflowFlag;

typedef struct {
  int unit;
  uint32_t groups; /* or GFB_FILE_NO_FORMULA */
  uint32_t flops, bytes;
  Vec(uint32_t) arguments;
} BundleRangedUnit;

typedef struct {
  const char *text;
  int values;
} BundleCheck;

typedef struct {
  int output, axis;
  const char *name;
} BundleCountedAxis;

/* See gfb_file_report. */
typedef struct {
  bool exists;
  int tensor;
  Vec(BundleCheck) checks;
  Vec(BundleCountedAxis) axes;
} BundleReport;

/* What one target does for one shape set. Each stage's units run in the order given. Some unit must write each output
 * that is not empty. */
typedef struct {
  Vec(BundleArena) arenas;
  Vec(BundleTensor) tensors;
  Vec(BundleUnit) units;
  Vec(BundleOverflowFlag) overflow_flags; /* in the order of the run; the Prepare stage's units must then come first */
  BundleFormulas formulas;
  Vec(BundleRangedUnit) ranged_units; /* likewise */
  Vec(gfb_file_repeat) repeats;       /* likewise; the writer fills in their `workload` */
  Vec(int) random_keys;               /* at most one: the tensor, in a zeroed arena, that gets each run's key */
  BundleReport report;
} BundleWorkload;

/* One form of a program. A driver binary needs the target's identity; a cubin, an NVIDIA device of exactly its
 * capability; PTX, one of at least its capability; source, the target's limits. */
typedef struct {
  gfb_code_kind kind;
  int capability;    /* 90 for sm_90 */
  BundleBytes bytes; /* text needs no terminator */
} BundleCode;

typedef struct {
  const char *options;   /* for clBuildProgram, with source and driver binaries */
  Vec(BundleCode) codes; /* in order of preference */
} BundleProgram;

/* docs/shipping.md gives the order in which the loader prefers them. */
typedef struct {
  const char *name;
  const char *identity;               /* gfb_device.identity of the device that made the driver binaries */
  gfb_device_class device_class;      /* GFB_CLASS_ANY for `portable` */
  int min_capability, max_capability; /* a minimum above 0 asks for NVIDIA; a maximum of 0 is no bound */
  uint64_t features;                  /* GFB_FEATURE_* */
  int64_t local_memory, group_size;   /* the most that any kernel uses; checked only for source */
  Vec(BundleProgram) programs;
  Vec(BundleWorkload) workloads; /* one for each shape set, in their order */
} BundleTarget;

/* What one output should hold, for all targets; see loader/answers.h. */
typedef struct {
  gfb_file_self_test record;
  const float *answers;
} BundleSelfTest;

/* Its shape sets follow those of the graph before it. */
typedef struct {
  const char *name;
  int shape_sets;
} BundleGraph;

typedef struct {
  const char *name;
  Type type, storage;
  Shape capacity, least;
  int cache_axis; /* or -1 */
} BundleState;

typedef struct {
  const char *name, *producer;
  uint64_t fingerprint;
  Vec(gfb_property) properties;
  Vec(BundleGraph) graphs; /* empty for one without a name */
  Vec(BundleState) states;
  Vec(BundleShapeSet) shape_sets;
  Vec(BundleBytes) weights; /* for all targets and shapes; unused ones are not stored */
  Vec(int) weight_blocks;   /* for each weight, or empty for all 0: those with one number share a buffer */
  ByteSource weight_source; /* makes the weights that have no data, while they are written */
  Vec(BundleTarget) targets;
  Vec(BundleSelfTest) self_tests; /* those of a shape set together */
} Bundle;

/* In any shape set; or it has states, which may pick among sets by their sizes. */
bool bundle_has_ranges(const Bundle *bundle);

/* Writes a temporary file beside `path`, checks it with the loader's reader, and renames it over `path`; on failure
 * the previous file is untouched. The same description gives the same bytes. Returns the file's size. */
int64_t bundle_write(Context *ctx, const Bundle *bundle, const char *path);

/* The same bytes in memory, unchecked, for as long as the context lives. */
BundleBytes bundle_encode(Context *ctx, const Bundle *bundle);

#endif
