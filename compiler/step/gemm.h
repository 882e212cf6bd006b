/* A contraction as a batch of matrix products, C[m, n] = sum over k of A[m, k] * B[k, n], and the hooks that the
 * families of GEMM share. A convolution is the same with a window in A's addresses. */
#ifndef STEP_GEMM_H
#define STEP_GEMM_H

#include "step/hook.h"

/* B where it is a weight: a constant, and which of its axes are which. */
typedef struct {
  Tensor *constant; /* NULL where B is no weight */
  Type storage;
  int batch_axis, k_axis, n_axis; /* the first is -1 where it has none */
} GemmWeight;

typedef struct {
  const Group *group;
  Axes batch, m, n, k, all;
  int sides;    /* 2 where a column of N's first half is stored together with that of its second; else 1 */
  Axes columns; /* of one side */
  Expr a, b;
  Type type; /* of the sums */
  GemmWeight weight;
  Expr flops;
} Gemm;

Gemm gemm_of(Planner *p, const Group *group);

static inline bool multiplies_bytes(const Gemm *gemm) {
  return gemm->type == TYPE_I32 && type_is_byte(gemm->a->type) && type_is_byte(gemm->b->type);
}

/* Whether K can be 0. A template then takes one step along it all the same. */
static inline bool may_lack_terms(const Gemm *gemm) { return axes_count(gemm->a->graph, &gemm->k)->lo < 1; }

static inline char sign_letter(Expr byte) { return byte->type == TYPE_U8 ? 'u' : 's'; }

/* Whether a factor's vectors should run along K, rather than along its own axes, M or N. */
bool runs_along_k(const Planner *p, const Gemm *gemm, Expr factor, const Axes *own);

const char *describe_gemm(const Planner *p, const Gemm *gemm); /* for a config id */

/* ---- The weight ---- */

Layout weight_along_k(const Gemm *gemm, int64_t padded_k);
Layout weight_in_panels(const Gemm *gemm, int64_t panel);           /* of that many of N, each with K slowest */
Layout weight_in_words(const Gemm *gemm, int64_t panel, int terms); /* the same, with so many of K together */

/* In the wanted layout, unless it has another already; NULL where B is no weight. */
Buffer *pack_weight(Planner *p, const Gemm *gemm, Layout wanted);

/* B from that buffer, and 0 past its ends. */
Expr load_weight(const Gemm *gemm, const Buffer *packed, Expr batch, Expr k, Expr n);

/* ---- Hooks ---- */

typedef struct {
  Type type; /* that the hook gives */
  int lanes;
  bool along_k;         /* else the lanes run along M or N */
  int64_t padded_k;     /* how far the template may read, where that is past K */
  int64_t padded_n;     /* likewise, for a packed B */
  const Buffer *packed; /* B as a weight, or NULL */
} FactorHook;

Hook *add_load_a(Planner *p, Step *step, const Gemm *gemm, FactorHook how); /* load_a(batch, m, k) */
Hook *add_load_b(Planner *p, Step *step, const Gemm *gemm, FactorHook how); /* load_b(batch, n, k) */
void add_gemm_store(Planner *p, Step *step, const Gemm *gemm, int lanes); /* store(batch, m, n, sum[, other side's]) */
void add_gemm_store_along_m(Planner *p, Step *step, const Gemm *gemm, int lanes);

/* Whether all its results have the rows side by side, as an image that leaves the model in planes has. */
bool stores_along_m(const Planner *p, const Gemm *gemm);
bool stores_along_n(const Planner *p, const Gemm *gemm); /* or the first columns */

void add_products(Planner *p, Step *step, const Gemm *gemm); /* kernels/products.cl, with its parameters */

void define_gemm_sizes(Planner *p, Step *step, const Gemm *gemm); /* M, N and K */

int64_t count_blocks(const Gemm *gemm, int64_t bm, int64_t bn); /* at the likely sizes */

/* Those sizes, and the buffers of split_k.cl. Returns the count of all the blocks' parts. */
Expr define_gemm_blocks(Planner *p, Step *step, const Gemm *gemm, int64_t bm, int64_t bn, int64_t split);

/* For a step with a group for each block of C, or `split` of them that share its K. */
void finish_gemm(Planner *p, Step *step, const Gemm *gemm, int64_t bm, int64_t bn, int64_t split);

#endif
