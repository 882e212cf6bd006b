/* From a bundle's description to its metadata records. Only what the writer itself would trip over is checked here;
 * the loader's reader checks the rest in the finished file. */
#include "base/hash.h"
#include "bundle/writer.h"

#include <string.h>

_Static_assert(MAX_RANK <= GFB_MAX_RANK, "a bundle holds every shape");
_Static_assert((int)BUNDLE_ALIGNMENT == (int)GFB_FILE_TENSOR_ALIGNMENT, "the planner aligns as the format asks");

/* The arenas of one target that are one buffer: its n-th scratch arenas, and those with one key. */
typedef struct {
  bool scratch;
  uint64_t key;
  uint32_t slot;
} SharedSlot;
typedef Vec(SharedSlot) SharedSlots;

static void *boxed(Context *ctx, uint32_t number) {
  uint32_t *box = NEW(ctx, uint32_t);
  *box = number;
  return box;
}

uint32_t add_string(Writer *w, const char *string) {
  if (!string) string = "";
  const uint32_t *known = map_get_string(&w->strings, string);
  if (known) return *known;
  Text *table = &w->tables[GFB_SECTION_STRINGS];
  uint32_t offset = (uint32_t)table->length;
  text_append(table, string, strlen(string) + 1);
  map_put_string(w->ctx, &w->strings, string, boxed(w->ctx, offset));
  return offset;
}

/* Returns its section. */
static uint32_t add_code(Writer *w, BundleBytes bytes) {
  size_t size = (size_t)bytes.size;
  const char *key = format(w->ctx, "%llx %zu", (unsigned long long)hash_bytes(bytes.data, size), size);
  const uint32_t *known = map_get_string(&w->code_numbers, key);
  if (known && size && !memcmp(w->codes.at[*known].data, bytes.data, size)) return GFB_FILE_FIRST_TABLE_COUNT + *known;
  uint32_t number = (uint32_t)w->codes.count;
  PUSH(w->ctx, w->codes, bytes);
  map_put_string(w->ctx, &w->code_numbers, key, boxed(w->ctx, number));
  return GFB_FILE_FIRST_TABLE_COUNT + number;
}

static gfb_file_tensor tensor_record(Writer *w, const char *name, Type type, const Shape *shape) {
  gfb_file_tensor record = {
      .name = add_string(w, name), .type = (uint32_t)type_onnx_code(type), .rank = (uint32_t)shape->rank};
  for (int i = 0; i < shape->rank; i++) record.dims[i] = shape->dim[i];
  return record;
}

/* A graph with fewer ports than another has empty ones without a name in their place. */
static gfb_file_tensor port_record(Writer *w, const BundleShapeSet *set, gfb_place place, int index) {
  static const BundlePort FILLER = {"", TYPE_U8, {.rank = 1}};
  bool input = place == GFB_PLACE_INPUT;
  CHECK(w->ctx, index >= 0 && index < (input ? w->input_slots : w->output_slots));
  const BundlePort *port = &FILLER;
  if (index < (input ? set->inputs.count : set->outputs.count))
    port = input ? &set->inputs.at[index] : &set->outputs.at[index];
  gfb_file_tensor record = tensor_record(w, port->name, port->type, &port->shape);
  record.place = place;
  record.index = (uint32_t)index;
  record.size = (uint64_t)shape_elements(&port->shape) * (uint64_t)type_size(port->type);
  return record;
}

static void add_shape_set(Writer *w, const BundleShapeSet *set) {
  gfb_file_shape record = {add_string(w, set->label)};
  ADD_RECORD(w, SHAPES, record);
  for (int i = 0; i < w->input_slots + w->output_slots; i++) {
    gfb_file_tensor port = i < w->input_slots ? port_record(w, set, GFB_PLACE_INPUT, i)
                                              : port_record(w, set, GFB_PLACE_OUTPUT, i - w->input_slots);
    ADD_RECORD(w, PORTS, port);
  }
}

static void place_weight(Writer *w, int index, gfb_file_tensor *record) {
  CHECK(w->ctx, index >= 0 && index < w->bundle->weights.count);
  if (!w->weight_numbers[index]) {
    PUSH(w->ctx, w->used_weights, index);
    w->weight_numbers[index] = w->used_weights.count;
  }
  record->index = (uint32_t)w->weight_numbers[index] - 1;
  record->size = (uint64_t)w->bundle->weights.at[index].size;
}

