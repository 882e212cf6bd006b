/* The plan as text. */
#include "ir/print.h"
#include "plan/plan.h"

static void print_hook(Text *out, const Hook *hook) {
  text_printf(out, "    %s(", hook->name);
  for (int i = 0; i < hook->inputs.count; i++) {
    HookInput input = hook->inputs.at[i];
    text_printf(out, "%s%s: %c%d", i ? ", " : "", input.name, input.type == TYPE_INDEX ? 'i' : 'v', input.slot);
  }
  text_printf(out, ") x%d", hook->lanes);
  if (hook->result) {
    text_printf(out, " = ");
    print_expr(out, hook->result);
  }
  for (int i = 0; i < hook->sums.count; i++) {
    text_printf(out, "\n      sums[%d] = ", i);
    print_expr(out, hook->sums.at[i]);
  }
  for (int i = 0; i < hook->stores.count; i++) {
    Store store = hook->stores.at[i];
    text_printf(out, "\n      ");
    print_expr(out, ex_load_if(store.guard, store.buffer->memory, (Coords){1, {store.position}}));
    text_printf(out, " = ");
    print_expr(out, store.value);
  }
  text_printf(out, "\n");
}

void print_plan(Text *out, const Plan *plan) {
  static const char *const kinds[] = {
      [BUFFER_INPUT] = "input",       [BUFFER_OUTPUT] = "output",   [BUFFER_WEIGHT] = "weight",
      [BUFFER_STATE] = "state",       [BUFFER_SCRATCH] = "scratch", [BUFFER_PREPARED] = "prepared",
      [BUFFER_COUNTERS] = "counters", [BUFFER_RANDOM_KEY] = "key"};
  print_machine(out, &plan->machine);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *b = plan->buffers.at[i];
    text_printf(out, "t%d: %s%s = %s %d + %lld\n", b->memory->id, type_name(b->type), shape_string(out->ctx, &b->shape),
                kinds[b->kind], b->index, (long long)b->offset);
  }
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    text_printf(out, "%s %s: %lld groups of %lld\n", unit->prepare ? "prepare" : "run", unit->name,
                (long long)unit->groups, (long long)unit->group_size);
    for (int j = 0; j < unit->steps.count; j++) {
      const Step *step = unit->steps.at[j];
      text_printf(out, "  %s: %lld tiles\n", step->settings, (long long)step->tiles);
      for (int k = 0; k < step->hooks.count; k++) print_hook(out, step->hooks.at[k]);
    }
  }
}
