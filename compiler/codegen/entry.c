#include "codegen/entry.h"

#include "codegen/spelling.h"

static int find(const Arguments *arguments, const Buffer *buffer) {
  int i = 0;
  while (arguments->at[i].buffer != buffer) i++;
  return i;
}

static const char *pointer_type(Context *ctx, Argument argument) {
  const char *element = argument.passing == PASS_POOL ? "uchar" : spell_memory_type(argument.buffer->type);
  return format(ctx, "%sglobal %s *", argument.written ? "" : "const ", element);
}

static void emit_parameters(Text *out, const Unit *unit) {
  /* What another work-item writes would break restrict's promise that only this pointer changes the memory. */
  bool shared = unit->queue || (unit->steps.at[0]->communicates && unit->group_size > 1);
  for (int i = 0; i < unit->signature.count; i++) {
    Argument a = unit->signature.at[i];
    const char *type = pointer_type(out->ctx, a), *exclusive = a.written && shared ? "" : "restrict ";
    text_printf(out, "%s\n    ", i ? "," : "");
    if (a.passing == PASS_OFFSET) text_printf(out, "uint at%d", find(&unit->arguments, a.buffer));
    if (a.passing == PASS_POOL) text_printf(out, "%s%spool%d", type, exclusive, i);
    if (a.passing == PASS_POINTER) text_printf(out, "%s%sb%d", type, exclusive, find(&unit->arguments, a.buffer));
  }
}

static void emit_pooled_buffers(Text *out, const Unit *unit) {
  for (int i = 0; i < unit->signature.count; i++) {
    Argument a = unit->signature.at[i];
    if (a.passing != PASS_OFFSET) continue;
    int pool = 0, number = find(&unit->arguments, a.buffer);
    while (!same_pool(unit, unit->signature.at[pool], a)) pool++;
    text_printf(out, "  %sb%d = (%s)(pool%d + (size_t)at%d * %d);\n", pointer_type(out->ctx, a), number,
                pointer_type(out->ctx, a), pool, number, POOL_ALIGNMENT);
  }
}

static void emit_call(Text *out, const Unit *unit, const Step *step, const char *prefix, const char *function,
                      const char *tile) {
  text_printf(out, "%s%s_%s(", !unit->queue ? "  " : unit->group_size == 1 ? "    " : "      ", prefix, function);
  for (int i = 0; i < step->arguments.count; i++)
    text_printf(out, "b%d, ", find(&unit->arguments, step->arguments.at[i].buffer));
  text_printf(out, "%s, %s);\n", tile, unit->local_memory ? "(local uchar *)shared" : "0");
}

static void emit_chain(Text *out, const Unit *unit, const char *const *prefixes) {
  long long tiles = 0, first = 0, before_phase = 0;
  for (int i = 0; i < unit->steps.count; i++) tiles += unit->steps.at[i]->tiles;
  int queue = find(&unit->arguments, unit->queue);
  text_printf(out,
              "  local uint drawn;\n  for (uint tile; (tile = draw_tile(b%d, %lld, &drawn)) < %lld; finish_tile(b%d, "
              "%lld)) {\n    ",
              queue, tiles + unit->groups, tiles, queue, tiles);
  for (int i = 0; i < unit->steps.count; i++) {
    const Step *step = unit->steps.at[i];
    const char *tile = format(out->ctx, "(tile - %lld) %% %lld", first, (long long)step->tiles);
    if (i && step->phase != unit->steps.at[i - 1]->phase) before_phase = first;
    text_printf(out, "%sif (tile < %lld) {\n", i ? " else " : "", first += step->tiles);
    if (step->begins) emit_call(out, unit, step, prefixes[i], "begin", tile);
    if (before_phase) text_printf(out, "      await_tiles(b%d, %lld);\n", queue, before_phase);
    emit_call(out, unit, step, prefixes[i], "tile", tile);
    text_printf(out, "    }");
  }
  text_printf(out, "\n  }\n");
}

/* See kernels/processor.cl. */
static void emit_processor_chain(Text *out, const Unit *unit, const char *const *prefixes) {
  int queue = find(&unit->arguments, unit->queue);
  long long before = 0, groups = unit->groups;
  text_printf(out, "  uint emptied, count;\n  if (!join_chain(b%d)) goto leave;\n", queue);
  for (int i = 0; i < unit->steps.count; i++) {
    const Step *step = unit->steps.at[i];
    if (i && step->phase != unit->steps.at[i - 1]->phase)
      text_printf(out, "  if (!await_tiles(b%d, %lld)) goto leave;\n", queue, before);
    text_printf(
        out,
        "  emptied = count = 0;\n  for (int tile; (tile = draw_tile(b%d, %lld, %d, %lld, &emptied)) >= 0; count++)\n",
        queue, groups, i, (long long)step->tiles);
    emit_call(out, unit, step, prefixes[i], "link", "tile");
    text_printf(out, "  finish_tiles(b%d, count);\n", queue);
    before += step->tiles;
  }
  text_printf(out, "leave:\n  leave_chain(b%d, %lld);\n", queue, groups);
}

void emit_entry(Text *out, const Unit *unit, const char *name, const char *const *prefixes) {
  /* A lone work-item has its own vectors. Unless told so, Intel's compiler widens it across items, and can crash. */
  if (unit->group_size == 1) text_printf(out, "\n__attribute__((vec_type_hint(float4)))");
  text_printf(out, "\n__attribute__((reqd_work_group_size(%lld, 1, 1))) kernel void %s(", (long long)unit->group_size,
              name);
  emit_parameters(out, unit);
  text_printf(out, ") {\n");
  emit_pooled_buffers(out, unit);
  if (unit->local_memory)
    text_printf(out, "  local uint4 shared[%lld] __attribute__((aligned(128)));\n",
                (long long)ceil_div(unit->local_memory, 16));
  if (unit->queue && unit->group_size == 1) {
    emit_processor_chain(out, unit, prefixes);
  } else if (unit->queue) {
    emit_chain(out, unit, prefixes);
  } else {
    if (unit->steps.at[0]->begins) emit_call(out, unit, unit->steps.at[0], prefixes[0], "begin", "get_group_id(0)");
    emit_call(out, unit, unit->steps.at[0], prefixes[0], "tile", "get_group_id(0)");
  }
  text_printf(out, "}\n");
}
