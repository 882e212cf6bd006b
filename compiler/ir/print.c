#include "ir/print.h"

#include "ir/region.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"

typedef struct {
  Text *out;
  Map shared; /* from a value that is used twice to its name, "" until it is printed */
  int names;
} Printer;

static const char *infix(Op op) {
  static const char *const spelling[OP_SELECT + 1] = {
      [OP_ADD] = "+",      [OP_SUB] = "-",       [OP_MUL] = "*",      [OP_DIV] = "/", [OP_FLOORDIV] = "//",
      [OP_FLOORMOD] = "%", [OP_SIZE_DIV] = "//", [OP_SIZE_MOD] = "%", [OP_AND] = "&", [OP_OR] = "|",
      [OP_LT] = "<",       [OP_LE] = "<=",       [OP_EQ] = "==",      [OP_NE] = "!="};
  return spelling[op];
}

static void print_node(Printer *p, Expr e, bool bare);

static void print_list(Printer *p, const char *open, const Expr *args, int count, const char *close) {
  text_printf(p->out, "%s", open);
  for (int i = 0; i < count; i++) {
    if (i) text_printf(p->out, ", ");
    print_node(p, args[i], true);
  }
  text_printf(p->out, "%s", close);
}

static void print_operator(Printer *p, Expr e, bool bare) {
  if (e->op == OP_LOAD) {
    text_printf(p->out, "t%d", e->tensor->id);
    print_list(p, "[", e->arg, e->count - 1, "");
    if (!ex_is(load_guard(e), 1)) print_list(p, " if ", &e->arg[e->count - 1], 1, "");
    text_printf(p->out, "]");
  } else if (infix(e->op)) {
    if (!bare) text_printf(p->out, "(");
    print_node(p, e->arg[0], e->arg[0]->op == e->op || (e->op == OP_ADD && e->arg[0]->op == OP_MUL));
    text_printf(p->out, " %s ", infix(e->op));
    print_node(p, e->arg[1], e->op == OP_ADD && e->arg[1]->op == OP_MUL);
    if (!bare) text_printf(p->out, ")");
  } else {
    text_printf(p->out, "%s", e->op == OP_CAST ? type_name(e->type) : op_name(e->op));
    print_list(p, "(", e->arg, e->count, ")");
  }
}

/* The dimension whose size this is, or NULL. */
static const Dimension *dimension_of(Expr e) {
  for (int i = 0; e->is_size && e->ranged && i < e->graph->dimensions.count; i++)
    if (e->graph->dimensions.at[i].size == e) return &e->graph->dimensions.at[i];
  return NULL;
}

static void print_node(Printer *p, Expr e, bool bare) {
  if (dimension_of(e)) {
    text_printf(p->out, "%s", dimension_of(e)->name);
    return;
  }
  const char *name = map_get(&p->shared, e);
  if (name && *name) {
    text_printf(p->out, "%s", name);
  } else if (name) {
    name = format(p->out->ctx, "$%d", p->names++);
    text_printf(p->out, "(%s = ", name);
    print_operator(p, e, true);
    text_printf(p->out, ")");
    map_put(p->out->ctx, &p->shared, e, name);
  } else if (e->op == OP_DIM) {
    const Dimension *dimension = &e->graph->dimensions.at[e->slot];
    text_printf(p->out, "(%s // %lld)", dimension->name, (long long)dimension->range.step);
  } else if (e->op == OP_TURN) {
    text_printf(p->out, "turn%d", region_depth(e->region->outer));
  } else if (e->op == OP_COUNT) {
    text_printf(p->out, "%s", e->graph->counts.at[e->slot].name);
  } else if (e->op == OP_VAR) {
    text_printf(p->out, "%c%d", e->type == TYPE_INDEX ? 'i' : 'v', (int)e->slot);
  } else if (e->op != OP_CONST) {
    print_operator(p, e, bare);
  } else if (type_is_float(e->type)) {
    text_printf(p->out, "%.9g", e->value.f);
  } else {
    text_printf(p->out, "%lld", (long long)e->value.i);
  }
}

void print_expr(Text *out, Expr e) {
  Printer p = {.out = out};
  Map used = {0};
  Exprs nodes = ex_nodes(e);
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.at[i]->count; j++) {
      Expr arg = nodes.at[i]->arg[j];
      bool brief = !arg->count || (arg->type == TYPE_INDEX && !arg->arg[0]->count);
      if (!brief) map_put(out->ctx, map_get(&used, arg) ? &p.shared : &used, arg, "");
    }
  }
  print_node(&p, e, true);
  map_release(out->ctx, &used);
  map_release(out->ctx, &p.shared);
}

const char *expr_string(Expr e) {
  Text text = {.ctx = e->graph->ctx};
  print_expr(&text, e);
  return text_string(&text);
}

const char *shape_formula(Context *ctx, const Shape *shape) {
  const char *list = "";
  for (int i = 0; i < shape->rank; i++) {
    const char *size = shape->size[i] ? expr_string(shape->size[i]) : format(ctx, "%lld", (long long)shape->dim[i]);
    list = format(ctx, "%s%s%s", list, i ? "," : "", size);
  }
  return format(ctx, "[%s]", list);
}

static void print_tensor(Text *out, Tensor *t) {
  static const char *const kinds[] = {
      [TENSOR_INPUT] = "input",   [TENSOR_DATA] = "data",         [TENSOR_MAP] = "map",
      [TENSOR_REDUCE] = "reduce", [TENSOR_CONTRACT] = "contract", [TENSOR_SCAN] = "scan",
      [TENSOR_SORT] = "sort",     [TENSOR_SCATTER] = "scatter",   [TENSOR_ATTENTION] = "attention",
      [TENSOR_STORE] = "store",   [TENSOR_CARRIED] = "carried",   [TENSOR_SUPPRESS] = "suppress",
      [TENSOR_MEMORY] = "memory"};
  text_printf(out, "%*s", 2 * region_depth(t->region), "");
  text_printf(out, "t%d: %s%s = %s", t->id, type_name(t->type), shape_formula(out->ctx, &t->shape), kinds[t->kind]);
  if (t->combine != OP_CONST && t->kind != TENSOR_CONTRACT) text_printf(out, " %s", op_name(t->combine));
  if (t->descending) text_printf(out, " descending");
  if (t->inner.rank) text_printf(out, " over %s", shape_formula(out->ctx, &t->inner));
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) {
    text_printf(out, i ? "; " : " ");
    print_expr(out, *places[i]);
  }
  for (int i = 0; t->sources && i < t->sources->count; i++) text_printf(out, " t%d", t->sources->at[i]->id);
  if (t->branch) text_printf(out, " when %s", expr_string(t->branch->taken));
  if (is_store_part(t)) text_printf(out, " -> t%d[%s]", t->home.whole->id, expr_string(t->home.place));
  text_printf(out, *t->origin->op ? "  # %s\n" : "%s\n", t->origin->op);
}

void print_graph(Text *out, Graph *graph) {
  Tensors order = graph_needed(graph, NULL, NULL);
  for (int i = 0; i < order.count; i++) print_tensor(out, order.at[i]);
  for (int i = 0; i < graph->outputs.count; i++)
    text_printf(out, "output %d = t%d\n", i, graph->outputs.at[i].tensor->id);
}
