#include "step/work.h"

#include "memory/address.h"
#include "memory/weights.h"
#include "step/fields.h"
#include "step/matrix.h"
#include <math.h>

static void see_as_maps(Planner *p, Work *work) {
  const Group *group = work->group;
  Exprs *accesses = NEW(p->ctx, Exprs);
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (member->output) PUSH(p->ctx, *accesses, ex_load(group->members.at[i], member->at));
  }
  Exprs values = group_exprs(p->fusion, group);
  for (int i = 0; i < values.count; i++) PUSH(p->ctx, *accesses, values.at[i]);
  work->accesses = accesses;

  const Tensor *first = group->members.at[0];
  /* Such as a position embedding that is resized. The weights that it reads are laid out to suit it. */
  bool is_of_weights = !first->reads_input && work_is_ranged(work);
  bool keeps_its_order = first->pinned || fused(p->fusion, first)->row_major || is_of_weights;
  if (!keeps_its_order) sort_by_stride(main_address(p->memory, accesses, &group->domain), &group->domain, &work->order);
  work->transposition = transposition_of(p, group, &work->order);
}

/* A weight that a product of another set of shapes has laid out already, as it lies. */
static Expr as_laid_out(void *user, Expr load) {
  const Planner *p = user;
  Tensor *t = load->tensor;
  bool has_layout =
      t->constant && t->shape.rank == 2 && weight_layout_in_use(p->memory, t, fused(p->fusion, t)->storage);
  return has_layout ? to_memory(p->memory, load) : load;
}

/* Where the lanes run along the rows, those vary fastest; but rows that lie further apart than the columns, as a
 * batch's images do, stay outermost. */
static Axes order_across_rows(Expr address, const Axes *space, const Axes *rows, const Axes *columns) {
  double column_stride = columns->count ? stride_along(address, space, columns->at[0]) : INFINITY;
  int inner_count = rows->count;
  while (inner_count > 1 && stride_along(address, space, rows->at[rows->count - inner_count]) > column_stride)
    inner_count--;
  Axes inner = axes_trailing(rows, inner_count), outer = axes_among(rows, ~axes_slots(&inner));
  Axes slower = axes_join(&outer, columns);
  return axes_join(&slower, &inner);
}

/* Overlapping windows on a plane, `stride` taps apart, whose lines make no whole vectors. A CPU loads one tap of
 * neighbouring windows far faster than it gathers a vector from several lines of one. */
static bool has_ragged_windows(const Machine *machine, const Axes *columns, double stride) {
  enum { NARROWEST_VECTOR = 4 };
  if (!machine->cpu || columns->count < 2) return false;
  int64_t line = axes_last(columns).extent;
  return stride < (double)line && line < machine->lanes && line % NARROWEST_VECTOR;
}

static void see_as_reduction(Planner *p, Work *work, Axes rows, Axes columns, const Pass *passes, int pass_count) {
  enum { SHORT_RUN = 4 };
  Exprs terms = {0};
  for (int i = 0; i < pass_count; i++) PUSH(p->ctx, terms, ex_map_loads(passes[i].term, as_laid_out, p));
  Axes space = axes_join(&rows, &columns);
  Expr address = main_address(p->memory, &terms, &space);
  sort_by_stride(address, &space, &rows);
  sort_by_stride(address, &space, &columns);

  double row_stride = stride_along(address, &space, axes_last(&rows));
  double column_stride = stride_along(address, &space, axes_last(&columns));
  bool too_short_for_vectors = axes_last(&columns).extent <= SHORT_RUN && axes_size(&columns) <= LARGEST_WINDOW;
  bool along_rows = rows.count && (row_stride <= column_stride || too_short_for_vectors ||
                                   has_ragged_windows(p->machine, &columns, row_stride / column_stride));

  RowReduction *reduction = NEW(p->ctx, RowReduction);
  *reduction = (RowReduction){work->group, rows, columns, passes, pass_count, along_rows};
  work->reduction = reduction;
  work->order = along_rows ? order_across_rows(address, &space, &rows, &columns) : axes_join(&rows, &columns);
  work->flops = ix_mul(axes_count(p->graph, &space), pass_count);
}

