/* Each factor is interpreted once, into a dense matrix, and not once for each product. As in eval.c, products of
 * floats are rounded to float and summed in double, and those of integers wrap. */
#include "ir/eval_gemm.h"

#include "ir/axes.h"
#include "ir/eval.h"
#include "ir/sweep.h"

enum {
  PANEL = 16,            /* columns whose sums stay in registers */
  FEWEST_ROWS = 4,       /* and columns: with fewer, packing costs what it saves */
  MOST_PACKED = 1 << 28, /* elements of one factor */
};

typedef struct {
  Graph *graph;
  Type type; /* float32 or int32 */
  Axes batch, m, n, k;
} Gemm;

typedef union {
  float f;
  uint32_t word;
} Factor;

static void put_floats(void *matrix, const Row rows[SWEEP_ROOTS], int count) {
  for (int i = 0; i < count; i++)
    ((Factor *)matrix)[rows[0].at[i * rows[0].step].i].f = (float)rows[1].at[i * rows[1].step].f;
}

static void put_words(void *matrix, const Row rows[SWEEP_ROOTS], int count) {
  for (int i = 0; i < count; i++)
    ((Factor *)matrix)[rows[0].at[i * rows[0].step].i].word = (uint32_t)rows[1].at[i * rows[1].step].i;
}

/* Visits the row-major position in batch x rows x columns, and `value`, at each point of those axes. */
static void sweep_matrices(const Gemm *g, const Axes *rows, const Axes *columns, Expr value, Sweep s) {
  Axes matrix = axes_join(rows, columns), all = axes_join(&g->batch, &matrix);
  for (int slot = 0; slot < AXIS_SLOTS; slot++) s.extent[slot] = 1;
  for (int i = 0; i < all.count; i++) {
    s.extent[all.at[i].slot] = all.at[i].extent;
    s.rank = (int)max_i64(s.rank, all.at[i].slot + 1);
  }
  s.roots[0] = axes_position(g->graph, &all);
  s.roots[1] = value;
  sweep(&s);
}

/* As batch x rows x K. */
static Factor *pack(const Gemm *g, const Axes *rows, Expr factor, const Map *data) {
  int64_t elements = axes_size(&g->batch) * axes_size(rows) * axes_size(&g->k);
  Factor *packed = allocate_block(g->graph->ctx, elements * (int64_t)sizeof *packed);
  Sweep s = {.data = data, .visit = g->type == TYPE_F32 ? put_floats : put_words, .user = packed};
  sweep_matrices(g, rows, &g->k, ex_cast(factor, g->type), s);
  return packed;
}

static void multiply_floats(const Factor *row, const Factor *panel, int64_t depth, Scalar *out, int64_t columns) {
  double sums[PANEL] = {0};
  for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 16
    for (int j = 0; j < PANEL; j++) sums[j] += row[k].f * panel[k * PANEL + j].f;
  }
  for (int64_t j = 0; j < columns; j++) out[j].f = sums[j];
}

static void multiply_words(const Factor *row, const Factor *panel, int64_t depth, Scalar *out, int64_t columns) {
  uint32_t sums[PANEL] = {0};
  for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 16
    for (int j = 0; j < PANEL; j++) sums[j] += row[k].word * panel[k * PANEL + j].word;
  }
  for (int64_t j = 0; j < columns; j++) out[j].i = (int32_t)sums[j];
}

/* c[M x N] from a[M x K] and b[N x K]. */
static void multiply(const Gemm *g, const Factor *a, const Factor *b, Scalar *c) {
  int64_t rows = axes_size(&g->m), width = axes_size(&g->n), depth = axes_size(&g->k);
  Factor *panel = allocate_block(g->graph->ctx, depth * PANEL * (int64_t)sizeof *panel);
  for (int64_t left = 0; left < width; left += PANEL) {
    int64_t columns = min_i64(width - left, PANEL);
    for (int64_t k = 0; k < depth; k++)
      for (int64_t j = 0; j < columns; j++) panel[k * PANEL + j] = b[(left + j) * depth + k];
    for (int64_t i = 0; i < rows; i++)
      (g->type == TYPE_F32 ? multiply_floats : multiply_words)(a + i * depth, panel, depth, c + i * width + left,
                                                               columns);
  }
  release_block(g->graph->ctx, panel);
}

typedef struct {
  Type type;
  const Scalar *sums;
  void *out;
} Result;

static void put_results(void *user, const Row rows[SWEEP_ROOTS], int count) {
  const Result *result = user;
  for (int i = 0; i < count; i++) {
    Scalar sum = result->sums[rows[0].at[i * rows[0].step].i];
    element_set(result->type, result->out, rows[1].at[i * rows[1].step].i, sum);
  }
}

bool evaluate_as_gemm(const Tensor *t, const Map *data, void *out) {
  Type type = value_type(t->type);
  if (t->kind != TENSOR_CONTRACT || (type != TYPE_F32 && type != TYPE_I32) || !shape_elements(&t->inner)) return false;
  Axes outer = axes_of(&t->shape, 0);
  Gemm g = {t->graph,
            type,
            .batch = axes_among(&outer, t->lhs->vars & t->rhs->vars),
            .m = axes_among(&outer, ~t->rhs->vars),
            .n = axes_among(&outer, t->rhs->vars & ~t->lhs->vars),
            .k = axes_of(&t->inner, t->shape.rank)};
  int64_t batch = axes_size(&g.batch), m = axes_size(&g.m), n = axes_size(&g.n), k = axes_size(&g.k);
  if (min_i64(m, n) < FEWEST_ROWS || batch * max_i64(m, n) * k > MOST_PACKED) return false;

  Context *ctx = t->graph->ctx;
  Factor *a = pack(&g, &g.m, t->lhs, data), *b = pack(&g, &g.n, t->rhs, data);
  Scalar *sums = allocate_block(ctx, tensor_elements(t) * (int64_t)sizeof *sums);
  for (int64_t i = 0; i < batch; i++) multiply(&g, a + i * m * k, b + i * n * k, sums + i * m * n);
  Result result = {t->type, sums, out};
  sweep_matrices(&g, &g.m, &g.n, axes_position(t->graph, &outer), (Sweep){.visit = put_results, .user = &result});
  release_block(ctx, a);
  release_block(ctx, b);
  release_block(ctx, sums);
  return true;
}