static void add_tensor(Writer *w, const BundleShapeSet *set, const BundleTensor *tensor) {
  bool port = tensor->place == GFB_PLACE_INPUT || tensor->place == GFB_PLACE_OUTPUT;
  gfb_file_tensor record = port ? port_record(w, set, tensor->place, tensor->index)
                                : tensor_record(w, tensor->name, tensor->type, &tensor->shape);
  record.place = tensor->place;
  if (tensor->place == GFB_PLACE_WEIGHT) place_weight(w, tensor->index, &record);
  if (tensor->place == GFB_PLACE_ARENA || tensor->place == GFB_PLACE_STATE) {
    record.index = (uint32_t)tensor->index;
    record.offset = (uint64_t)tensor->offset;
    record.size = (uint64_t)tensor->size;
  }
  ADD_RECORD(w, TENSORS, record);
}

static uint32_t shared_slot(Writer *w, SharedSlots *slots, bool scratch, uint64_t key) {
  for (int i = 0; i < slots->count; i++)
    if (slots->at[i].scratch == scratch && slots->at[i].key == key) return slots->at[i].slot;
  PUSH(w->ctx, *slots, (SharedSlot){scratch, key, w->slot_count});
  return w->slot_count++;
}

static void add_arenas(Writer *w, const BundleWorkload *workload, SharedSlots *slots) {
  uint64_t scratch_count = 0;
  for (int i = 0; i < workload->arenas.count; i++) {
    const BundleArena *arena = &workload->arenas.at[i];
    gfb_file_arena record = {.size = (uint64_t)arena->size};
    if (arena->persistent || arena->zeroed) {
      record.flags = GFB_ARENA_PERSISTENT | (arena->zeroed ? GFB_ARENA_ZEROED : 0U);
      record.slot = arena->share_key ? shared_slot(w, slots, false, arena->share_key) : w->slot_count++;
    } else {
      record.slot = shared_slot(w, slots, true, scratch_count++);
    }
    ADD_RECORD(w, ARENAS, record);
  }
}

static void add_unit(Writer *w, const BundleUnit *unit) {
  CHECK(w->ctx, unit->dimensions >= 1 && unit->dimensions <= 3);
  gfb_file_unit record = {.stage = unit->prepare ? GFB_STAGE_PREPARE : GFB_STAGE_RUN,
                          .program = (uint32_t)unit->program,
                          .dimensions = (uint32_t)unit->dimensions,
                          .batch_modifier = unit->batch_modifier,
                          .argument_count = (uint32_t)unit->arguments.count,
                          .flops = (uint64_t)unit->flops,
                          .bytes = (uint64_t)unit->bytes,
                          .loop_turns = (uint64_t)unit->loop_turns};
  record.name = add_string(w, unit->name); /* one at a time, as an initializer's order is not defined */
  record.kernel = add_string(w, unit->kernel);
  record.config_id = add_string(w, unit->config_id);
  for (int i = 0; i < unit->dimensions; i++) {
    record.global_size[i] = (uint64_t)unit->global_size[i];
    record.local_size[i] = (uint64_t)unit->local_size[i];
  }
  ADD_RECORD(w, UNITS, record);
  for (int i = 0; i < unit->arguments.count; i++) {
    gfb_file_argument argument = {unit->arguments.at[i].kind, (uint32_t)unit->arguments.at[i].tensor,
                                  unit->arguments.at[i].access};
    if (argument.kind == GFB_ARGUMENT_IMAGE) { /* which the first release would refuse, even in another's target */
      gfb_file_image image = {(uint32_t)(w->tables[GFB_SECTION_ARGUMENTS].length / sizeof argument)};
      ADD_RECORD(w, IMAGES, image);
      argument.kind = GFB_ARGUMENT_BUFFER;
    }
    ADD_RECORD(w, ARGUMENTS, argument);
  }
}

static void add_overflow_flags(Writer *w, const BundleWorkload *workload) {
  uint32_t number = (uint32_t)(w->tables[GFB_SECTION_WORKLOADS].length / sizeof(gfb_file_workload));
  for (int i = 0; i < workload->overflow_flags.count; i++) {
    const BundleOverflowFlag *flag = &workload->overflow_flags.at[i];
    gfb_file_overflow_flag record = {.workload = number,
                                     .unit = (uint32_t)flag->unit,
                                     .summary = (uint32_t)flag->summary,
                                     .tensor = (uint32_t)flag->tensor,
                                     .word = (uint32_t)flag->word,
                                     .nodes = add_string(w, flag->nodes)};
    ADD_RECORD(w, OVERFLOW_FLAGS, record);
  }
}

static void add_random_keys(Writer *w, const BundleWorkload *workload) {
  uint32_t number = (uint32_t)(w->tables[GFB_SECTION_WORKLOADS].length / sizeof(gfb_file_workload));
  for (int i = 0; i < workload->random_keys.count; i++) {
    gfb_file_random_key record = {number, (uint32_t)workload->random_keys.at[i]};
    ADD_RECORD(w, RANDOM_KEYS, record);
  }
}