static void see_product_as_reduction(Planner *p, Work *work, const Gemm *gemm) {
  Expr b = gemm->b;
  const Buffer *packed = pack_weight(p, gemm, weight_along_k(gemm, axes_size(&gemm->k)));
  if (packed) {
    Expr batch = axes_position(p->graph, &gemm->batch);
    Expr k = axes_position(p->graph, &gemm->k);
    b = load_weight(gemm, packed, batch, k, axes_position(p->graph, &gemm->n));
  }
  Expr a = ex_cast(gemm->a, gemm->type);
  Pass *pass = NEW(p->ctx, Pass);
  *pass = (Pass){OP_ADD, ex_mul(a, ex_cast(b, gemm->type))};
  see_as_reduction(p, work, work->group->domain, gemm->k, pass, 1);
}

/* The batch comes after the rows for a grouped convolution, so that the groups of its channels lie together. */
static Axes gemm_store_order(const Gemm *gemm) {
  bool grouped = gemm->weight.constant && gemm->batch.count;
  Axes outer = grouped ? axes_join(&gemm->m, &gemm->batch) : axes_join(&gemm->batch, &gemm->m);
  return axes_join(&outer, &gemm->columns);
}

/* With too few rows or columns to reuse a loaded element, a contraction is a reduction: matrix-vector, or depthwise. */
static void see_contraction(Planner *p, Work *work) {
  enum { FEW = 4 };
  Gemm *gemm = NEW(p->ctx, Gemm);
  *gemm = gemm_of(p, work->group);
  if (p->machine->tensor_copies && work->group->precision.half_operands) order_rows_as_they_lie(p, gemm);
  int64_t few_rows = THIN_ROWS;
  /* A CPU streams a weight's panels as fast for one row. */
  if (p->machine->cpu) few_rows = gemm->weight.constant || fields_of(gemm).bytes.constant ? 0 : 1;

  /* Tensor cores or vectors may win even with most of their columns idle, as in a last convolution to three colours. */
  bool few_columns = axes_size(&gemm->n) < FEW;
  bool is_wide = p->machine->matrix != MATRIX_NONE || (p->machine->cpu && axes_size(&gemm->n) > 1);
  bool wastes_little = !few_columns || (is_wide && !gemm->batch.count);
  if (wastes_little && (gemm->type == TYPE_F32 || gemm->type == TYPE_I32)) work->gemm = gemm;
  if (work->gemm && !few_columns && axes_size(&gemm->m) > few_rows)
    work->order = gemm_store_order(gemm);
  else
    see_product_as_reduction(p, work, gemm);
  work->flops = gemm->flops;
}

static void see_attention(Planner *p, Work *work) {
  Attention *attention = NEW(p->ctx, Attention);
  *attention = attention_of(work->group);
  work->attention = attention;
  work->order = attention_store_order(attention);
  work->flops = attention->flops;
}

/* A CPU leaves running totals in the order in which their terms lie. */
static void see_scan(const Planner *p, Work *work) {
  Expr body = work->group->root->body;
  const Axes *domain = &work->group->domain;
  sort_by_stride(main_address(p->memory, &(Exprs){&body, 1, 1}, domain), domain, &work->order);
}

bool work_is_ranged(const Work *work) {
  const Tensor *root = work->group->root;
  return axes_are_ranged(&work->group->domain) || (root && shape_is_ranged(&root->inner));
}

const Work *work_of(Planner *p, const Group *group) {
  Work *work = NEW(p->ctx, Work);
  *work = (Work){group, .order = group->domain, .flops = ex_index(p->graph, 0)};
  if (has_root(work, TENSOR_CONTRACT)) {
    see_contraction(p, work);
  } else if (has_root(work, TENSOR_ATTENTION)) {
    see_attention(p, work);
  } else if (has_root(work, TENSOR_SCAN) && p->machine->cpu) {
    see_scan(p, work);
  } else if (group->passes.count) {
    Axes rows = axes_among(&group->domain, ~group->columns), columns = axes_among(&group->domain, group->columns);
    see_as_reduction(p, work, rows, columns, group->passes.at, group->passes.count);
  } else if (!group->root) {
    see_as_maps(p, work);
  }
  return work;
}
