/* kernels/nvidia.cl has the table's form, and the Place with which a group goes through it. */
#include "codegen/long_chain.h"

/* Steps are of one kind if the same code, with the same sizes, serves them. */
typedef struct {
  int *of_step;
  Vec(int) first_steps;
} Kinds;

static Kinds find_kinds(const Entry *entry) {
  Context *ctx = entry->out->ctx;
  const Unit *unit = entry->unit;
  Kinds kinds = {.of_step = NEW_ARRAY(ctx, int, unit->steps.count)};
  Map known = {0};
  for (int i = 0; i < unit->steps.count; i++) {
    Text key = {.ctx = ctx};
    Entry trial = *entry;
    trial.out = &key;
    emit_call(&trial, "", i, "", count_tiles(entry, i, i + 1, 0));
    const int *kind = map_get_string(&known, text_string(&key));
    kinds.of_step[i] = kind ? *kind : kinds.first_steps.count;
    if (kind) continue;
    map_put_string(ctx, &known, text_string(&key), &kinds.of_step[i]);
    PUSH(ctx, kinds.first_steps, i);
  }
  map_release(ctx, &known);
  return kinds;
}

void emit_chain_table(const Entry *entry, const char *kernel) {
  const Unit *unit = entry->unit;
  Kinds kinds = find_kinds(entry);
  text_printf(entry->out, "\nconstant uint2 %s_steps[] = {", kernel);
  for (int i = 0; i < unit->steps.count; i++) {
    const Arguments *arguments = &unit->steps.at[i]->arguments;
    text_printf(entry->out, "\n    STEP(%d, %d, %d),", kinds.of_step[i], starts_phase(unit, i), arguments->count);
    for (int k = 0; k < arguments->count; k++) {
      const Buffer *buffer = arguments->at[k].buffer;
      int pointer = find_pointer(unit, unit->arguments.at[find_argument(&unit->arguments, buffer)]);
      long long offset = buffer_is_port(buffer) ? 0 : buffer->offset / POOL_ALIGNMENT;
      text_printf(entry->out, " {%d, %lld},", pointer, offset);
    }
  }
  text_printf(entry->out, "\n};\n");
}

/* A kernel cannot index its arguments, so it copies them to local memory. The first draw has the barrier. */
static void emit_local_arrays(const Entry *entry, const Kinds *kinds) {
  Text *out = entry->out;
  const Unit *unit = entry->unit;
  text_printf(out, "  global uchar *local pointers[%d];\n", count_pointers_of(unit));
  text_printf(out, "  local uint tiles[%d];\n  if (get_local_id(0) == 0) {\n", kinds->first_steps.count);
  for (int i = 0; i < count_pointers_of(unit); i++) {
    Argument a = unit->signature.at[i];
    if (a.passing == PASS_POOL)
      text_printf(out, "    pointers[%d] = (global uchar *)pool%d;\n", i, i);
    else
      text_printf(out, "    pointers[%d] = (global uchar *)b%d;\n", i, find_argument(&unit->arguments, a.buffer));
  }
  for (int i = 0; i < kinds->first_steps.count; i++) {
    int step = kinds->first_steps.at[i];
    text_printf(out, "    tiles[%d] = %s;\n", i, count_tiles(entry, step, step + 1, 0));
  }
  text_printf(out, "  }\n");
}

void emit_long_chain(const Entry *entry, const char *kernel) {
  Text *out = entry->out;
  const Unit *unit = entry->unit;
  Kinds kinds = find_kinds(entry);
  emit_local_arrays(entry, &kinds);
  text_printf(out, "#define BUFFER(i) (pointers[place.row[1 + i].x] + (size_t)place.row[1 + i].y * %d)\n",
              POOL_ALIGNMENT);
  text_printf(out, "  Place place = {%s_steps};\n", kernel);
  begin_drawing(entry);
  text_printf(out, "    switch (find_step(&place, tile, tiles)) {\n");
  for (int kind = 0; kind < kinds.first_steps.count; kind++) {
    int index = kinds.first_steps.at[kind];
    const Step *step = unit->steps.at[index];
    const char *tile = "(tile - place.first)";
    if (!step->ranged_tiles) tile = format(out->ctx, "%s %% %lld", tile, (long long)step->tiles); /* tells its range */
    text_printf(out, "    case %d:\n", kind);
    emit_begin(entry, "      ", index, tile, "place.awaited");
    text_printf(out, "      await_earlier_phases(b%d, &place);\n", find_argument(&unit->arguments, unit->queue));
    emit_call(entry, "      ", index, entry->tile, tile);
    text_printf(out, "      break;\n");
  }
  text_printf(out, "    }\n  }\n#undef BUFFER\n");
}
