/* A kernel's parameters: first its pointers, then an offset for each buffer that lies in a pool, then its sizes,
 * and last the turn of each loop that the loader repeats it in. */
#include "schedule/unit.h"

#include "ir/region.h"

enum { POINTER_BYTES = 8, OFFSET_BYTES = 4 };

bool same_pool(const Unit *unit, Argument a, Argument b) {
  if (a.buffer->kind != b.buffer->kind || a.buffer->pool != b.buffer->pool) return false;
  return a.written == b.written || (unit->queue && a.buffer->kind != BUFFER_WEIGHT);
}

static void add_pool(Context *ctx, Unit *unit, Argument argument) {
  argument.passing = PASS_POOL;
  for (int i = 0; i < unit->signature.count; i++) {
    if (!same_pool(unit, unit->signature.at[i], argument)) continue;
    if (argument.written) unit->signature.at[i] = argument;
    return;
  }
  PUSH(ctx, unit->signature, argument);
}

void write_signature(const Memory *memory, Unit *unit) {
  Context *ctx = memory->ctx;
  Arguments offsets = {0};
  for (int i = 0; i < unit->arguments.count; i++) {
    Argument argument = unit->arguments.at[i];
    if (!buffer_is_port(argument.buffer)) {
      add_pool(ctx, unit, argument);
      argument.passing = PASS_OFFSET;
      PUSH(ctx, offsets, argument);
    } else {
      argument.passing = PASS_POINTER;
      PUSH(ctx, unit->signature, argument);
    }
  }
  int bytes = POINTER_BYTES * unit->signature.count +
              OFFSET_BYTES * (offsets.count + unit->sizes.count + region_depth(unit->region));
  int allowed = POINTER_BYTES * memory->machine->arguments;
  if (bytes > allowed)
    fail(ctx, "the kernel %s needs %d bytes of arguments, and the target allows %d", unit->name, bytes, allowed);
  for (int i = 0; i < offsets.count; i++) PUSH(ctx, unit->signature, offsets.at[i]);
}
