#include "target/assemble.h"

#include "ir/print.h"
#include "plan/overflow.h"
#include "target/formulas.h"

static BundlePort describe_port(Port port) { return (BundlePort){port.name, port.tensor->type, port.tensor->shape}; }

BundleShapeSet assemble_ports(Context *ctx, const Graph *graph, const char *label) {
  BundleShapeSet set = {.label = label};
  for (int i = 0; i < graph->inputs.count; i++) PUSH(ctx, set.inputs, describe_port(graph->inputs.at[i]));
  for (int i = 0; i < graph->outputs.count; i++) PUSH(ctx, set.outputs, describe_port(graph->outputs.at[i]));
  assemble_sizes(graph, &set);
  return set;
}

static BundleTensor describe_buffer(const Buffer *buffer) {
  BundleTensor tensor = {.name = buffer->name, .type = buffer->type, .shape = buffer->shape, .index = buffer->index};
  switch (buffer->kind) {
  case BUFFER_INPUT: tensor.place = GFB_PLACE_INPUT; break;
  case BUFFER_OUTPUT: tensor.place = GFB_PLACE_OUTPUT; break;
  case BUFFER_WEIGHT: tensor.place = GFB_PLACE_WEIGHT; break;
  case BUFFER_STATE:
    tensor.place = GFB_PLACE_STATE;
    tensor.size = buffer->bytes;
    break;
  default:
    tensor.place = GFB_PLACE_ARENA;
    tensor.offset = buffer->offset;
    tensor.size = buffer->bytes;
  }
  return tensor;
}

static BundleArena describe_arena(Arena arena) {
  return (BundleArena){.size = arena.bytes,
                       .persistent = arena.kind != BUFFER_SCRATCH,
                       .zeroed = arena.kind == BUFFER_COUNTERS || arena.kind == BUFFER_RANDOM_KEY,
                       .share_key = arena.content};
}

static BundleUnit describe_unit(Context *ctx, const Unit *unit, int first_program) {
  BundleUnit out = {.name = unit->name,
                    .kernel = unit->kernel,
                    .config_id = unit->config_id,
                    .prepare = unit->prepare,
                    .program = first_program + unit->program,
                    .dimensions = 1,
                    .global_size = {unit->groups * unit->group_size},
                    .local_size = {unit->group_size},
                    .flops = runs_at_initial_sizes(unit) ? unit->flops : 0,
                    .bytes = runs_at_initial_sizes(unit) ? unit->bytes : 0,
                    .loop_turns = unit->loop_turns};
  for (int i = 0; i < unit->signature.count; i++) {
    static const gfb_argument_kind kinds[] = {[PASS_POINTER] = GFB_ARGUMENT_TENSOR,
                                              [PASS_POOL] = GFB_ARGUMENT_BUFFER,
                                              [PASS_OFFSET] = GFB_ARGUMENT_OFFSET,
                                              [PASS_IMAGE] = GFB_ARGUMENT_IMAGE};
    Argument argument = unit->signature.at[i];
    unsigned access = (argument.read ? GFB_READ : 0U) | (argument.written ? GFB_WRITE : 0U);
    PUSH(ctx, out.arguments, (BundleArgument){argument.buffer->id, access, kinds[argument.passing]});
  }
  return out;
}

static void fix_weight_offsets(BundleWorkload *workload, const Unit *unit) {
  for (int i = 0; i < unit->arguments.count; i++) {
    const Buffer *buffer = unit->arguments.at[i].buffer;
    if (buffer->kind != BUFFER_WEIGHT) continue;
    workload->tensors.at[buffer->id].offset = buffer->offset;
    workload->tensors.at[buffer->id].offset_is_fixed = true;
  }
}

static void describe_overflow_flags(Context *ctx, BundleWorkload *workload, const Unit *unit, int id) {
  for (int i = 0; i < unit->steps.count; i++) {
    if (!unit->steps.at[i]->watched) continue;
    const char *nodes = overflowing_nodes(ctx, unit->steps.at[i]);
    PUSH(ctx, workload->overflow_flags,
         (BundleOverflowFlag){id, unit->any_overflow->id, unit->overflows->id, i, nodes});
  }
}

_Static_assert((int)REPORT_FAILED == (int)GFB_REPORT_FAILED && (int)REPORT_AXES == (int)GFB_REPORT_AXES,
               "the planner lays a report out as the format asks");

static BundleReport describe_report(Context *ctx, const Plan *plan) {
  BundleReport report = {.exists = true, .tensor = plan->report.table->id};
  for (int i = 0; i < plan->report.checks.count; i++)
    PUSH(ctx, report.checks, (BundleCheck){plan->report.checks.at[i].text, plan->report.checks.at[i].values});
  for (int i = 0; i < plan->graph->outputs.count; i++) {
    const Shape *shape = &plan->graph->outputs.at[i].tensor->shape;
    for (int axis = 0; axis < shape->rank; axis++)
      if (shape->size[axis] && shape->size[axis]->counted)
        PUSH(ctx, report.axes, (BundleCountedAxis){i, axis, expr_string(shape->size[axis])});
  }
  return report;
}

BundleWorkload *assemble_workload(Context *ctx, BundleTarget *target, const Plan *plan, const BundleProgram *programs,
                                  int count) {
  BundleWorkload workload = {0};
  for (int i = 0; i < plan->arenas.count; i++) PUSH(ctx, workload.arenas, describe_arena(plan->arenas.at[i]));
  for (int i = 0; i < plan->buffers.count; i++) {
    PUSH(ctx, workload.tensors, describe_buffer(plan->buffers.at[i]));
    if (plan->buffers.at[i]->kind == BUFFER_RANDOM_KEY) PUSH(ctx, workload.random_keys, i);
  }
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    PUSH(ctx, workload.units, describe_unit(ctx, unit, target->programs.count));
    describe_overflow_flags(ctx, &workload, unit, i);
    if (unit->fixed_offsets) fix_weight_offsets(&workload, unit);
    target->group_size = max_i64(target->group_size, unit->group_size);
    target->local_memory = max_i64(target->local_memory, unit->local_memory);
  }
  assemble_ranged_units(plan, &workload);
  if (plan->report.table) workload.report = describe_report(ctx, plan);
  target->features |= plan->features | (plan->fp64 ? GFB_FEATURE_FP64 : 0U) | (plan->int64 ? GFB_FEATURE_INT64 : 0U);
  for (int i = 0; i < count; i++) PUSH(ctx, target->programs, programs[i]);
  PUSH(ctx, target->workloads, workload);
  return &target->workloads.at[target->workloads.count - 1];
}

void assemble_weights(Context *ctx, Bundle *bundle, const Weights *weights) {
  for (int i = bundle->weights.count; i < weights->stored.count; i++) {
    PUSH(ctx, bundle->weights, (BundleBytes){weights->stored.at[i].data, weights->stored.at[i].bytes});
    PUSH(ctx, bundle->weight_blocks, weights->stored.at[i].block);
  }
}

Bundle *assemble_bundle(Context *ctx, const Executable *executable) {
  Bundle *bundle = NEW(ctx, Bundle);
  BundleTarget target = target_describe(executable->target);
  (void)assemble_workload(ctx, &target, &executable->plan, executable->programs, executable->program_count);
  PUSH(ctx, bundle->targets, target);
  PUSH(ctx, bundle->shape_sets, assemble_ports(ctx, executable->plan.graph, ""));
  assemble_weights(ctx, bundle, executable->weights);
  return bundle;
}
