/* What the planner knows of a device: abilities and costs. table.c has a row for each kind of device, and nothing
 * outside this folder asks who made one. */
#ifndef MACHINE_MACHINE_H
#define MACHINE_MACHINE_H

#include "base/shape.h"
#include "base/text.h"

/* How four pairs of bytes are multiplied and added. */
typedef enum {
  DOT_NONE,      /* in the float units */
  DOT_EXTENSION, /* by whichever extension for that the device turns out to have, else as integers */
  DOT_BUILT_IN,  /* by an instruction of the prelude */
} DotInstruction;

/* Those that an instruction for bytes wants of its two factors. */
typedef enum { SIGNS_ANY, SIGNS_ALIKE, SIGNS_UNLIKE } Signs;

static inline bool takes_signs(Signs signs, Type a, Type b) {
  return signs == SIGNS_ANY || (signs == SIGNS_ALIKE) == (a == b);
}

/* A CPU's instruction that adds the products of the terms in a 32-bit word to its sum, in each lane. */
typedef struct {
  const char *name; /* in config ids; kernels/gemm_bytes.cl spells it under this name in capitals */
  int terms;        /* in a word: four bytes, or two that were widened to shorts */
  Signs signs;
  int instructions; /* 2 where the sum needs one of its own */
  uint64_t feature; /* the GFB_FEATURE_ that the loader must find, or 0 */
} WordProduct;

typedef enum {
  MATRIX_NONE,
  MATRIX_MMA,   /* tensor cores that a sub-group feeds from its registers */
  MATRIX_WGMMA, /* tensor cores that read local memory themselves, and run behind the work-items */
} MatrixInstruction;

/* How short steps may share a launch; see schedule/chains.c. */
typedef enum {
  CHAINS_NONE,
  CHAINS_ONE_QUEUE, /* all groups draw tiles from one counter */
  CHAINS_SLICES,    /* each group starts on a slice of its own */
} ChainKind;

/* Replaces the usual value of a term in a family's estimate; see family/costs.h. */
typedef struct {
  const char *family, *term;
  double value;
} CostOverride;

