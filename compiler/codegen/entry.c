#include "codegen/entry.h"

#include "codegen/long_chain.h"
#include "codegen/regions.h"
#include "schedule/chains.h"

static void emit_parameters(Text *out, const Unit *unit) {
  /* What another work-item writes would break restrict's promise that only this pointer changes the memory. */
  bool shared = unit->queue || (unit->steps.at[0]->communicates && unit->group_size > 1);
  for (int i = 0; i < unit->signature.count; i++) {
    Argument a = unit->signature.at[i];
    const char *type = pointer_type(out->ctx, a), *exclusive = a.written && shared ? "" : "restrict ";
    text_printf(out, "%s\n    ", i ? "," : "");
    if (a.passing == PASS_OFFSET) text_printf(out, "uint at%d", find_argument(&unit->arguments, a.buffer));
    if (a.passing == PASS_IMAGE) text_printf(out, "read_only image1d_buffer_t image");
    if (a.passing == PASS_POOL) text_printf(out, "%s%spool%d", type, exclusive, i);
    if (a.passing == PASS_POINTER)
      text_printf(out, "%s%sb%d", type, exclusive, find_argument(&unit->arguments, a.buffer));
  }
  for (int i = 0; i < unit->sizes.count; i++) text_printf(out, ",\n    int size%d", i);
  emit_turn_parameters(out, unit->region);
}

/* Where registers are scarce it has 32 bits, since Mesa holds on to all the parts of a longer product. */
static const char *pool_offset(Context *ctx, const Machine *machine, const Unit *unit, int argument) {
  const Buffer *buffer = unit->arguments.at[argument].buffer;
  if (unit->fixed_offsets) return format(ctx, "%lld", (long long)buffer->offset);
  bool is_short = machine->item_registers && buffer->offset <= INT32_MAX;
  return format(ctx, "%sat%d * %d", is_short ? "" : "(size_t)", argument, POOL_ALIGNMENT);
}

static void emit_pooled_buffers(Text *out, const Machine *machine, const Unit *unit) {
  for (int i = 0; i < unit->arguments.count; i++) {
    Argument a = unit->arguments.at[i];
    if (buffer_is_port(a.buffer)) continue;
    bool is_own = a.buffer == unit->queue || a.buffer == unit->overflows || a.buffer == unit->any_overflow;
    if (unit->is_long && !is_own) continue; /* the table has it */
    const char *type = pointer_type(out->ctx, a);
    const char *offset = pool_offset(out->ctx, machine, unit, i);
    text_printf(out, "  %sb%d = (%s)(pool%d + %s);\n", type, i, type, find_pointer(unit, a), offset);
  }
}

static void emit_lone_step(const Entry *entry) {
  emit_begin(entry, "  ", 0, "get_group_id(0)", NULL);
  emit_call(entry, "  ", 0, entry->tile, "get_group_id(0)");
}

/* The host does not know how many tiles there are. */
static void emit_counted_step(const Entry *entry) {
  const Step *step = entry->unit->steps.at[0];
  text_printf(entry->out, "  const int tiles = %s;\n", spell_tiles(entry, step));
  text_printf(entry->out,
              "  NO_UNROLL\n  for (int tile = get_group_id(0); tile < tiles; tile += get_num_groups(0)) {\n");
  emit_begin(entry, "    ", 0, "tile", NULL);
  emit_call(entry, "    ", 0, entry->tile, "tile");
  if (step->local_memory && step->threads > 1) text_printf(entry->out, "    barrier(CLK_LOCAL_MEM_FENCE);\n");
  text_printf(entry->out, "  }\n");
}

static void emit_queue_chain(const Entry *entry) {
  Text *out = entry->out;
  const Unit *unit = entry->unit;
  int queue = find_argument(&unit->arguments, unit->queue);
  const char *awaited = NULL;
  begin_drawing(entry);
  for (int i = 0; i < unit->steps.count; i++) {
    const Step *step = unit->steps.at[i];
    const char *first = count_tiles(entry, 0, i, 0), *tile = format(out->ctx, "(tile - %s)", first);
    if (!step->ranged_tiles) tile = format(out->ctx, "%s %% %lld", tile, (long long)step->tiles); /* tells its range */
    if (starts_phase(unit, i)) awaited = first;
    text_printf(out, "%sif (tile < %s) {\n", i ? " else " : "    ", count_tiles(entry, 0, i + 1, 0));
    emit_begin(entry, "      ", i, tile, awaited);
    if (awaited) text_printf(out, "      await_tiles(b%d, %s);\n", queue, awaited);
    emit_call(entry, "      ", i, entry->tile, tile);
    text_printf(out, "    }");
  }
  text_printf(out, "\n  }\n");
}

