#include "step/planner.h"

#include "memory/weights.h"
#include <gpufuse/gpufuse.h>
#include <string.h>

void add_argument(Context *ctx, Arguments *arguments, Argument argument) {
  for (int i = 0; i < arguments->count; i++) {
    if (arguments->at[i].buffer != argument.buffer) continue;
    arguments->at[i].read |= argument.read;
    arguments->at[i].written |= argument.written;
    return;
  }
  PUSH(ctx, *arguments, argument);
}

int find_argument(const Arguments *arguments, const Buffer *buffer) {
  int i = 0;
  while (arguments->at[i].buffer != buffer) i++;
  return i;
}

int find_size_argument(const SizeArguments *sizes, SizeArgument wanted) {
  for (int i = 0; i < sizes->count; i++)
    if (sizes->at[i].size == wanted.size && sizes->at[i].form == wanted.form) return i;
  return -1;
}

int add_size_argument(Context *ctx, SizeArguments *sizes, SizeArgument wanted) {
  if (find_size_argument(sizes, wanted) < 0) PUSH(ctx, *sizes, wanted);
  return find_size_argument(sizes, wanted);
}

Step *new_step(Planner *p, const Group *group, const char *work_id) {
  Step *step = NEW(p->ctx, Step);
  *step = (Step){.group = group, .flops = ex_index(p->graph, 0), .settings = work_id};
  step->config_id = step->tuning_id = format(p->ctx, "%s:%s", p->machine->name, work_id);
  return step;
}

void add_template(Planner *p, Step *step, const char *name) { PUSH(p->ctx, step->templates, name); }

void define_text(Planner *p, Step *step, const char *name, const char *value) {
  for (int i = 0; i < step->parameters.count; i++) {
    if (strcmp(step->parameters.at[i].name, name) != 0) continue;
    CHECK(p->ctx, !strcmp(step->parameters.at[i].value, value));
    return;
  }
  PUSH(p->ctx, step->parameters, (Parameter){name, value});
}

/* Templates count in int, and may run a block past the end. */
static void check_fits(Planner *p, const Step *step, int64_t count) {
  enum { LARGEST_BLOCK = 1 << 20 };
  if (count <= INT32_MAX - LARGEST_BLOCK) return;
  const Origin *origin = step->group ? step->group->members.at[0]->origin : p->graph->origin;
  fail(p->ctx, "node '%s' (%s) runs over %lld rows or columns; the limit is 2^31", origin->node, origin->op,
       (long long)count);
}

void define(Planner *p, Step *step, const char *name, int64_t value) {
  check_fits(p, step, value);
  define_text(p, step, name, format(p->ctx, "%lld", (long long)value));
}

void define_size(Planner *p, Step *step, const char *name, Expr size) {
  if (ex_is_const(size)) {
    define(p, step, name, size->lo);
    return;
  }
  check_fits(p, step, size->samples[SAMPLE_LARGEST]);
  int place = add_size_argument(p->ctx, &step->sizes, (SizeArgument){size, .form = SIZE_ITSELF});
  define_text(p, step, name, format(p->ctx, "size%d", place));
}

void define_type(Planner *p, Step *step, const char *name, Type type, int lanes) {
  const char *scalar = type_opencl_name(register_type(type));
  define_text(p, step, name, lanes > 1 ? format(p->ctx, "%s%d", scalar, lanes) : scalar);
}

void define_buffer(Planner *p, Step *step, const char *name, Buffer *buffer) {
  bool is_its_own = buffer->kind == BUFFER_COUNTERS || (buffer->kind == BUFFER_SCRATCH && !buffer->holds);
  step->communicates |= is_its_own;
  add_argument(p->ctx, &step->arguments, (Argument){buffer, .read = true, .written = is_its_own});
  define_text(p, step, name, format(p->ctx, "b%d", find_argument(&step->arguments, buffer)));
}

void read_through_image(Planner *p, Step *step, Buffer *weight) {
  step->image = weight;
  p->features |= GFB_FEATURE_IMAGES;
}

/* The most that a size can be when the step runs. Larger ones are left to the next tier. */
static int64_t bound_in_tier(Planner *p, Expr size) {
  Tier *tier = p->tier;
  if (!tier->fits) return size->hi;
  int64_t bound = max_i64(size->samples[tier->last + 1], size_likely(size));
  tier->fits = ex_and(tier->fits, ex_le(size, ex_index(p->graph, bound)));
  return bound;
}

void define_partials(Planner *p, Step *step, Expr blocks, Type type, Shape parts) {
  int64_t most = bound_in_tier(p, blocks);
  Buffer *partials = new_buffer(p->memory, BUFFER_SCRATCH, type, SHAPE(most, parts.dim[0], parts.dim[1]));
  Buffer *arrivals = new_buffer(p->memory, BUFFER_COUNTERS, TYPE_U32, SHAPE(most));
  partials->name = arrivals->name = step->group->root->origin->node;
  partials->reason = "the partial sums of a product that is split along K";
  arrivals->reason = "counts the parts of a split product that have arrived";
  define_buffer(p, step, "PARTIALS", partials);
  define_buffer(p, step, "ARRIVALS", arrivals);
}

