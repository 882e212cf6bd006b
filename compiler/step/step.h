/* A step: templates from kernels/, their parameters, and the hooks through which they reach memory. */
#ifndef STEP_STEP_H
#define STEP_STEP_H

#include "memory/buffers.h"

/* How a kernel gets a buffer: a pointer of its own, or one to its pool, then its offset in units of POOL_ALIGNMENT.
 * It may get that pool as an image too. */
typedef enum { PASS_POINTER, PASS_POOL, PASS_OFFSET, PASS_IMAGE } Passing;

typedef struct {
  Buffer *buffer;
  bool read, written;
  Passing passing;
} Argument;

typedef Vec(Argument) Arguments;
typedef Vec(const char *) Strings;

/* The type in which a kernel holds a value. Whatever is narrower than an int is held in one. */
static inline Type register_type(Type type) {
  return !type_is_float(type) && type_size(type) < 4 ? TYPE_I32 : value_type(type);
}

void add_argument(Context *ctx, Arguments *arguments, Argument argument); /* or adds its access to the one there */
int find_argument(const Arguments *arguments, const Buffer *buffer);      /* which must be there */

typedef struct {
  const char *name;
  int slot;
  Type type;
  bool vector;
} HookInput;

typedef struct {
  Buffer *buffer;
  Expr position, guard, value;
} Store;

enum { SMALLEST_COPY_BYTES = 4 }; /* of a staged piece, which must start at a multiple of that */

/* A function of its inputs that works on `lanes` elements at once, numbered by the variable in SLOT_LANE. Its loads are
 * of buffers' memory. It makes its stores, or else gives its result. */
typedef struct {
  const char *name;
  int lanes;
  Vec(HookInput) inputs;
  Vec(Store) stores;
  int sum_count; /* its last inputs, which come as the array `sums` */
  Exprs sums;    /* if any, their new values */
  Expr result;
  Exprs prefetches; /* loads that it only starts, for another hook */
  bool staged;      /* the result goes to 16 bytes of local memory instead, as halves or as bytes */
  bool rereads;     /* a staged piece is soon wanted again, as by the next tap of a window */
  bool verbatim;    /* or is a weight that is read once, and is copied as it lies, whatever its type */
} Hook;

typedef struct {
  const char *name, *value;
} Parameter;

/* A kernel divides by a size through a product with its reciprocal, and a shift. */
typedef enum { SIZE_ITSELF, SIZE_RECIPROCAL, SIZE_SHIFT } SizeForm;

/* An int that the loader works out when the dimensions are set, and passes to a kernel after its buffers. One with a
 * count in it comes from the step's size table instead. */
typedef struct {
  Expr size;
  SizeForm form;
  int word; /* its place there */
} SizeArgument;

typedef Vec(SizeArgument) SizeArguments;

int find_size_argument(const SizeArguments *sizes, SizeArgument wanted); /* -1 if it is not there */
/* Unless it is there. Returns its place. */
int add_size_argument(Context *ctx, SizeArguments *sizes, SizeArgument wanted);

typedef struct Step {
  Strings templates; /* the last has the function tile() */
  Vec(Parameter) parameters;
  Vec(Hook *) hooks;
  Arguments arguments;
  Buffer *image;            /* the one of those that its template reads through an image, or NULL */
  const Buffer *read_ahead; /* the one that it only prefetches for a later step, or NULL */
  SizeArguments sizes;
  Expr ranged_tiles;  /* NULL where their count is fixed */
  Expr taken_tiles;   /* in a branch, their count if that is taken; else NULL */
  Expr only_if;       /* the sizes that it takes, where it shares its work with an alternate; else NULL */
  int64_t tiles;      /* at the likely sizes */
  Buffer *size_table; /* NULL at level 0; see plan/size_tables.c */
  int tiles_word;     /* where that has the count of tiles, in place of those above */
  bool ends_level;    /* it writes the next size table */
  Expr flops;
  int64_t threads, local_memory;

  /* At most this many turns in all the loops of one work-item that are not unrolled, and one more each time that it
   * leaves a loop. Some drivers limit them (loader/drivers.h). Templates for a CPU or for NVIDIA alone give none. */
  int64_t loop_turns;

  int phase; /* it may start once every earlier phase is over */
  bool prepare;
  bool begins;        /* its template has a begin(), which comes before tile() and reads only weights */
  bool takes_gate;    /* which takes a Gate before its index; see kernels/nvidia.cl */
  bool guards_taps;   /* a window over ranged sizes, whose code is long */
  bool communicates;  /* its work-items read what others have written to global memory */
  bool watched;       /* its hooks note a half that overflows; set by plan/overflow.c */
  const Group *group; /* NULL in the Prepare stage */

  const char *config_id;         /* steps with one id do the same work on the same machine, and are tuned together */
  const char *tuning_id;         /* the id under which its settings were looked up: that one, or a former form of it */
  const char *settings;          /* its family and tiling, as "gemm_local bm=64 bn=128 ..." */
  Strings candidates;            /* other valid settings, the likeliest first; only for the tuner */
  const struct Tilings *tilings; /* likewise: all the valid ones, with their estimates */
} Step;

typedef Vec(Step *) Steps;

/* The steps for a part of the ranges; see plan/tiers.h. */
typedef struct {
  int first, last; /* the samples that lie in it */
  WeighedSamples samples;
  Expr fits;        /* whether they can take the sizes; NULL if they can take all */
  Expr taken;       /* whether they do, as no earlier tier can */
  const char *name; /* ends their config ids; NULL in the tier of the initial sizes, which is the one that is tuned */
  Steps steps;
} Tier;

static inline Region *step_region(const Step *step) { return step->group ? step->group->region : NULL; }

#endif
