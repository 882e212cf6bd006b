#include "plan/verify.h"

static bool overlap(const Buffer *a, const Buffer *b) {
  return buffer_is_in_arena(a) && buffer_is_in_arena(b) && a->index == b->index && a->offset < b->offset + b->bytes &&
         b->offset < a->offset + a->bytes;
}

static void verify_step(const Plan *plan, const Step *step, int *written_in) {
  Context *ctx = plan->graph->ctx;
  CHECK(ctx, step->tiles > 0 && step->threads <= plan->machine.group_size &&
                 step->local_memory <= plan->machine.local_memory);
  for (int i = 0; i < step->arguments.count; i++) {
    Argument argument = step->arguments.at[i];
    const Buffer *buffer = argument.buffer;
    bool given = buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_WEIGHT || buffer->kind == BUFFER_RANDOM_KEY;
    bool is_ready =
        given || buffer->kind == BUFFER_STATE || (written_in[buffer->id] && written_in[buffer->id] <= step->phase);
    CHECK(ctx, argument.written ? !given : is_ready);
    CHECK(ctx, !buffer_is_in_arena(buffer) || buffer->offset + buffer->bytes <= plan->arenas.at[buffer->index].bytes);
    for (int j = 0; j < i; j++) CHECK(ctx, !overlap(buffer, step->arguments.at[j].buffer));
    if (argument.written) written_in[buffer->id] = step->phase + 1;
  }
}

void verify_plan(const Plan *plan) {
  Context *ctx = plan->graph->ctx;
  int *written_in = NEW_ARRAY(ctx, int, plan->buffers.count); /* the phase, plus 1 */
  for (int u = 0; u < plan->units.count; u++) {
    const Unit *unit = plan->units.at[u];
    for (int i = 0; i < unit->limits.count; i++) CHECK(ctx, written_in[unit->limits.at[i].buffer->id]);
    for (int s = 0; s < unit->steps.count; s++) verify_step(plan, unit->steps.at[s], written_in);
  }
  for (int i = 0; i < plan->buffers.count; i++)
    CHECK(ctx, plan->buffers.at[i]->kind != BUFFER_OUTPUT || !plan->buffers.at[i]->bytes || written_in[i]);
}
