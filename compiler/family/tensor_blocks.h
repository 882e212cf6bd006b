/* What the families of GEMM on tensor cores share; see kernels/tensor_blocks.cl. */
#ifndef FAMILY_TENSOR_BLOCKS_H
#define FAMILY_TENSOR_BLOCKS_H

#include "family/family.h"

enum { PIECE_BYTES = 16 };     /* of one copy */
enum { ROW_BYTES = 128 };      /* of K in one iteration */
enum { SWIZZLE_BYTES = 1024 }; /* to which wgmma's stages are aligned */
enum { WARPGROUP = 128, BAND_ROWS = 64 };
enum { RUN_COLUMNS = 32 }; /* of B, which are permuted among themselves */
enum { MOST_SUMS = 128 };  /* of a work-item */

typedef struct {
  const Machine *machine;
  const Gemm *gemm;
  int lanes;            /* in a piece */
  int64_t iterations;   /* over all of K, at its bound */
  int gathered;         /* how many of the two factors pass through registers */
  bool b_along_n;       /* B is staged with N fastest, as it lies */
  bool windowed;        /* A's addresses have a convolution's window in them */
  double epilogue;      /* instructions an element */
  int late_loads;       /* of activations, in the store, where nothing hides their latency */
  const Tensor *source; /* the one tensor that A reads, or NULL */
} TensorGemm;

static inline int64_t likely_iterations(const TensorGemm *q) {
  return ceil_div(axes_likely(&q->gemm->k) * (PIECE_BYTES / q->lanes), ROW_BYTES);
}

double tensor_gemm_bytes(const TensorGemm *q); /* to and from the device's memory, at the likely sizes */

const TensorGemm *analyse_tensor_gemm(Planner *p, const Work *work); /* NULL where tensor cores do not apply */

static inline int64_t stage_bytes(int bm, int bn) { return (int64_t)(bm + bn) * ROW_BYTES; }

static inline bool is_valid_width(const TensorGemm *q, int bn) { return bn % (RUN_COLUMNS * q->gemm->sides) == 0; }

Buffer *packed_along_k(Planner *p, const TensorGemm *q);  /* NULL where B is no weight */
bool has_ragged_rows(const Planner *p, const Gemm *gemm); /* its results lie row by row, but not in whole vectors */

enum { BOTH_MAPPED = 2 }; /* with 1, only B is */

typedef struct {
  int bm, bn;
  int loaders, multipliers; /* the work-items that fetch a block, and those that hold its sums */
  int split;                /* the groups that share K */
  int mapped;               /* how many factors the copy engine fetches; see kernels/tensor_copies.cl */
} TensorBlock;

/* Adds the shared templates with their hooks and parameters. Returns the weight's buffer, if B is one. */
Buffer *add_tensor_blocks(Planner *p, Step *step, const TensorGemm *q, TensorBlock block);

#endif