static Exprs nodes_of_hooks(Context *ctx, const Step *step) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < step->hooks.count; i++) {
    const Hook *hook = step->hooks.at[i];
    if (hook->result) ex_collect(hook->result, &seen, &nodes);
    for (int j = 0; j < hook->sums.count; j++) ex_collect(hook->sums.at[j], &seen, &nodes);
    for (int j = 0; j < hook->stores.count; j++) {
      ex_collect(hook->stores.at[j].position, &seen, &nodes);
      ex_collect(hook->stores.at[j].guard, &seen, &nodes);
      ex_collect(hook->stores.at[j].value, &seen, &nodes);
    }
  }
  map_release(ctx, &seen);
  return nodes;
}

/* In one call of the hooks. Of the library's functions only fmod loops, once for each bit between its exponents. */
static int64_t library_turns(const Exprs *nodes) {
  enum { FMOD_TURNS = 280, GPU_LANES = 4 };
  int64_t turns = 0;
  for (int i = 0; i < nodes->count; i++)
    if (nodes->at[i]->op == OP_REM && type_is_float(nodes->at[i]->type)) turns += FMOD_TURNS * GPU_LANES;
  return turns;
}

static bool fits_int(Expr index) { return index->lo >= INT32_MIN && index->hi <= INT32_MAX; }

/* The atoms of a size come ready-made, and the kernel adds them up. */
static void pass_size(Context *ctx, Step *step, Expr size) {
  if (ex_is_const(size)) return;
  bool is_atom = size->type == TYPE_INDEX && size->op != OP_ADD && !(size->op == OP_MUL && ex_is_const(size->arg[1]));
  if (is_atom && fits_int(size) && (!size->has_turn || size->op == OP_TURN))
    add_size_argument(ctx, &step->sizes, (SizeArgument){size, .form = SIZE_ITSELF});
  else
    for (int i = 0; i < size->count; i++) pass_size(ctx, step, size->arg[i]);
}

/* With the leaves themselves, the printer can spell any other size that its own substitutions leave. */
static void pass_sizes(Context *ctx, Step *step, const Exprs *nodes) {
  for (int i = 0; i < nodes->count; i++) {
    Expr e = nodes->at[i];
    if (e->op == OP_DIM || e->op == OP_COUNT || e->op == OP_TURN) pass_size(ctx, step, e);
    if (e->is_size) continue;
    for (int k = 0; k < e->count; k++)
      if (e->arg[k]->is_size) pass_size(ctx, step, e->arg[k]);
    if ((e->op != OP_SIZE_DIV && e->op != OP_SIZE_MOD) || !fits_int(e->arg[1]) || e->arg[1]->has_turn) continue;
    add_size_argument(ctx, &step->sizes, (SizeArgument){e->arg[1], .form = SIZE_RECIPROCAL});
    add_size_argument(ctx, &step->sizes, (SizeArgument){e->arg[1], .form = SIZE_SHIFT});
  }
}

static Expr tiles_of(Graph *graph, const Step *step) {
  return step->ranged_tiles ? step->ranged_tiles : ex_index(graph, step->tiles);
}

static Expr none_unless(Expr condition, Expr count) { return ex_select(condition, count, ex_like(count, 0)); }

static void skip_unless_taken(Step *step) {
  const Branch *branch = step->group ? step->group->branch : NULL;
  if (!branch) return;
  step->taken_tiles = tiles_of(branch->taken->graph, step);
  step->ranged_tiles = none_unless(branch->taken, step->taken_tiles);
}

void run_only_if(Step *step, Expr condition) {
  step->only_if = condition;
  step->ranged_tiles = none_unless(condition, tiles_of(condition->graph, step));
  step->flops = none_unless(condition, step->flops);
}

void finish_sized_step(Planner *p, Step *step, Expr tiles) {
  check_fits(p, step, tiles->samples[SAMPLE_LARGEST]);
  step->ranged_tiles = ex_is_const(tiles) ? NULL : tiles;
  finish_step(p, step, size_likely(tiles));
}

void finish_step(Planner *p, Step *step, int64_t tiles) {
  Exprs nodes = nodes_of_hooks(p->ctx, step);
  pass_sizes(p->ctx, step, &nodes);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_LOAD)
      add_argument(p->ctx, &step->arguments, (Argument){buffer_of(p->memory, nodes.at[i]->tensor), .read = true});
  for (int i = 0; i < step->hooks.count; i++)
    for (int j = 0; j < step->hooks.at[i]->stores.count; j++)
      add_argument(p->ctx, &step->arguments, (Argument){step->hooks.at[i]->stores.at[j].buffer, .written = true});
  for (int i = 0; i < step->arguments.count; i++)
    if (step->arguments.at[i].buffer->weight) claim_weight(p->memory, step->arguments.at[i].buffer);

  step->loop_turns *= 1 + library_turns(&nodes);
  step->tiles = tiles;
  skip_unless_taken(step);
  check_fits(p, step, tiles);
  define(p, step, "THREADS", step->threads);
  PUSH(p->ctx, p->steps, step);
}