static void add_workload(Writer *w, const BundleShapeSet *set, const BundleWorkload *workload, SharedSlots *slots) {
  gfb_file_workload record = {(uint32_t)workload->arenas.count, (uint32_t)workload->tensors.count,
                              (uint32_t)workload->units.count};
  add_overflow_flags(w, workload);
  add_random_keys(w, workload);
  add_sizes_of_workload(w, workload, (int)(set - w->bundle->shape_sets.at));
  ADD_RECORD(w, WORKLOADS, record);
  add_arenas(w, workload, slots);
  for (int i = 0; i < workload->tensors.count; i++) add_tensor(w, set, &workload->tensors.at[i]);
  for (int i = 0; i < workload->units.count; i++)
    if (workload->units.at[i].prepare) add_unit(w, &workload->units.at[i]);
  for (int i = 0; i < workload->units.count; i++)
    if (!workload->units.at[i].prepare) add_unit(w, &workload->units.at[i]);
}

static void add_program(Writer *w, const BundleProgram *program) {
  gfb_file_program record = {add_string(w, program->options), (uint32_t)program->codes.count};
  ADD_RECORD(w, PROGRAMS, record);
  for (int i = 0; i < program->codes.count; i++) {
    const BundleCode *code = &program->codes.at[i];
    gfb_file_code form = {code->kind, (uint32_t)code->capability, add_code(w, code->bytes)};
    ADD_RECORD(w, CODES, form);
  }
}

static void add_target(Writer *w, const BundleTarget *target) {
  gfb_file_target record = {.name = add_string(w, target->name),
                            .device_class = target->device_class,
                            .min_capability = (uint32_t)target->min_capability,
                            .max_capability = (uint32_t)target->max_capability,
                            .program_count = (uint32_t)target->programs.count,
                            .features = target->features,
                            .local_memory = (uint64_t)target->local_memory,
                            .group_size = (uint64_t)target->group_size};
  record.identity = add_string(w, target->identity);
  ADD_RECORD(w, TARGETS, record);
  for (int i = 0; i < target->programs.count; i++) add_program(w, &target->programs.at[i]);
  CHECK(w->ctx, target->workloads.count == w->bundle->shape_sets.count);
  SharedSlots slots = {0};
  for (int i = 0; i < target->workloads.count; i++)
    add_workload(w, &w->bundle->shape_sets.at[i], &target->workloads.at[i], &slots);
}

static void add_model(Writer *w, const Bundle *bundle) {
  for (int i = 0; i < bundle->shape_sets.count; i++) {
    w->input_slots = (int)max_i64(w->input_slots, bundle->shape_sets.at[i].inputs.count);
    w->output_slots = (int)max_i64(w->output_slots, bundle->shape_sets.at[i].outputs.count);
  }
  gfb_file_model model = {.name = add_string(w, bundle->name),
                          .fingerprint = bundle->fingerprint,
                          .input_count = (uint32_t)w->input_slots,
                          .output_count = (uint32_t)w->output_slots};
  model.producer = add_string(w, bundle->producer);
  ADD_RECORD(w, MODEL, model);
  for (int i = 0; i < bundle->properties.count; i++) {
    gfb_file_property property = {.key = add_string(w, bundle->properties.at[i].key)};
    property.value = add_string(w, bundle->properties.at[i].value);
    ADD_RECORD(w, PROPERTIES, property);
  }
}

static void add_self_test(Writer *w, const BundleSelfTest *test) {
  ADD_RECORD(w, SELF_TESTS, test->record);
  for (uint32_t i = 0; i < test->record.answer_count; i++) {
    gfb_file_answer answer = {.value = test->answers[i]};
    ADD_RECORD(w, ANSWERS, answer);
  }
}

void build_tables(Writer *w) {
  const Bundle *bundle = w->bundle;
  CHECK(w->ctx, bundle->shape_sets.count > 0 && bundle->targets.count > 0);
  CHECK(w->ctx, !bundle->weight_blocks.count || bundle->weight_blocks.count == bundle->weights.count);
  for (int kind = 0; kind < GFB_FILE_TABLE_COUNT; kind++) w->tables[kind].ctx = w->ctx;
  w->weight_numbers = NEW_ARRAY(w->ctx, int, bundle->weights.count);
  add_model(w, bundle);
  for (int i = 0; i < bundle->shape_sets.count; i++) add_shape_set(w, &bundle->shape_sets.at[i]);
  add_sizes_of_shape_sets(w);
  add_graphs_and_states(w);
  for (int i = 0; i < bundle->targets.count; i++) add_target(w, &bundle->targets.at[i]);
  for (int i = 0; i < bundle->self_tests.count; i++) add_self_test(w, &bundle->self_tests.at[i]);
}
