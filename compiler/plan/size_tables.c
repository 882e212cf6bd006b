/* A size table is a buffer of ints that one work-item writes between two levels. It does for sizes with counts what the
 * loader does for the others: it tests the demands, and works out each step's size arguments and count of tiles.
 *
 * Once a check has failed every later count of tiles is 0, so no step runs on sizes that it was not made for. */
#include "plan/size_tables.h"

#include "ir/counts.h"
#include "ir/interval.h"
#include "step/grid.h"

enum { INT_BITS = 31 };

typedef struct Table {
  Planner *p;
  int level;
  const struct Table *previous;
  Buffer *buffer;
  Exprs words;      /* int64 values */
  Map word_of;      /* from one of those to its place */
  Map value_of;     /* from a size to its int64 value */
  int *count_words; /* by count: where the next table finds it */
  Expr head[REPORT_AXES];
} Table;

static Expr number(const Table *t, int64_t value) { return ex_scalar(t->p->graph, TYPE_I64, (Scalar){.i = value}); }

static Expr within(const Table *t, Expr value, int64_t least, int64_t most) {
  return ex_min(ex_max(value, number(t, least)), number(t, most));
}

static Expr read_word(const Table *t, int word) {
  return ex_cast(load_buffer(ex_bool(t->p->graph, true), t->buffer, ex_index(t->p->graph, word)), TYPE_I64);
}

static int add_word(Table *t, Expr value) {
  const int *place = map_get(&t->word_of, value);
  if (place) return *place;
  map_put(t->p->ctx, &t->word_of, value, KEEP(t->p->ctx, int, t->words.count));
  PUSH(t->p->ctx, t->words, value);
  return t->words.count - 1;
}

/* ---- Sizes as values ---- */

static Expr as_computed(const Count *count) { return ex_load(count->value, (Coords){0}); }

static Expr within_bounds(const Table *t, const Count *count) {
  return within(t, as_computed(count), count->leaf->lo, count->leaf->hi);
}

static Expr count_value(const Table *t, Expr leaf) {
  const Count *count = &t->p->graph->counts.at[leaf->slot];
  if (count->level == t->level) return within_bounds(t, count);
  return read_word(t->previous, t->previous->count_words[leaf->slot]);
}

static Expr floor_quotient(const Table *t, Expr x, Expr divisor, bool may_be_negative) {
  if (!may_be_negative) return ex_div(x, divisor);
  Expr lowered = ex_add(ex_sub(x, divisor), number(t, 1));
  return ex_div(ex_select(ex_lt(x, number(t, 0)), lowered, x), divisor);
}

static Expr operate(const Table *t, Expr size, const Expr *operands) {
  bool divides = size->op == OP_FLOORDIV || size->op == OP_SIZE_DIV;
  if (!divides && size->op != OP_FLOORMOD && size->op != OP_SIZE_MOD) return ex_rebuild(size, operands);
  Expr divisor = size->arg[1]->lo < 1 ? ex_max(operands[1], number(t, 1)) : operands[1];
  Expr quotient = floor_quotient(t, operands[0], divisor, size->arg[0]->lo < 0);
  return divides ? quotient : ex_sub(operands[0], ex_mul(quotient, divisor));
}

/* An int64 for an index, and a bool for a bool. */
static Expr value_of(Table *t, Expr size) {
  if (size->op == OP_COUNT) return count_value(t, size);
  if (!size->count) return size->type == TYPE_BOOL ? size : ex_cast(size, TYPE_I64);
  Expr value = map_get(&t->value_of, size), operands[3] = {size, size, size};
  if (value) return value;
  for (int i = 0; i < size->count; i++) operands[i] = value_of(t, size->arg[i]);
  value = operate(t, size, operands);
  map_put(t->p->ctx, &t->value_of, size, value);
  return value;
}

/* As GFB_FORMULA_SHIFT. The logarithm is found a bit at a time, from the highest. */
static Expr shift_for(const Table *t, Expr divisor) {
  Expr rest = ex_sub(divisor, number(t, 1)), shift = number(t, INT_BITS);
  for (int bits = 16; bits; bits /= 2) {
    Expr high = ex_le(number(t, (int64_t)1 << bits), rest);
    shift = ex_add(shift, ex_select(high, number(t, bits), number(t, 0)));
    rest = ex_select(high, ex_binary(OP_SHR, rest, number(t, bits)), rest);
  }
  return ex_add(shift, rest);
}

static Expr argument_value(Table *t, SizeArgument argument) {
  Expr value = value_of(t, argument.size);
  if (argument.form == SIZE_ITSELF) return value;
  Expr divisor = ex_max(value, number(t, 1)), shift = shift_for(t, divisor);
  if (argument.form == SIZE_SHIFT) return shift;
  return ex_add(ex_div(ex_binary(OP_SHL, number(t, 1), shift), divisor), number(t, 1));
}

/* ---- Checks ---- */

static Expr all_is_well(const Table *t) { return ex_eq(t->head[REPORT_FAILED], number(t, 0)); }

/* The report keeps the first failure. Either value may be NULL. */
static void add_check(Table *t, Report *report, Expr holds, const char *text, Expr left, Expr right) {
  PUSH(t->p->ctx, report->checks, (SizeCheck){text, (left != NULL) + (right != NULL)});
  Expr fails_first = ex_and(all_is_well(t), ex_not(holds));
  Expr told[REPORT_AXES] = {number(t, report->checks.count), left, right};
  for (int i = 0; i < REPORT_AXES; i++)
    if (told[i]) t->head[i] = ex_select(fails_first, within(t, told[i], INT32_MIN, INT32_MAX), t->head[i]);
}