/* See kernels/cpu_chains.cl. */
static void emit_sliced_chain(const Entry *entry) {
  Text *out = entry->out;
  const Unit *unit = entry->unit;
  long long row = unit->queue->shape.dim[1], groups = unit->groups;
  text_printf(out, "  Chain chain = {b%d, %lld, %lld * PATIENCE, %lld, group * QUEUE_SLICES / %lld};\n",
              find_argument(&unit->arguments, unit->queue), row, (long long)count_waits(unit), groups, groups);
  text_printf(out, "  if (!join_chain(&chain)) goto leave;\n");
  const char *indent = unit->loop ? "    " : "  ";
  if (unit->loop)
    begin_turns(out, unit, format(out->ctx, "if (!begin_turn(&chain, %s)) goto leave;", spell_turn(unit->loop)));
  for (int i = 0; i < unit->steps.count; i++) {
    if (starts_phase(unit, i)) text_printf(out, "%sif (!await_tiles(&chain)) goto leave;\n", indent);
    text_printf(out, "%swhile (draw_tile(&chain, %s))", indent, count_tiles(entry, i, i + 1, 0));
    emit_call(entry, " ", i, entry->tile, "chain.tile");
  }
  if (unit->loop) text_printf(out, "  }\n");
  text_printf(out, "leave:\n  leave_chain(&chain);\n");
}

/* One work-item does every tile of every turn. They are too short to be worth a call. */
static void emit_solo_loop(const Entry *entry) {
  begin_turns(entry->out, entry->unit, NULL);
  for (int i = 0; i < entry->unit->steps.count; i++) {
    text_printf(entry->out, "    NO_UNROLL\n    for (int tile = 0; tile < %s; tile++)\n",
                count_tiles(entry, i, i + 1, 0));
    emit_call(entry, "      ", i, "tile", "tile");
  }
  text_printf(entry->out, "  }\n");
}

static void begin_kernel(Text *out, const Machine *machine, int64_t group_size, const char *name) {
  /* A CPU's work-item has its own vectors. Unless told so, Intel's compiler widens it across items, and can crash. */
  if (machine->cpu) text_printf(out, "\n__attribute__((vec_type_hint(float4)))");
  text_printf(out, "\n__attribute__((reqd_work_group_size(%lld, 1, 1))) kernel void %s(", (long long)group_size, name);
}

static void emit_chain_case(Text *out, const Unit *chain, const char *function) {
  text_printf(out, "  case %lld: %s(get_group_id(0)", (long long)(chain->queue->offset / POOL_ALIGNMENT), function);
  for (int i = 0; i < count_pointers_of(chain); i++)
    text_printf(out, ", (%s)p%d", pointer_type(out->ctx, chain->signature.at[i]), i);
  text_printf(out, ", queue");
  for (int i = 0; i < chain->sizes.count; i++) text_printf(out, ", size%d", i);
  for (int i = 0; i < count_turns_of(chain); i++) text_printf(out, ", turn%d", i);
  text_printf(out, "); break;\n");
}

void emit_kernel_of_chains(Text *out, const Machine *machine, const Units *chains, const char *const *functions) {
  const Unit *first = chains->at[0];
  begin_kernel(out, machine, first->group_size, first->kernel);
  for (int i = 0; i < count_pointers_of(first); i++) text_printf(out, "\n    global uchar *p%d,", i);
  text_printf(out, "\n    uint queue");
  for (int i = 0; i < first->sizes.count; i++) text_printf(out, ",\n    int size%d", i);
  for (int i = 0; i < count_turns_of(first); i++) text_printf(out, ",\n    int turn%d", i);
  text_printf(out, ") {\n  switch (queue) {\n");
  for (int i = 0; i < chains->count; i++) emit_chain_case(out, chains->at[i], functions[i]);
  text_printf(out, "  }\n}\n");
}

void emit_entry(Text *out, const Machine *machine, const Unit *unit, const char *name, const char *const *prefixes) {
  Entry entry = {out, unit, prefixes, machine->cpu ? "link" : "tile"};
  if (unit->is_long) emit_chain_table(&entry, name);
  if (shares_its_kernel(unit))
    text_printf(out, "\nAPART void %s(uint group,", name);
  else
    begin_kernel(out, machine, unit->group_size, name);
  emit_parameters(out, unit);
  text_printf(out, ") {\n");
  emit_pooled_buffers(out, machine, unit);
  if (unit->local_memory)
    text_printf(out, "  local uint4 shared[%lld] __attribute__((aligned(128)));\n",
                (long long)ceil_div(unit->local_memory, 16));
  emit_limit_tests(out, unit);
  if (!unit->queue && unit->loop)
    emit_solo_loop(&entry);
  else if (!unit->queue && unit->steps.at[0]->size_table)
    emit_counted_step(&entry);
  else if (!unit->queue)
    emit_lone_step(&entry);
  else if (machine->chains == CHAINS_SLICES)
    emit_sliced_chain(&entry);
  else if (unit->is_long)
    emit_long_chain(&entry, name);
  else
    emit_queue_chain(&entry);
  text_printf(out, "}\n");
}
