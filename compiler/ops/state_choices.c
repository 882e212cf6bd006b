/* A merged decoder chooses its new caches with an If, so their sizes would depend on data. But the loader must know
 * them. These are the two forms that it takes, with what each demands so that the sizes are the same in both branches:
 *
 *   one branch leaves the state as it is      that branch needs the state to have the other's shape already
 *   one appends to it, and one starts anew    the second needs the state to be empty */
#include "ops/branch.h"
#include "ops/build.h"
#include "ops/state.h"

/* In the branch of that origin. */
static bool demand_same_shape(const Origin *origin, const Tensor *a, const Tensor *b) {
  a->graph->origin = origin;
  bool same = rank_of(a) == rank_of(b);
  for (int i = 0; same && i < rank_of(a); i++) same = demand_equal(size_of(a, i), size_of(b, i));
  return same;
}

/* Each takes the number of the branch that does not use the state, and returns NULL for another form. */
static Tensor *written_in_one_branch(const Choice *choice, int fresh, Tensor *input) {
  Tensor *value = choice->results[fresh], *kept = choice->results[!fresh];
  bool stays = (kept->constant && !tensor_elements(kept)) || without_copies(kept) == input;
  if (!stays || !demand_same_shape(choice->origins[!fresh], input, value)) return NULL;
  value->graph->origin = choice->origins[fresh];
  Tensor *written = tensor_map(value->type, value->shape, load_each(value));
  written->constant = false;
  written->branch = written->origin->branch;
  return written;
}

static Tensor *appended_in_both(const Choice *choice, int fresh, Tensor *input, const Origin *outside) {
  Graph *graph = input->graph;
  const Splice *splice = without_copies(choice->results[!fresh])->splice;
  if (!splice || without_copies(splice->base) != input || !is_append(splice)) return NULL;
  Tensor *parts[2];
  parts[fresh] = choice->results[fresh];
  parts[!fresh] = splice->part;
  if (!shape_equal(&parts[0]->shape, &parts[1]->shape)) return NULL;
  graph->origin = choice->origins[fresh];
  if (!demand_equal(size_of(input, splice->axis), ex_index(graph, 0))) return NULL;
  graph->origin = outside;
  return concatenated((Tensor *[]){input, chosen_tensor(choice->condition, parts[0], parts[1])}, 2, splice->axis);
}

void resolve_state_choice(Graph *graph, const State *state) {
  Tensor *input = find_port(&graph->inputs, state->input);
  for (Port *port = graph->outputs.at; input && port != END_OF(graph->outputs); port++) {
    const Tensor *output = without_copies(port->tensor);
    if (strcmp(port->name, state->output) != 0 || !output->choice) continue;
    Tensor *resolved = NULL;
    for (int fresh = 0; fresh < 2 && !resolved; fresh++) {
      resolved = written_in_one_branch(output->choice, fresh, input);
      if (!resolved) resolved = appended_in_both(output->choice, fresh, input, output->origin);
    }
    if (resolved) port->tensor = resolved;
    graph->origin = output->origin;
  }
}
