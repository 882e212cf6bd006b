#include "target/formulas.h"

#include "ir/counts.h"
#include "ir/print.h"
#include "ir/size_search.h"
#include "schedule/repeats.h"

typedef struct {
  Context *ctx;
  BundleFormulas *list;
  Map places; /* from a size to its formula's place */
} Formulas;

static uint32_t append(Formulas *f, gfb_file_formula formula) {
  PUSH(f->ctx, *f->list, formula);
  return (uint32_t)f->list->count - 1;
}

static uint32_t constant(Formulas *f, int64_t value) {
  return append(f, (gfb_file_formula){.operation = GFB_FORMULA_CONSTANT, .value = value});
}

static uint32_t binary(Formulas *f, gfb_file_operation operation, uint32_t a, uint32_t b) {
  return append(f, (gfb_file_formula){.operation = operation, .operands = {a, b}});
}

static uint32_t negated(Formulas *f, uint32_t truth) { return binary(f, GFB_FORMULA_EQUAL, truth, constant(f, 0)); }

/* The leaf counts steps. */
static uint32_t dimension(Formulas *f, Expr leaf) {
  uint32_t size = append(f, (gfb_file_formula){.operation = GFB_FORMULA_DIMENSION, .value = leaf->slot});
  int64_t step = leaf->graph->dimensions.at[leaf->slot].range.step;
  return step == 1 ? size : binary(f, GFB_FORMULA_DIVIDE, size, constant(f, step));
}

static uint32_t operation_on(Formulas *f, Expr size, const uint32_t *operands) {
  uint32_t a = operands[0], b = operands[1];
  switch (size->op) {
  case OP_CONST: return constant(f, size->value.i);
  case OP_DIM: return dimension(f, size);
  case OP_ADD: return binary(f, GFB_FORMULA_ADD, a, b);
  case OP_MUL: return binary(f, GFB_FORMULA_MULTIPLY, a, b);
  case OP_FLOORDIV:
  case OP_SIZE_DIV: return binary(f, GFB_FORMULA_DIVIDE, a, b);
  case OP_FLOORMOD:
  case OP_SIZE_MOD: return binary(f, GFB_FORMULA_MODULO, a, b);
  case OP_AND:
  case OP_MIN: return binary(f, GFB_FORMULA_MIN, a, b);
  case OP_OR:
  case OP_MAX: return binary(f, GFB_FORMULA_MAX, a, b);
  case OP_NOT: return negated(f, a);
  case OP_LT: return binary(f, GFB_FORMULA_LESS, a, b);
  case OP_LE: return negated(f, binary(f, GFB_FORMULA_LESS, b, a));
  case OP_EQ: return binary(f, GFB_FORMULA_EQUAL, a, b);
  case OP_NE: return negated(f, binary(f, GFB_FORMULA_EQUAL, a, b));
  case OP_SELECT:
    return append(f, (gfb_file_formula){.operation = GFB_FORMULA_SELECT, .operands = {a, b, operands[2]}});
  default: fail(f->ctx, "internal error: a size has the operator %s", op_name(size->op));
  }
}

/* Takes NULL too. */
static uint32_t formula_of(Formulas *f, Expr size) {
  if (!size) return GFB_FILE_NO_FORMULA;
  size = with_counts_at(size, COUNTS_AT_LIMITS); /* only a launch's totals have any, and those are for profiles */
  uint32_t *place = map_get(&f->places, size), operands[3] = {0};
  if (place) return *place;
  for (int i = 0; i < size->count; i++) operands[i] = formula_of(f, size->arg[i]);
  place = NEW(f->ctx, uint32_t);
  *place = operation_on(f, size, operands);
  map_put(f->ctx, &f->places, size, place);
  return *place;
}

static void add_ranged_axes(Formulas *f, BundleShapeSet *set, int port, const Shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    Expr size = shape->size[axis];
    if (size && !size->counted)
      PUSH(f->ctx, set->ranged_axes, (BundleRangedAxis){port, axis, formula_of(f, size), expr_string(size)});
  }
}

static void add_state_axes(Formulas *f, BundleShapeSet *set, const StateUse *use) {
  for (int axis = 0; axis < use->store->shape.rank; axis++) {
    gfb_file_state_axis record = {.state = (uint32_t)use->index, .axis = (uint32_t)axis};
    record.dimension = use->reads && use->dimensions[axis] >= 0 ? (uint32_t)use->dimensions[axis] : GFB_FILE_NONE;
    record.before = use->reads ? use->before.dim[axis] : GFB_FILE_UNTOUCHED;
    record.after = use->written ? use->after.dim[axis] : GFB_FILE_UNTOUCHED;
    record.before_formula = formula_of(f, use->before.size[axis]);
    record.after_formula = formula_of(f, use->after.size[axis]);
    PUSH(f->ctx, set->state_axes, record);
  }
}

