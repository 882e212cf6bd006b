/* --state: pairs outputs with inputs by name, over all graphs, and finds the room that each pair needs. */
#include <ctype.h>
#include <string.h>

#include "driver/compilation.h"
#include "driver/names.h"
#include "ops/build.h"
#include "ops/state.h"

/* ---- Names ---- */

/* What the pattern's * stands for in the name; "" without a *; NULL if the name does not match. */
static const char *match(Context *ctx, const char *pattern, const char *name) {
  const char *star = strchr(pattern, '*');
  if (!star) return strcmp(pattern, name) != 0 ? NULL : "";
  size_t head = (size_t)(star - pattern), tail = strlen(star + 1), length = strlen(name);
  if (length < head + tail || strncmp(pattern, name, head) != 0 || strcmp(star + 1, name + length - tail) != 0)
    return NULL;
  return copy_string(ctx, name + head, length - head - tail);
}

static const char *fill_in(Context *ctx, const char *pattern, const char *text) {
  const char *star = strchr(pattern, '*');
  return star ? format(ctx, "%.*s%s%s", (int)(star - pattern), pattern, text, star + 1) : pattern;
}

static OnnxNames port_names(const Compilation *c, bool inputs) {
  OnnxNames names = {0};
  EACH_SET(c, set) {
    const Ports *ports = inputs ? &set->unplanned->inputs : &set->unplanned->outputs;
    for (int i = 0; i < ports->count; i++)
      if (!names_hold(names, ports->at[i].name)) PUSH(c->ctx, names, ports->at[i].name);
  }
  return names;
}

static void add_state(Context *ctx, States *states, const char *output, const char *input) {
  for (const State *known = states->at; known < states->at + states->count; known++) {
    bool same_output = !strcmp(known->output, output), same_input = !strcmp(known->input, input);
    if (same_output && same_input) return;
    if (same_output) fail(ctx, "--state feeds output '%s' to both '%s' and '%s'", output, known->input, input);
    if (same_input) fail(ctx, "--state feeds both '%s' and '%s' to input '%s'", known->output, output, input);
  }
  PUSH(ctx, *states, (State){.input = input, .output = output, .cache_axis = -1});
}

static void add_states(const Compilation *c, States *states, StatePattern pattern) {
  Context *ctx = c->ctx;
  OnnxNames inputs = port_names(c, true), outputs = port_names(c, false);
  const char *lacking = NULL;
  bool paired = false;
  for (int i = 0; i < outputs.count; i++) {
    const char *text = match(ctx, pattern.output, outputs.at[i]);
    if (!text) continue;
    const char *input = fill_in(ctx, pattern.input, text);
    if (names_hold(inputs, input)) {
      add_state(ctx, states, outputs.at[i], input);
      paired = true;
    } else if (!lacking) {
      lacking = input;
    }
  }
  if (paired) return;
  if (lacking) fail(ctx, "--state: no graph has an input '%s'%s", lacking, suggestion_or_list(ctx, lacking, inputs));
  fail(ctx, "--state: no graph has an output '%s'%s", pattern.output, suggestion_or_list(ctx, pattern.output, outputs));
}

/* ---- Room ---- */

static void make_room(Context *ctx, State *state, const Tensor *t, bool *is_first) {
  if (*is_first) {
    state->type = t->type;
    state->capacity.rank = state->least.rank = rank_of(t);
    for (int axis = 0; axis < rank_of(t); axis++) state->least.dim[axis] = INT64_MAX;
  }
  *is_first = false;
  if (t->type != state->type || rank_of(t) != state->capacity.rank)
    fail(ctx, "--state: output '%s' and input '%s' differ: one is %s with %d axes, and one %s with %d", state->output,
         state->input, type_name(state->type), state->capacity.rank, type_name(t->type), rank_of(t));
  for (int axis = 0; axis < rank_of(t); axis++)
    state->capacity.dim[axis] = max_i64(state->capacity.dim[axis], t->shape.dim[axis]);
}

/* A state that a run computes from itself would gather the errors of rounding, so it stays in float. */
static void measure_state(const Compilation *c, State *state) {
  bool is_first = true, may_be_half = c->options->half;
  EACH_SET(c, set) {
    Graph *graph = set->unplanned;
    resolve_state_choice(graph, state);
    Tensor *input = find_port(&graph->inputs, state->input), *output = state_update(graph, state);
    if (input) make_room(c->ctx, state, input, &is_first);
    if (output) make_room(c->ctx, state, output, &is_first);
    for (int axis = 0; input && axis < rank_of(input); axis++)
      state->least.dim[axis] = min_i64(state->least.dim[axis], size_of(input, axis)->lo);

    const Splice *splice = input && output ? splice_in_place(graph, input, output) : NULL;
    if (splice && size_of(input, splice->axis) != size_of(output, splice->axis)) state->cache_axis = splice->axis;
    if (output && ((input && !splice) || output->origin->keep_fp32)) may_be_half = false;
    if (splice && splice->part->origin->keep_fp32) may_be_half = false;
  }
  state->storage = may_be_half && state->type == TYPE_F32 ? TYPE_F16 : state->type;
}

/* ---- Advice ---- */

static bool looks_like_state(Graph *graph, Port input, Port output) {
  if (output.tensor->splice) return splice_in_place(graph, input.tensor, output.tensor) && rank_of(input.tensor) >= 4;
  bool alike = input.tensor->type == output.tensor->type && shape_equal(&input.tensor->shape, &output.tensor->shape);
  return alike && graph->inputs.count > 1 && graph->outputs.count > 1 &&
         !strncmp(input.name, output.name, strlen(input.name));
}

/* 'present.*=past.*' for "present.0.key" and "past.0.key". */
static const char *pattern_of(Context *ctx, const char *output, const char *input) {
  int in = (int)strlen(input), out = (int)strlen(output), shared = 0;
  while (shared < in && shared < out && input[in - 1 - shared] == output[out - 1 - shared]) shared++;
  while (shared && isalnum((unsigned char)input[in - shared])) shared--;
  if (shared < 2) return format(ctx, "%s=%s", output, input);
  return format(ctx, "%.*s*=%.*s*", out - shared + 1, output, in - shared + 1, input);
}

static void suggest_states(const Compilation *c) {
  Context *ctx = c->ctx;
  OnnxNames patterns = {0};
  Text flags = {.ctx = ctx};
  EACH_SET(c, set) {
    Graph *graph = set->unplanned;
    for (int i = 0; i < graph->inputs.count; i++) {
      for (int k = 0; k < graph->outputs.count; k++) {
        if (!looks_like_state(graph, graph->inputs.at[i], graph->outputs.at[k])) continue;
        const char *pattern = pattern_of(ctx, graph->outputs.at[k].name, graph->inputs.at[i].name);
        if (names_hold(patterns, pattern)) continue;
        PUSH(ctx, patterns, pattern);
        text_printf(&flags, " --state %s", shell_word(ctx, pattern));
      }
    }
  }
  if (patterns.count)
    note(ctx, "some outputs look like the next run's inputs; to keep them on the device, add%s", text_string(&flags));
}

void bind_states(Compilation *c) {
  if (!c->options->states.count) suggest_states(c);
  for (int i = 0; i < c->options->states.count; i++) add_states(c, &c->states, c->options->states.at[i]);
  for (int i = 0; i < c->states.count; i++) measure_state(c, &c->states.at[i]);
  EACH_SET(c, set) {
    c->at_work = set;
    set->options.states = c->states;
    keep_states(set->unplanned, set->model, &set->options);
  }
  c->at_work = NULL;
}
