/* The records of a bundle's graphs, and of the states that they share. */
#include "bundle/writer.h"

static void add_state(Writer *w, const BundleState *state) {
  gfb_file_state record = {.name = add_string(w, state->name),
                           .type = (uint32_t)type_onnx_code(state->type),
                           .stored_type = (uint32_t)type_onnx_code(state->storage),
                           .rank = (uint32_t)state->capacity.rank,
                           .cache_axis = state->cache_axis < 0 ? GFB_FILE_NONE : (uint32_t)state->cache_axis};
  for (int i = 0; i < state->capacity.rank; i++) {
    record.capacity[i] = state->capacity.dim[i];
    record.least[i] = state->least.dim[i];
  }
  ADD_RECORD(w, STATES, record);
}

void add_graphs_and_states(Writer *w) {
  const Bundle *bundle = w->bundle;
  const BundleShapeSet *set = bundle->shape_sets.at;
  for (int i = 0; i < bundle->graphs.count; i++) {
    BundleGraph graph = bundle->graphs.at[i];
    gfb_file_graph record = {add_string(w, graph.name), (uint32_t)graph.shape_sets, (uint32_t)set->inputs.count,
                             (uint32_t)set->outputs.count};
    ADD_RECORD(w, GRAPHS, record);
    set += graph.shape_sets;
  }
  for (int i = 0; i < bundle->states.count; i++) add_state(w, &bundle->states.at[i]);
}