typedef struct {
  /* Starts every config id, so it tells apart machines that want different tiles. */
  const char *name;
  const char *former_name; /* in older tuning files, or NULL */
  uint64_t maker;          /* the GFB_FEATURE_ of the GPUs that it is shaped for, or 0 */

  /* Work-items and vectors. */
  bool cpu;           /* groups of one work-item with wide vectors, instead of many work-items and local memory */
  int cores;          /* compute units to keep busy */
  int units_a_core;   /* where a driver counts the parts of a core as compute units; else 0 */
  int group_size;     /* the most work-items in a group */
  int subgroup_size;  /* of the work-items that can exchange registers; 0 if none can */
  int wave;           /* work-items that usually run as one, or 0. It shapes tiles, and no kernel may count on it. */
  bool subgroup_sums; /* its drivers usually have OpenCL's sub-group reductions, at a size of their own choice */
  int lanes;          /* floats in a work-item's vector: 4, 8 or 16 */
  int small_lanes;    /* halves or bytes in one */
  int registers;      /* of one core: vectors on a CPU, else words that its work-items share */
  int item_registers; /* the words that one work-item of a GPU may fill, lest it spill; 0 for no such budget */
  int resident_items; /* the most work-items on one core at a time */

  /* Memory, in bytes. */
  int64_t local_memory;              /* the most for one group */
  int64_t core_local_memory;         /* for all the groups on one core */
  int64_t first_cache, second_cache; /* of one core of a CPU */
  int64_t private_memory;            /* the most for one work-item of a CPU */
  int64_t buffer_bytes;              /* the most for one buffer */
  int arguments;                     /* the most pointers for one kernel */
  bool unaligned_vectors;            /* a vector may start at any element */
  bool byte_words;                   /* the prelude moves 4 or 8 bytes as words */
  bool images;                       /* every such device has them */
  bool weight_images;                /* a weight is best read through one */
  bool slow_local_memory;            /* staging a product's factors there gains nothing over the cache */
  bool device_atomics;               /* groups can hand results to one another within a launch */
  bool async_copies;                 /* a work-item can start copies to local memory, and wait for them later */
  bool tensor_copies;                /* an engine copies whole blocks of a matrix there */

  /* Arithmetic. */
  bool fp64;
  bool half_math;      /* every such device can compute in halves */
  bool fast_functions; /* the prelude has a division, an erf, a tanh, a sin and a cos that are good enough for halves */
  bool nan_extremes;   /* the prelude has a min and a max that pass on a NaN */
  bool hides_constants; /* some of its drivers go wrong where they can see a 0 or a -1; see codegen/real.c */
  DotInstruction dot;
  Signs dot_signs; /* others take it more instructions */
  MatrixInstruction matrix;
  const WordProduct *word_product;   /* or NULL */
  const WordProduct *nibble_product; /* for weights of up to 4 bits; NULL where activations are to stay floats */

  /* Launches. */
  ChainKind chains;           /* other than none only where that has been tried */
  int chain_steps;            /* the most in one; on a CPU, only once they also have much to do */
  int chain_threads;          /* of every step in one */
  int chain_groups;           /* that a core holds, where a model is to be one long chain; else 0 */
  int64_t chain_local_memory; /* the most for a step in one */
  int64_t chain_flops;        /* a longer step is better off with the registers and scheduling of a kernel of its own */
  int64_t stack_flops;        /* that limit for a model whose steps would then all be in one long chain */
  int launch_cycles;          /* what a step loses by having a launch of its own, where it could be in a chain */
  int64_t read_ahead_bytes;   /* of a weight, that the second cache keeps for a later step; see step/read_ahead.h */
  int64_t tiered_work;        /* the terms of a largest run from which ranges get tiers (plan/tiers.h); 0 for never */
  int64_t step_cost;          /* the simple instructions of one lane that all cores get through while a step starts */
  int64_t map_step_cost;      /* more of them where the step would only feed a map, which loses no fast copies; or 0 */
  const CostOverride *costs;  /* ends with a NULL family; or is NULL */

  /* For the prelude and the toolchain alone. */
  const char *prelude; /* the template with its instructions */
  int capability;      /* 80 for sm_80: inline PTX may use NVIDIA's instructions up to this. 0 elsewhere. */
  bool cubin;          /* ptxas makes the code, which lifts the driver's limits */
  bool exact;          /* the code runs on that capability alone */
} Machine;

/* Whether a step of this shape may be in a chain with one queue. */
static inline bool machine_can_chain(const Machine *machine, int64_t flops, int64_t threads, int64_t local_memory) {
  return machine->chains == CHAINS_ONE_QUEUE && flops < machine->chain_flops && threads == machine->chain_threads &&
         local_memory <= machine->chain_local_memory;
}

enum { THIN_ROWS = 4 }; /* the most of a GPU's product that is seen as reductions, and whose weight may stream */

/* Whether the groups that share an attention's keys can add up their results within a step. */
static inline bool machine_can_split_keys(const Machine *machine) {
  return machine->subgroup_size && machine->device_atomics;
}

/* The machine of a --target other than `native`; false where there is no such target. */
bool machine_of_target(Context *ctx, const char *target, Machine *machine);

const char *machine_target_name(int index); /* those of the table, in order; NULL past the last */

typedef enum { ARCHITECTURE_OTHER, ARCHITECTURE_X86_64, ARCHITECTURE_ARM64 } Architecture;

/* What a driver says of its device. */
typedef struct {
  const char *name;
  bool cpu;                  /* and its driver takes kernels that are shaped for one */
  Architecture architecture; /* of the computer that it is in */
  int capability;            /* NVIDIA's, or 0 */
  int cores, float_lanes, group_size, arguments;
  int64_t local_memory, buffer_bytes;
  uint64_t features; /* GFB_FEATURE_* */
} DeviceFacts;

/* The row that suits a device, with its own limits. `assembler` tells whether ptxas may be used. */
Machine machine_of_device(Context *ctx, const DeviceFacts *device, bool assembler);

void print_machine(Text *out, const Machine *machine);
void print_machine_macros(Text *out, const Machine *machine); /* those that its prelude tests */

#endif
