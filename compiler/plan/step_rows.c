/* Steps on kernels/rows.cl: reductions, with whatever reads their results along the same rows, and thin products. */
#include "plan/planner.h"

enum { MOST_WINDOW = 64, SHORT_ROW = 4 };

static bool stores_elements(const Planner *p, const Group *group) {
  for (int i = 0; i < group->members.count && !group->root; i++) {
    const Node *node = node_of(&p->fusion, group->members.at[i]);
    if (node->stored && !node->per_row) return true;
  }
  return false;
}

static bool is_vector_type(Type type) {
  return type == TYPE_F32 || (type_is_integer(type) && type_size(type) <= 4 && type != TYPE_U32);
}

static int rows_lanes(const Planner *p, const Reduction *r, const Axes *along) {
  for (int i = 0; i < r->pass_count; i++)
    if (!is_vector_type(r->passes[i].term->type)) return 1;
  return vector_lanes(p, along, widest_vector(p));
}

/* How many work-items share a row: enough to fill the device, while each still has something to do. */
static Tilings rows_tilings(Planner *p, const Reduction *r, int64_t threads, int64_t rows, int64_t columns,
                            bool along_rows) {
  Tilings valid = {0};
  for (int split = 1; split <= threads && (split == 1 || split < 2 * columns); split *= 2) {
    double steps = (double)ceil_div(columns, split), groups = (double)ceil_div(rows, threads / split);
    int64_t together = min_i64(along_rows ? threads / split : split, 8); /* neighbours in memory */
    double combine = split == 1 ? 0 : p->machine->capability && !along_rows && split <= 32 ? 150 : 500;
    double each = (steps * (60 + 160 / (double)together) + combine) * r->pass_count + 600;
    PUSH(p->ctx, valid, (Tiling){{split}, .cost = each * (1 + groups / (16 * p->machine->cores))});
  }
  return valid;
}

static Builder begin_row_hook(Planner *p, Step *step, const Reduction *r, const char *name, int lanes, bool along_rows,
                              bool columns) {
  Builder b = begin_hook(p, step, name, columns || along_rows ? lanes : 1);
  hook_axes(&b, "row", &r->rows, along_rows, 0);
  if (columns) hook_axes(&b, "column", &r->columns, !along_rows, 0);
  for (int i = 0; i < r->pass_count; i++)
    hook_value(&b, format(p->ctx, "result%d", i), SLOT_RESULT + i, r->passes[i].term->type, along_rows);
  return b;
}

static void add_pass(Planner *p, Step *step, const Reduction *r, int index, int lanes, bool along_rows) {
  enum { SLOT_SUM = SLOT_RESULT + MOST_PASSES };
  Pass pass = r->passes[index];
  Type type = pass.term->type;
  Expr identity = ex_identity(p->graph, pass.combine, type);
  begin_hook(p, step, format(p->ctx, "start%d", index), lanes).hook->result = identity;

  Builder b = begin_row_hook(p, step, r, format(p->ctx, "add%d", index), lanes, along_rows, true);
  Expr sum = hook_value(&b, "sum", SLOT_SUM, type, true);
  b.hook->result = ex_binary(pass.combine, sum, hook_expr(&b, pass.term, identity));

  b = begin_hook(p, step, format(p->ctx, "join%d", index), along_rows ? lanes : 1);
  Expr left = hook_value(&b, "left", SLOT_RESULT, type, true);
  b.hook->result = ex_binary(pass.combine, left, hook_value(&b, "right", SLOT_SUM, type, true));

  define_type(p, step, format(p->ctx, "Sum%d", index), type, lanes);
  define_type(p, step, format(p->ctx, "Result%d", index), type, along_rows ? lanes : 1);
}

static void plan_rows(Planner *p, const Reduction *r, bool along_rows) {
  int lanes = rows_lanes(p, r, along_rows ? &r->rows : &r->columns);
  int64_t rows = ceil_div(axes_size(&r->rows), along_rows ? lanes : 1),
          columns = ceil_div(axes_size(&r->columns), along_rows ? 1 : lanes);
  Step *step = new_step(p, r->group, "rows", min_i64(p->machine->group_size, 128));
  Tilings valid = rows_tilings(p, r, step->threads, rows, columns, along_rows);
  const char *work = format(p->ctx, "%lldx%lld:p%d:%c%d", (long long)rows, (long long)columns, r->pass_count,
                            along_rows ? 'r' : 'c', lanes);
  int64_t split = choose_tiling(p, step, work, "split", &valid).value[0];

  const char *passes = "", *results = "";
  for (int i = 0; i < r->pass_count; i++) {
    add_pass(p, step, r, i, lanes, along_rows);
    passes = format(p->ctx, "%s%sX(%d)", passes, i ? " " : "", i);
    results = format(p->ctx, "%s%sresult%d", results, i ? ", " : "", i);
  }
  Builder b = begin_row_hook(p, step, r, "store_row", lanes, along_rows, false);
  hook_stores(&b, r->group, r->group->root ? STORE_ALL : STORE_ROWS);
  b = begin_row_hook(p, step, r, "store_element", lanes, along_rows, true);
  if (!r->group->root) hook_stores(&b, r->group, STORE_ELEMENTS);

  int64_t repeat = p->machine->cpu ? max_i64(ceil_div(rows, 8 * p->machine->cores), ceil_div(256, columns)) : 1;
  bool shuffles = p->machine->capability && !along_rows && split <= 32;
  define_text(p, step, "PASSES(X)", passes);
  define_text(p, step, "RESULTS", results);
  define(p, step, "ROWS", rows);
  define(p, step, "COLUMNS", columns);
  define(p, step, "ALONG_ROWS", along_rows);
  define(p, step, "SHUFFLE", shuffles);
  define(p, step, "REPEAT", repeat);
  step->local_memory = split > 1 && !shuffles ? step->threads * max_i64(8, along_rows ? 4 * lanes : 0) : 0;
  step->flops = axes_size(&r->rows) * axes_size(&r->columns) * (r->group->root ? 2 : r->pass_count);
  step->loop_turns = repeat * ((r->pass_count + 1) * (columns / split + 1) + 1) + 1;
  finish_step(p, step, ceil_div(rows, repeat * step->threads / split));
}

void plan_reduction(Planner *p, Reduction r) {
  Exprs terms = {0};
  for (int i = 0; i < r.pass_count; i++) PUSH(p->ctx, terms, r.passes[i].term);
  Axes space = axes_join(&r.rows, &r.columns);
  sort_by_stride(p, &terms, &space, &r.rows);
  sort_by_stride(p, &terms, &space, &r.columns);
  double row_stride = stride_along(p, &terms, &space, axes_last(&r.rows));
  double column_stride = stride_along(p, &terms, &space, axes_last(&r.columns));
  bool short_run = axes_last(&r.columns).extent <= SHORT_ROW && axes_size(&r.columns) <= MOST_WINDOW;
  bool along_rows = r.rows.count && (row_stride <= column_stride || short_run);
  Axes order = along_rows ? axes_join(&r.columns, &r.rows) : axes_join(&r.rows, &r.columns);
  add_group_buffers(p, r.group, &order);
  int size = ex_nodes(r.passes->term).count;
  if (along_rows && r.pass_count == 1 && axes_size(&r.columns) <= MOST_WINDOW && size <= 100 &&
      is_vector_type(r.passes->term->type) && !stores_elements(p, r.group))
    plan_window(p, &r);
  else
    plan_rows(p, &r, along_rows);
}