static void check_bounds(Table *t, Report *report, const Count *count) {
  Interval possible = interval_of(count->value->body);
  if (possible.lo >= (double)count->leaf->lo && possible.hi <= (double)count->leaf->hi) return;
  const Origin *origin = count->value->origin;
  const char *text = format(t->p->ctx, "node '%s' (%s) needs its size to be from %lld to its bound of %lld",
                            origin->node, origin->op, (long long)count->leaf->lo, (long long)count->leaf->hi);
  add_check(t, report, ex_eq(within_bounds(t, count), as_computed(count)), text, as_computed(count), NULL);
}

static int level_of_demand(const Demand *demand) {
  int64_t sides = max_i64(level_of_counts(demand->left), level_of_counts(demand->right));
  return (int)max_i64(level_of_counts(demand->relation), sides);
}

static void add_checks(Table *t, Report *report) {
  const Graph *graph = t->p->graph;
  for (int i = 0; i < graph->counts.count; i++)
    if (graph->counts.at[i].level == t->level) check_bounds(t, report, &graph->counts.at[i]);
  for (const Demand *d = graph->checks.at; d != END_OF(graph->checks); d++) {
    if (level_of_demand(d) != t->level) continue;
    Expr left = d->left ? value_of(t, d->left) : NULL, right = d->left ? value_of(t, d->right) : NULL;
    add_check(t, report, value_of(t, d->relation), demand_string(d), left, right);
  }
}

/* ---- Tables ---- */

static Table *start_table(Planner *p, const Table *previous, Report *report) {
  Table *t = KEEP(p->ctx, Table, p, previous ? previous->level + 1 : 1, .previous = previous);
  for (int i = 0; i < REPORT_AXES; i++) t->head[i] = previous ? read_word(previous, i) : number(t, 0);
  add_checks(t, report);
  for (int i = 0; i < REPORT_AXES; i++) PUSH(p->ctx, t->words, t->head[i]);
  return t;
}

static void report_outputs(Table *t) {
  const Ports *outputs = &t->p->graph->outputs;
  for (int i = 0; i < outputs->count; i++) {
    const Shape *shape = &outputs->at[i].tensor->shape;
    for (int axis = 0; axis < shape->rank; axis++)
      if (shape->size[axis] && shape->size[axis]->counted) PUSH(t->p->ctx, t->words, value_of(t, shape->size[axis]));
  }
}

static void pass_counts_on(Table *t) {
  const Graph *graph = t->p->graph;
  t->count_words = NEW_ARRAY(t->p->ctx, int, graph->counts.count);
  for (int i = 0; i < graph->counts.count; i++)
    if (graph->counts.at[i].level <= t->level) t->count_words[i] = add_word(t, value_of(t, graph->counts.at[i].leaf));
}

static void add_sizes_of_step(Table *t, Step *step) {
  Expr tiles = step->ranged_tiles ? value_of(t, step->ranged_tiles) : number(t, step->tiles);
  step->tiles_word = add_word(t, ex_select(all_is_well(t), tiles, number(t, 0)));
  for (SizeArgument *size = step->sizes.at; size != END_OF(step->sizes); size++)
    if (size->size->counted) size->word = add_word(t, argument_value(t, *size));
  if (step->loop_turns) step->loop_turns += 2; /* for the loop over its tiles */
}

/* Reports show the step as a part of the group that computes one of its counts. */
static void write_table(Table *t) {
  Planner *p = t->p;
  const Count *count = p->graph->counts.at;
  while (count->level != t->level) count++;
  p->graph->origin = count->value->origin;
  t->buffer = new_buffer(p->memory, BUFFER_SCRATCH, TYPE_I32, SHAPE(t->words.count));
  t->buffer->name = count->name;
  t->buffer->reason = "the sizes that follow from the data";

  Step *step = new_step(p, fused(p->fusion, count->value)->group, "map");
  step->threads = grid_threads(p->machine);
  step->ends_level = true;
  HookBuilder b = begin_hook(p, step, "compute", 1);
  Expr one = ex_index(p->graph, 1), always = ex_bool(p->graph, true);
  hook_index(&b, "row", one);
  hook_index(&b, "column", one);
  for (int i = 0; i < t->words.count; i++)
    hook_store(&b, t->buffer, ex_index(p->graph, i), always, ex_cast(t->words.at[i], TYPE_I32));
  finish_grid_step(p, step, (Grid){one, one});
}

Report add_size_tables(Planner *p) {
  Report report = {0};
  int levels = last_level(p->graph), next = 0;
  Steps steps = p->steps;
  p->steps = (Steps){0};
  while (next < steps.count && !steps.at[next]->group->level) PUSH(p->ctx, p->steps, steps.at[next++]);

  Table *t = NULL;
  for (int level = 1; level <= levels; level++) {
    t = start_table(p, t, &report);
    if (level == levels)
      report_outputs(t);
    else
      pass_counts_on(t);
    int end = next;
    while (end < steps.count && steps.at[end]->group->level == level) add_sizes_of_step(t, steps.at[end++]);
    write_table(t);
    for (; next < end; next++) {
      steps.at[next]->size_table = t->buffer;
      add_argument(p->ctx, &steps.at[next]->arguments, (Argument){t->buffer, .read = true});
      PUSH(p->ctx, p->steps, steps.at[next]);
    }
    report.table = t->buffer;
  }
  CHECK(p->ctx, next == steps.count);
  return report;
}
