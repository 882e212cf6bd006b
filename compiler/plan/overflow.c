#include "plan/overflow.h"

#include "base/text.h"
#include "fuse/half_range.h"

bool store_may_overflow(const Store *store) {
  return store->buffer->type == TYPE_F16 && may_overflow_half(store->value);
}

bool staging_may_overflow(const Hook *hook) {
  return hook->staged && !hook->verbatim && hook->result->type == TYPE_F32 && may_overflow_half(hook->result);
}

static void add_node(Text *list, const char *node) {
  const char *quoted = format(list->ctx, "'%s'", node);
  if (!strstr(text_string(list), quoted)) text_printf(list, "%s%s", list->length ? ", " : "", quoted);
}

const char *overflowing_nodes(Context *ctx, const Step *step) {
  Text list = {.ctx = ctx};
  for (int i = 0; i < step->hooks.count; i++) {
    const Hook *hook = step->hooks.at[i];
    if (staging_may_overflow(hook)) add_node(&list, step->group->members.at[0]->origin->node);
    for (int k = 0; k < hook->stores.count; k++) {
      const Buffer *buffer = hook->stores.at[k].buffer;
      if (store_may_overflow(&hook->stores.at[k]))
        add_node(&list, buffer->holds ? buffer->holds->origin->node : buffer->name);
    }
  }
  return text_string(&list);
}

static bool needs_watching(const Step *step) {
  for (int i = 0; i < step->hooks.count; i++) {
    const Hook *hook = step->hooks.at[i];
    if (staging_may_overflow(hook)) return true;
    for (int k = 0; k < hook->stores.count; k++)
      if (store_may_overflow(&hook->stores.at[k])) return true;
  }
  return false;
}

static Buffer *new_flags(Memory *memory, int count, const char *name) {
  Buffer *flags = new_buffer(memory, BUFFER_COUNTERS, TYPE_U32, SHAPE(count));
  flags->name = name;
  flags->reason = "tells the loader that a half has overflowed";
  return flags;
}

/* The flags belong to the unit and not to its steps, which would otherwise seem to depend on one another. */
void add_overflow_flags(Memory *memory, const Units *units) {
  Buffer *summary = NULL;
  for (int i = 0; i < units->count; i++) {
    Unit *unit = units->at[i];
    bool any = false;
    for (int k = 0; k < unit->steps.count; k++) {
      unit->steps.at[k]->watched = needs_watching(unit->steps.at[k]);
      any |= unit->steps.at[k]->watched;
    }
    if (!any) continue;
    if (!summary) summary = new_flags(memory, 1, "any overflow");
    unit->any_overflow = summary;
    unit->overflows = new_flags(memory, unit->steps.count, "overflow flags");
    add_argument(memory->ctx, &unit->arguments, (Argument){unit->any_overflow, .written = true});
    add_argument(memory->ctx, &unit->arguments, (Argument){unit->overflows, .written = true});
  }
}
