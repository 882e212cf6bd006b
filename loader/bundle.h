/* An open bundle. Opening checks every number in it, so the rest of the loader trusts these structures. Each that the
 * app can see begins with its public part. Nothing changes after opening but what the lock guards. */
#ifndef LOADER_BUNDLE_H
#define LOADER_BUNDLE_H

#include "error.h"
#include "platform.h"
#include <gpufuse/format.h>

typedef struct {
  gfb_section info;
  gfb_file_section file;
} Section;

typedef struct {
  const char *options;
  const gfb_file_code *codes;
  uint32_t code_count;
} Program;

typedef struct {
  gfb_unit info;
  const gfb_argument *arguments;
  uint64_t loop_turns;
  const gfb_file_ranged_unit *ranged; /* NULL unless it depends on the sizes */
  const gfb_file_size_argument *size_arguments;
  uint32_t depth; /* how many repeats it lies in */
} Unit;

/* A word that a launch sets, with the first of its `summary`, when a half overflows in one of its steps. */
typedef struct {
  const gfb_unit *unit;
  const gfb_tensor *summary, *tensor;
  uint32_t word;
  const char *nodes;
} OverflowFlag;

typedef struct {
  const char *text;
  uint32_t value_count;
} ReportedCheck;

/* Where a run leaves the sizes that its data decided. */
typedef struct {
  const gfb_tensor *tensor; /* NULL where it decides none */
  const ReportedCheck *checks;
  const gfb_file_counted_axis *axes;
  uint32_t check_count, axis_count;
} SizeReport;

typedef struct {
  gfb_workload info;
  const gfb_file_arena *arenas;
  const gfb_tensor *tensors;
  const Unit *units;
  const OverflowFlag *overflow_flags; /* all with one summary */
  const gfb_file_repeat *repeats;
  uint32_t overflow_flag_count, repeat_count;
  const gfb_tensor *random_key; /* or NULL */
  SizeReport report;
} Workload;

typedef struct {
  gfb_target info;
  const Program *programs;
  const Workload *workloads; /* one for each shape set */
  const char *unreadable;    /* why only a later loader can use it, or NULL. Its workloads are then empty. */
} Target;

/* Of one shape set. It has none if there are no outputs. */
typedef struct {
  const gfb_file_self_test *outputs;
  uint32_t output_count;
  const float *answers; /* of each of those in turn */
} SelfTest;

typedef struct {
  uint32_t relation, left, right; /* formulas; the last two may be GFB_FILE_NO_FORMULA */
  const char *text;
} Demand;

/* All empty in a bundle of fixed shapes. */
typedef struct {
  gfb_dimension *dimensions; /* of each shape set in turn */
  const gfb_file_formula *formulas;
  Demand *demands;
  const gfb_file_ranged_axis *axes;
  uint32_t formula_count, demand_count, axis_count;
} SizeTables;

typedef struct {
  gfb_tensor info; /* at its capacity */
  gfb_file_state file;
  uint64_t stored_size; /* bytes */
} State;

struct gfb_bundle {
  const uint8_t *bytes;
  size_t size;
  Mapping mapping;
  struct Allocation *allocations;

  gfb_model model;
  Section *sections;
  gfb_property *properties;
  const char **labels;
  gfb_tensor *ports; /* of each shape set in turn: its inputs, then its outputs */
  const gfb_file_weight *weights;
  const gfb_file_arena *arenas; /* of all workloads; slot numbers are below their count */
  Program *programs;            /* of all targets */
  Target *targets;
  SelfTest *self_tests; /* by shape set */
  SizeTables sizes;
  gfb_graph *graphs;
  State *states;
  const gfb_file_state_axis *state_axes;
  uint32_t input_slots, port_count; /* of every shape set, whose graph may use fewer */
  uint32_t state_axis_count, weight_count, arena_count, program_count;

  Lock lock;
  uint32_t references;
  struct SharedWeights *shared_weights;
};

