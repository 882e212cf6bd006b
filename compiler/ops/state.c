/* A state lies in one buffer at its capacity, so that its rows stay where they are as it grows. Its input becomes a
 * view of that. What changes is a map whose home is there: the part that a splice puts in, or else the whole output. */
#include "ops/state.h"
#include "ir/counts.h"

#include <string.h>

#include "ir/live.h"
#include "ops/build.h"
#include "ops/declared.h"

typedef struct {
  Graph *graph;
  const OnnxModel *model;
  const LowerOptions *options;
  Map places; /* from a splice's place that data decides, to a load of it from memory */
} Keeper;

Tensor *find_port(const Ports *ports, const char *name) {
  for (int i = 0; i < ports->count; i++)
    if (!strcmp(ports->at[i].name, name)) return ports->at[i].tensor;
  return NULL;
}

static void drop_port(Ports *ports, const char *name) {
  int kept = 0;
  for (int i = 0; i < ports->count; i++)
    if (strcmp(ports->at[i].name, name) != 0) ports->at[kept++] = ports->at[i];
  ports->count = kept;
}

Tensor *without_copies(Tensor *t) {
  while (t->kind == TENSOR_MAP && !t->splice && t->body->op == OP_LOAD) {
    Tensor *source = t->body->tensor;
    if (source->type != t->type || !shape_equal(&source->shape, &t->shape) || t->body != load_each(source)) break;
    t = source;
  }
  return t;
}

/* A merged decoder gives an empty constant for the caches that its branch does not touch. */
Tensor *state_update(const Graph *graph, const State *state) {
  Tensor *output = find_port(&graph->outputs, state->output), *input = find_port(&graph->inputs, state->input);
  if (!output || (output->constant && !tensor_elements(output))) return NULL;
  return without_copies(output) == input ? NULL : output;
}

bool is_append(const Splice *splice) {
  return splice->place == ex_add(size_of(splice->base, splice->axis), tensor_coords(splice->part).at[splice->axis]);
}

/* Rows that are appended hide nothing from the input's other readers. Any others might. */
const Splice *splice_in_place(Graph *graph, Tensor *input, Tensor *output) {
  if (output->branch) return NULL; /* only some runs write it, and the splice may have readers in all */
  output = without_copies(output);
  const Splice *splice = output->splice;
  if (!splice || output->home.whole || without_copies(splice->base) != input) return NULL;
  if (is_append(splice)) return splice;
  Tensors live = live_tensors(graph);
  const int *readers = count_readers(graph, &live);
  for (Tensor *t = splice->base; t != input; t = t->body->tensor)
    if (readers[t->id] > 1) return NULL;
  return readers[input->id] > 1 ? NULL : splice;
}

/* ---- Writing ---- */

static Tensor *copy_of(Tensor *t) {
  Tensor *copy = tensor_map(t->type, t->shape, load_each(t));
  copy->constant = false;
  copy->branch = t->branch;
  return copy;
}

/* Every layer of a decoder has the same places, which one small step then computes. */
static Expr stored_place(Keeper *k, const Splice *splice) {
  Expr known = map_get(&k->places, splice->place);
  if (known) return known;
  Shape shape = splice->part->shape;
  for (int i = 0; i < shape.rank; i++)
    if (!has_slot(splice->place->vars, i)) shape = shape_with(shape, i, 1);
  Tensor *places = tensor_map(TYPE_I32, shape, ex_cast(ix_clamp(splice->place, -1, INT32_MAX), TYPE_I32));
  places->constant = false;
  places->pinned = true;
  known = ex_cast(load_broadcast(places, tensor_coords(splice->part)), TYPE_INDEX);
  map_put(k->graph->ctx, &k->places, splice->place, known);
  return known;
}

static Expr load_written(void *user, Expr load) {
  Tensor *const *swap = user;
  return load->tensor == swap[0] ? ex_load_if(load_guard(load), swap[1], load_coords(load)) : load;
}

/* Its store reads the places, of which fusion knows nothing. So its value reads them too, in a way that no pass can
 * simplify, and where it could be computed in their step, it gets one of its own. */
static void wait_for_places(Tensor *part, Expr place, Expr inside) {
  Expr never_stored = part->reads_input ? ex_like(part->body, 0) : ex_cast(place, part->body->type);
  part->body = ex_select(inside, part->body, never_stored);
  part->pinned = tensor_elements(part) == tensor_elements(ex_loads(place).at[0]->tensor);
}

/* The spliced tensor is then all there once its part is, and its readers load it from the state. */
static Tensor *write_part(Keeper *k, Tensor *store, Tensor *whole, const Splice *splice) {
  Expr place = splice->place->loads ? stored_place(k, splice) : splice->place;
  Expr inside = ix_inside(place, size_of(whole, splice->axis));
  Tensor *part = copy_of(splice->part);
  if (place->loads) wait_for_places(part, place, inside);
  part->home = (Home){store, splice->axis, .is_part = true, .place = place, .inside = inside};

  for (int i = 0; i < k->graph->outputs.count; i++)
    if (k->graph->outputs.at[i].tensor == whole) k->graph->outputs.at[i].tensor = copy_of(whole);
  whole->body = ex_map_loads(whole->body, load_written, (Tensor *[]){splice->part, part});
  whole->home = (Home){store, splice->axis, .is_part = false};
  return part;
}