void assemble_sizes(const Graph *graph, BundleShapeSet *set) {
  Formulas f = {graph->ctx, &set->formulas, {0}};
  const int64_t *initial = usual_dimension_values(graph);
  for (int i = 0; i < graph->dimensions.count; i++) {
    const Dimension *d = &graph->dimensions.at[i];
    PUSH(f.ctx, set->dimensions, (BundleDimension){d->name, d->range, initial[i]});
  }
  for (int i = 0; i < graph->demands.count; i++) {
    const Demand *d = &graph->demands.at[i];
    BundleDemand described = {formula_of(&f, d->relation), .text = demand_string(d)};
    described.left = formula_of(&f, d->left);
    described.right = formula_of(&f, d->right);
    PUSH(f.ctx, set->demands, described);
  }
  for (int i = 0; i < graph->inputs.count; i++) add_ranged_axes(&f, set, i, &graph->inputs.at[i].tensor->shape);
  for (int i = 0; i < graph->outputs.count; i++)
    add_ranged_axes(&f, set, graph->inputs.count + i, &graph->outputs.at[i].tensor->shape);
  for (int i = 0; i < graph->states.count; i++) add_state_axes(&f, set, &graph->states.at[i]);
}

static uint32_t formula_of_argument(Formulas *f, SizeArgument argument) {
  uint32_t size = formula_of(f, argument.size);
  if (argument.form == SIZE_ITSELF) return size;
  return binary(f, argument.form == SIZE_SHIFT ? GFB_FORMULA_SHIFT : GFB_FORMULA_RECIPROCAL, size, size);
}

static void add_totals(Formulas *f, const Unit *unit, BundleRangedUnit *ranged) {
  ranged->flops = ranged->bytes = constant(f, 0);
  for (int i = 0; i < unit->steps.count; i++) {
    const Step *step = unit->steps.at[i];
    Expr turns = total_turns(step->flops->graph, step_region(step));
    ranged->flops = binary(f, GFB_FORMULA_ADD, ranged->flops, formula_of(f, ex_mul(step->flops, turns)));
    for (int k = 0; k < step->arguments.count; k++) {
      Expr bytes = ex_mul(bytes_moved(step, step->arguments.at[k].buffer), turns);
      ranged->bytes = binary(f, GFB_FORMULA_ADD, ranged->bytes, formula_of(f, bytes));
    }
  }
  if (!unit->tier) return;
  ranged->flops = binary(f, GFB_FORMULA_MULTIPLY, ranged->flops, formula_of(f, unit->tier->taken));
  ranged->bytes = binary(f, GFB_FORMULA_MULTIPLY, ranged->bytes, formula_of(f, unit->tier->taken));
}

static void add_repeats(Formulas *f, const Plan *plan, BundleWorkload *workload) {
  RegionSpans spans = region_spans(f->ctx, &plan->units);
  for (int i = 0; i < spans.count; i++) {
    RegionSpan span = spans.at[i];
    if (!is_repeated(span.region)) continue;
    Expr turns = span.region->turns;
    gfb_file_repeat repeat = {.unit = (uint32_t)span.first,
                              .unit_count = (uint32_t)(span.end - span.first),
                              .turns = (uint32_t)turns->hi,
                              .formula = formula_of(f, turns->ranged ? turns : NULL)};
    PUSH(f->ctx, workload->repeats, repeat);
  }
}

void assemble_ranged_units(const Plan *plan, BundleWorkload *workload) {
  Formulas f = {plan->graph->ctx, &workload->formulas, {0}};
  add_repeats(&f, plan, workload);
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    if (!unit->ranged_groups && !unit->sizes.count && !total_turns(plan->graph, unit->region)->ranged) continue;
    BundleRangedUnit ranged = {i, .groups = formula_of(&f, unit->ranged_groups)};
    for (int k = 0; k < unit->sizes.count; k++)
      PUSH(f.ctx, ranged.arguments, formula_of_argument(&f, unit->sizes.at[k]));
    add_totals(&f, unit, &ranged);
    PUSH(f.ctx, workload->ranged_units, ranged);
  }
}