#define FAIL_DAMAGED(error, ...) FAIL(error, GFB_ERROR_DAMAGED, "the bundle is damaged: " __VA_ARGS__)
#define FAIL_TOO_NEW(error, ...) FAIL(error, GFB_ERROR_TOO_NEW, "the bundle needs a later loader: " __VA_ARGS__)

/* open.c */
void *gfbi_bundle_allocate(gfb_bundle *bundle, size_t count, size_t size); /* zeroed; freed with the bundle */
void gfbi_bundle_retain(gfb_bundle *bundle);

/* sections.c */
gfb_status gfbi_read_sections(gfb_bundle *bundle, gfb_error *error);
/* The section's contents and a zero byte, for the caller to free. */
gfb_status gfbi_unpack_section(const gfb_bundle *bundle, uint32_t index, uint8_t **data, gfb_error *error);
/* The same for a table, as records of `known` bytes whatever their size in the file. */
gfb_status gfbi_unpack_records(const gfb_bundle *bundle, uint32_t index, size_t known, void **records,
                               gfb_error *error);

/* tables.c */
gfb_status gfbi_read_tables(gfb_bundle *bundle, gfb_error *error);

/* match.c */
bool gfbi_has_unknown_feature(uint64_t features);

/* Both return GFB_OK or the reason why not. */
gfb_status gfbi_match_code(const Target *target, const gfb_file_code *code, const gfb_device *device, uint64_t flags,
                           gfb_error *error);

/* Finds the most preferred target that suits the device and comes after *rank, which starts as 0. With a `name`, only
 * the targets of that name count. Returns NULL when none is left. */
const Target *gfbi_next_target(const gfb_bundle *bundle, uint32_t shape, const gfb_device *device, uint64_t flags,
                               const char *name, uint64_t *rank);
gfb_status gfbi_match_target(const gfb_bundle *bundle, const Target *target, uint32_t shape, const gfb_device *device,
                             uint64_t flags, bool named, uint32_t *kind, gfb_error *error);

/* formulas.c: fills in `values`, by formula, for those of one shape set. `sizes` are by dimension. */
void gfbi_compute_formulas(const gfb_bundle *bundle, uint32_t shape, const int64_t *sizes, int64_t *values);

static inline bool dimension_takes(const gfb_dimension *dimension, int64_t size) {
  return size >= dimension->min && size <= dimension->max && (size - dimension->min) % dimension->step == 0;
}

/* query.c */
const gfb_graph *gfbi_graph_of(const gfb_bundle *bundle, uint32_t shape);
gfb_status gfbi_check_shape(const gfb_bundle *bundle, uint32_t shape, gfb_error *error);

static inline bool is_port(const gfb_tensor *tensor) { return tensor->place <= GFB_PLACE_OUTPUT; }

/* Inputs and outputs are numbered together, inputs first. */
static inline uint32_t port_number(const gfb_bundle *bundle, const gfb_tensor *tensor) {
  return tensor->index + (tensor->place == GFB_PLACE_OUTPUT ? bundle->input_slots : 0);
}

static inline const gfb_tensor *shape_ports(const gfb_bundle *bundle, uint32_t shape) {
  return bundle->ports + (size_t)shape * bundle->port_count;
}

/* In the buffer that holds it. */
static inline uint64_t tensor_offset(const gfb_bundle *bundle, const gfb_tensor *tensor) {
  return tensor->place == GFB_PLACE_WEIGHT ? bundle->weights[tensor->index].offset : tensor->offset;
}

/* Sizes are at most 2^44 but may be many, so their sum stops short of wrapping. */
static inline uint64_t add_bytes(uint64_t total, uint64_t size) { return total >> 60 ? total : total + size; }

static inline void resize_tensor(gfb_tensor *tensor, uint32_t axis, int64_t size) {
  tensor->dims[axis] = size;
  tensor->size = gfb_type_size(tensor->type);
  for (uint32_t i = 0; i < tensor->rank; i++) tensor->size *= (uint64_t)tensor->dims[i];
}

static inline bool fits_within(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

#endif