/* While the old value may still be read, the new one waits in a buffer of its own. */
static Tensor *write_whole(Tensor *store, Tensor *output, bool is_read) {
  Tensor *whole = copy_of(is_read ? copy_of(output) : output);
  whole->home = (Home){store, .is_part = true, .comes_last = is_read};
  whole->pinned = is_read;
  return whole;
}

/* ---- The dimensions that a state sets ---- */

static const Dimension *declared_dimension(const Keeper *k, const char *input, int axis) {
  const ShapeBinding *given = given_shape(k->options, input);
  if (given) return find_dimension(k->graph, axis_name(k->graph->ctx, given, axis));
  for (int i = 0; i < k->model->graph.inputs.count; i++) {
    const OnnxValue *value = &k->model->graph.inputs.at[i];
    if (!strcmp(value->name, input) && axis < value->dims.count && value->dims.at[axis].size < 0)
      return find_dimension(k->graph, value->dims.at[axis].name);
  }
  return NULL;
}

/* One that an input has too, such as the batch, is the app's to set. */
static int dimension_set_by(const Keeper *k, const char *input, int axis) {
  const Dimension *dimension = declared_dimension(k, input, axis);
  for (const Port *port = k->graph->inputs.at; port != END_OF(k->graph->inputs); port++)
    for (int i = 0; i < rank_of(port->tensor); i++)
      if (declared_dimension(k, port->name, i) == dimension) return -1;
  return dimension ? (int)(dimension - k->graph->dimensions.at) : -1;
}

static void check_fixed_axes(const Keeper *k, const State *state, const StateUse *use) {
  for (int axis = 0; use->reads && use->written && axis < use->before.rank; axis++) {
    bool fixed = !use->before.size[axis] && !use->after.size[axis] && !declared_dimension(k, state->input, axis);
    if (fixed && use->before.dim[axis] != use->after.dim[axis])
      fail(k->graph->ctx, "--state: output '%s' has shape %s, which input '%s', of shape %s, can never take",
           state->output, shape_text(k->graph, use->after), state->input, shape_text(k->graph, use->before));
  }
}

/* ---- All states ---- */

typedef struct {
  Tensor *input, *output; /* either may be NULL */
  const Splice *splice;
} Ends;

static StateUse keep_state(Keeper *k, int index, Ends ends) {
  Graph *graph = k->graph;
  const State *state = &k->options->states.at[index];
  graph->origin = (ends.output ? ends.output : ends.input)->origin;
  StateUse use = {index, tensor_input(graph, state->input, state->storage, state->capacity), .reads = ends.input};
  graph->inputs.count--;
  if (ends.output) {
    Tensor *whole = without_copies(ends.output);
    bool in_place = ends.splice && !whole->home.whole; /* of two states, only one can hold it */
    use.after = ends.output->shape;
    if (shape_is_counted(&use.after))
      fail(k->graph->ctx, "--state: output '%s' has shape %s, which the data decides; leave it an output",
           state->output, shape_text(k->graph, use.after));
    use.written =
        in_place ? write_part(k, use.store, whole, ends.splice) : write_whole(use.store, ends.output, use.reads);
  }
  if (ends.input) {
    use.before = ends.input->shape;
    for (int axis = 0; axis < use.before.rank; axis++) use.dimensions[axis] = dimension_set_by(k, state->input, axis);
    if (tensor_elements(ends.input)) become_map(ends.input, ex_load(use.store, tensor_coords(ends.input)));
  }
  check_fixed_axes(k, state, &use);
  return use;
}

void keep_states(Graph *graph, const OnnxModel *model, const LowerOptions *options) {
  const States *states = &options->states;
  Ends *ends = NEW_ARRAY(graph->ctx, Ends, states->count);
  for (int i = 0; i < states->count; i++) {
    resolve_state_choice(graph, &states->at[i]);
    Tensor *input = find_port(&graph->inputs, states->at[i].input), *output = state_update(graph, &states->at[i]);
    ends[i] = (Ends){input, output, input && output ? splice_in_place(graph, input, output) : NULL};
  }
  for (int i = 0; i < states->count; i++) {
    drop_port(&graph->inputs, states->at[i].input);
    drop_port(&graph->outputs, states->at[i].output);
  }

  Keeper k = {graph, model, options, {0}};
  for (int i = 0; i < states->count; i++) {
    Tensor *input = ends[i].input;
    if (options->blank_states && input)
      become_map(input, ex_number(graph, value_type(input->type), 0));
    else if (!options->blank_states && (input || ends[i].output))
      PUSH(graph->ctx, graph->states, keep_state(&k, i, ends[i]));
  }
}
