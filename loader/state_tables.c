/* Reads the tables of a bundle's graphs, and of the states that they share. */
#include "reader.h"

gfb_status gfbi_read_graphs(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  gfb_model *model = &bundle->model;
  const Table *table = &reader->tables[GFB_SECTION_GRAPHS];
  const gfb_file_graph *records = table->records;
  uint32_t output_slots = bundle->port_count - bundle->input_slots;
  model->graph_count = table->count ? table->count : 1;
  bundle->graphs = gfbi_bundle_allocate(bundle, model->graph_count, sizeof(gfb_graph));
  if (!bundle->graphs) return FAIL_MEMORY(reader->error);
  bundle->graphs[0] = (gfb_graph){"main", 0, model->shape_count, bundle->input_slots, output_slots};

  uint32_t first = 0;
  for (uint32_t i = 0; i < table->count; i++) {
    gfb_file_graph r = records[i];
    bundle->graphs[i] =
        (gfb_graph){gfbi_read_string(reader, r.name), first, r.shape_count, r.input_count, r.output_count};
    REQUIRE(reader, bundle->graphs[i].name && r.shape_count && r.shape_count <= model->shape_count - first,
            "a graph has no shape sets");
    REQUIRE(reader, r.input_count <= bundle->input_slots && r.output_count <= output_slots,
            "a graph miscounts its ports");
    first += r.shape_count;
  }
  REQUIRE(reader, !table->count || first == model->shape_count, "a shape set has no graph");
  model->input_count = bundle->graphs[0].input_count;
  model->output_count = bundle->graphs[0].output_count;
  return GFB_OK;
}

static gfb_status read_state(Reader *reader, const gfb_file_state *record, State *state) {
  bool as_halves = record->type == GFB_FLOAT32 && record->stored_type == GFB_FLOAT16;
  if (!gfb_type_size(record->type) || (record->stored_type != record->type && !as_halves))
    return FAIL_TOO_NEW(reader->error, "a state has type %" PRIu32 " as %" PRIu32, record->type, record->stored_type);
  REQUIRE(reader,
          record->rank <= GFB_MAX_RANK && (record->cache_axis < record->rank || record->cache_axis == GFB_FILE_NONE),
          "a state lacks an axis");
  uint64_t elements = 1;
  for (uint32_t i = 0; i < record->rank; i++) {
    int64_t capacity = state->info.dims[i] = record->capacity[i];
    REQUIRE(reader, record->least[i] >= 0 && record->least[i] <= capacity, "a state starts past its capacity");
    REQUIRE(reader, (uint64_t)capacity <= GFB_FILE_MAX_BYTES / (elements ? elements : 1), "a state is too large");
    elements *= (uint64_t)capacity;
  }
  state->file = *record;
  state->stored_size = elements * gfb_type_size(record->stored_type);
  state->info.name = gfbi_read_string(reader, record->name);
  state->info.type = record->type;
  state->info.rank = record->rank;
  state->info.size = elements * gfb_type_size(record->type);
  state->info.place = GFB_PLACE_STATE;
  return state->info.name ? GFB_OK : GFB_ERROR_DAMAGED;
}

gfb_status gfbi_read_states(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const Table *table = &reader->tables[GFB_SECTION_STATES];
  bundle->states = gfbi_bundle_allocate(bundle, table->count, sizeof(State));
  if (!bundle->states) return FAIL_MEMORY(reader->error);
  bundle->model.state_count = table->count;
  for (uint32_t i = 0; i < table->count; i++) {
    bundle->states[i].info.index = i;
    TRY(read_state(reader, (const gfb_file_state *)table->records + i, &bundle->states[i]));
  }
  return GFB_OK;
}

static bool is_size_within(const gfb_bundle *bundle, uint32_t shape, int64_t bound, uint32_t formula,
                           int64_t capacity) {
  return is_none_or_formula_of(&bundle->sizes, formula, shape) && bound >= GFB_FILE_UNTOUCHED && bound <= capacity;
}

gfb_status gfbi_read_state_axes(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const Table *table = &reader->tables[GFB_SECTION_STATE_AXES];
  const gfb_file_state_axis *axes = bundle->state_axes = gfbi_keep_records(reader, GFB_SECTION_STATE_AXES);
  if (!axes) return FAIL_MEMORY(reader->error);
  bundle->state_axis_count = table->count;
  for (const gfb_file_state_axis *a = axes; a < axes + table->count; a++) {
    REQUIRE(reader,
            a->shape < bundle->model.shape_count && a->state < bundle->model.state_count &&
                a->axis < bundle->states[a->state].info.rank,
            "an axis of a state has no place");
    gfb_tensor *state = &bundle->states[a->state].info;
    REQUIRE(reader,
            is_size_within(bundle, a->shape, a->before, a->before_formula, state->dims[a->axis]) &&
                is_size_within(bundle, a->shape, a->after, a->after_formula, state->dims[a->axis]),
            "an axis of a state has no size");
    if (a->dimension == GFB_FILE_NONE) continue;
    REQUIRE(reader, a->dimension < bundle->model.dimension_count, "a state sets no dimension");
    gfb_dimension *dimension =
        &bundle->sizes.dimensions[(size_t)a->shape * bundle->model.dimension_count + a->dimension];
    dimension->follows_state = 1;
    if (a->axis == bundle->states[a->state].file.cache_axis) state->axis_names[a->axis] = dimension->name;
  }
  return GFB_OK;
}
