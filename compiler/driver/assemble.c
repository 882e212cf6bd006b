/* Plans, in the bundle writer's terms. A buffer's id is its tensor's. */
#include "driver/compilation.h"
#include "plan/step.h"

static BundlePort describe_port(Port port) { return (BundlePort){port.name, port.tensor->type, port.tensor->shape}; }

void describe_model(Compilation *c) {
  Bundle *bundle = &c->bundle;
  *bundle =
      (Bundle){.name = c->model->graph.name, .producer = compiler_version(), .fingerprint = c->model->fingerprint};
  for (int i = 0; i < c->model->metadata.count; i++)
    PUSH(c->ctx, bundle->properties, (gfb_property){c->model->metadata.at[i].key, c->model->metadata.at[i].value});
  for (int i = 0; i < c->sets.count; i++) {
    const Graph *graph = c->sets.at[i].unplanned;
    BundleShapeSet set = {.label = c->sets.at[i].label};
    for (int k = 0; k < graph->inputs.count; k++) PUSH(c->ctx, set.inputs, describe_port(graph->inputs.at[k]));
    for (int k = 0; k < graph->outputs.count; k++) PUSH(c->ctx, set.outputs, describe_port(graph->outputs.at[k]));
    PUSH(c->ctx, bundle->shape_sets, set);
  }
}

static BundleTensor describe_buffer(const Buffer *buffer) {
  BundleTensor tensor = {.name = buffer->name, .type = buffer->type, .shape = buffer->shape, .index = buffer->index};
  switch (buffer->kind) {
  case BUFFER_INPUT: tensor.place = GFB_PLACE_INPUT; break;
  case BUFFER_OUTPUT: tensor.place = GFB_PLACE_OUTPUT; break;
  case BUFFER_WEIGHT: tensor.place = GFB_PLACE_WEIGHT; break;
  default:
    tensor.place = GFB_PLACE_ARENA;
    tensor.offset = buffer->offset;
    tensor.size = buffer->bytes;
  }
  return tensor;
}

static BundleArena describe_arena(Arena arena) {
  return (BundleArena){
      .size = arena.bytes, .persistent = arena.kind != BUFFER_SCRATCH, .zeroed = arena.kind == BUFFER_COUNTERS};
}

static BundleUnit describe_unit(Compilation *c, const Unit *unit, int first_program) {
  const TuningEntry *tuned = tuning_find(&c->tuning, unit->config_id);
  BundleUnit out = {.name = unit->name,
                    .kernel = unit->kernel,
                    .config_id = unit->config_id,
                    .prepare = unit->prepare,
                    .program = first_program + unit->program,
                    .dimensions = 1,
                    .global_size = {unit->groups * unit->group_size},
                    .local_size = {unit->group_size},
                    .batch_modifier = tuned ? tuned->batch_modifier : 0,
                    .flops = unit->flops,
                    .bytes = unit->bytes,
                    .loop_turns = unit->loop_turns};
  for (int i = 0; i < unit->signature.count; i++) {
    static const gfb_argument_kind kinds[] = {
        [PASS_POINTER] = GFB_ARGUMENT_TENSOR, [PASS_POOL] = GFB_ARGUMENT_BUFFER, [PASS_OFFSET] = GFB_ARGUMENT_OFFSET};
    Argument argument = unit->signature.at[i];
    unsigned access = (argument.read ? GFB_READ : 0U) | (argument.written ? GFB_WRITE : 0U);
    PUSH(c->ctx, out.arguments, (BundleArgument){argument.buffer->id, access, kinds[argument.passing]});
  }
  for (int i = 0; i < unit->steps.count; i++) {
    TuningEntry *entry = tuning_find(&c->tuning, unit->steps.at[i]->config_id);
    if (entry) entry->used = true;
  }
  return out;
}

void describe_workload(Compilation *c, BundleTarget *target, const Plan *plan, const BundleProgram *programs,
                       int count) {
  Context *ctx = c->ctx;
  BundleWorkload workload = {0};
  for (int i = 0; i < plan->arenas.count; i++) PUSH(ctx, workload.arenas, describe_arena(plan->arenas.at[i]));
  for (int i = 0; i < plan->buffers.count; i++) PUSH(ctx, workload.tensors, describe_buffer(plan->buffers.at[i]));
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    PUSH(ctx, workload.units, describe_unit(c, unit, target->programs.count));
    target->group_size = max_i64(target->group_size, unit->group_size);
    target->local_memory = max_i64(target->local_memory, unit->local_memory);
  }
  target->features |= (plan->fp64 ? GFB_FEATURE_FP64 : 0U) | (plan->int64 ? GFB_FEATURE_INT64 : 0U);
  for (int i = 0; i < count; i++) PUSH(ctx, target->programs, programs[i]);
  PUSH(ctx, target->workloads, workload);
  for (int i = c->bundle.weights.count; i < c->weights.stored.count; i++) {
    PUSH(ctx, c->bundle.weights, (BundleBytes){c->weights.stored.at[i].data, c->weights.stored.at[i].bytes});
    PUSH(ctx, c->bundle.weight_blocks, c->weights.stored.at[i].block);
  }
}
