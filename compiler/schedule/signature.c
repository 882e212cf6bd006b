/* A kernel's parameters: first its pointers and any image, then an offset for each buffer that lies in a pool, then its
 * sizes, and last the turn of each loop that the loader repeats it in. A chain with fixed offsets takes only its
 * queue's offset, which tells it from the other chains of its kernel. */
#include "schedule/unit.h"

#include "schedule/repeats.h"

enum { POINTER_BYTES = 8, OFFSET_BYTES = 4 };

bool same_pool(const Unit *unit, Argument a, Argument b) {
  if (a.buffer->kind != b.buffer->kind || a.buffer->pool != b.buffer->pool) return false;
  return a.written == b.written || (!is_lone_step(unit) && a.buffer->kind != BUFFER_WEIGHT);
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
      if (!unit->fixed_offsets || argument.buffer == unit->queue) PUSH(ctx, offsets, argument);
    } else {
      argument.passing = PASS_POINTER;
      PUSH(ctx, unit->signature, argument);
    }
  }
  Buffer *image = unit->steps.at[0]->image; /* no machine has both those and chains */
  if (image) PUSH(ctx, unit->signature, (Argument){image, .read = true, .passing = PASS_IMAGE});
  int bytes = POINTER_BYTES * unit->signature.count +
              OFFSET_BYTES * (offsets.count + unit->sizes.count + region_depth(unit->region));
  int allowed = POINTER_BYTES * memory->machine->arguments;
  if (bytes > allowed)
    fail(ctx, "the kernel %s needs %d bytes of arguments, and the target allows %d", unit->name, bytes, allowed);
  for (int i = 0; i < offsets.count; i++) PUSH(ctx, unit->signature, offsets.at[i]);
}

int count_pointers_of(const Unit *unit) {
  int count = 0;
  while (count < unit->signature.count && unit->signature.at[count].passing != PASS_OFFSET) count++;
  return count;
}

int count_turns_of(const Unit *unit) {
  int count = 0;
  for (const Region *region = unit->region; region; region = region->outer) count += is_repeated(region);
  return count;
}

typedef struct {
  int pointers, sizes;
} Lengths;

static Lengths longest_lists(const Units *chains) {
  Lengths most = {0};
  for (int i = 0; i < chains->count; i++) {
    most.pointers = (int)max_i64(most.pointers, count_pointers_of(chains->at[i]));
    most.sizes = (int)max_i64(most.sizes, chains->at[i]->sizes.count);
  }
  return most;
}

bool can_share_kernel(const Machine *machine, const Units *chains, const Unit *another) {
  const Unit *first = chains->at[0];
  if (another->queue->pool != first->queue->pool) return false; /* their queues' offsets might be equal */
  if (count_turns_of(another) != count_turns_of(first)) return false;
  Lengths most = longest_lists(chains);
  int64_t pointers = max_i64(most.pointers, count_pointers_of(another));
  int64_t integers = 1 + max_i64(most.sizes, another->sizes.count) + count_turns_of(another);
  return POINTER_BYTES * pointers + OFFSET_BYTES * integers <= POINTER_BYTES * (int64_t)machine->arguments;
}

void equalize_signatures(Context *ctx, const Units *chains) {
  Lengths most = longest_lists(chains);
  for (int i = 0; i < chains->count; i++) {
    Unit *chain = chains->at[i];
    Argument queue_offset = chain->signature.at[--chain->signature.count];
    while (chain->signature.count < most.pointers)
      PUSH(ctx, chain->signature, (Argument){chain->queue, .read = true, .passing = PASS_POOL});
    PUSH(ctx, chain->signature, queue_offset);
    Expr zero = ex_index(chain->queue->memory->graph, 0);
    while (chain->sizes.count < most.sizes) PUSH(ctx, chain->sizes, (SizeArgument){zero, .form = SIZE_ITSELF});
  }
}
