#include "codegen/calls.h"

#include "codegen/regions.h"
#include "codegen/spelling.h"
#include <gpufuse/format.h>

const char *pointer_type(Context *ctx, Argument argument) {
  const char *element = argument.passing == PASS_POOL ? "uchar" : spell_memory_type(argument.buffer->type);
  return format(ctx, "%sglobal %s *", argument.written ? "" : "const ", element);
}

int find_pointer(const Unit *unit, Argument argument) {
  int i = 0;
  if (buffer_is_port(argument.buffer))
    while (unit->signature.at[i].buffer != argument.buffer) i++;
  else
    while (!same_pool(unit, unit->signature.at[i], argument)) i++;
  return i;
}

static const char *table_word(const Entry *entry, const Step *step, int word) {
  return format(entry->out->ctx, "b%d[%d]", find_argument(&entry->unit->arguments, step->size_table), word);
}

static const char *spell_size(const Entry *entry, const Step *step, SizeArgument argument) {
  if (argument.size->has_turn) return spell_turn(argument.size->region);
  if (argument.size->counted) return table_word(entry, step, argument.word);
  return format(entry->out->ctx, "size%d", find_size_argument(&entry->unit->sizes, argument));
}

const char *spell_tiles(const Entry *entry, const Step *step) {
  if (step->size_table) return table_word(entry, step, step->tiles_word);
  return step->ranged_tiles ? spell_size(entry, step, (SizeArgument){step->ranged_tiles, .form = SIZE_ITSELF}) : NULL;
}

static const char *spell_buffer(const Entry *entry, const Step *step, int index) {
  Context *ctx = entry->out->ctx;
  Argument argument = step->arguments.at[index];
  if (entry->unit->is_long) return format(ctx, "(%s)BUFFER(%d)", pointer_type(ctx, argument), index);
  return format(ctx, "b%d", find_argument(&entry->unit->arguments, argument.buffer));
}

void emit_call(const Entry *entry, const char *indent, int index, const char *function, const char *tile) {
  const Unit *unit = entry->unit;
  const Step *step = unit->steps.at[index];
  text_printf(entry->out, step->watched ? "%sif (%s_watched_%s(" : "%s%s_%s(", indent, entry->prefixes[index],
              function);
  for (int i = 0; i < step->arguments.count; i++) text_printf(entry->out, "%s, ", spell_buffer(entry, step, i));
  if (step->image)
    text_printf(entry->out, "image, at%d * %d, ", find_argument(&unit->arguments, step->image),
                POOL_ALIGNMENT / (int)GFB_FILE_TEXEL_BYTES(step->image->type == TYPE_F16));
  for (int i = 0; i < step->sizes.count; i++)
    text_printf(entry->out, "%s, ", spell_size(entry, step, step->sizes.at[i]));
  text_printf(entry->out, "%s, %s)", tile, unit->local_memory ? "(local uchar *)shared" : "0");
  if (step->watched)
    text_printf(entry->out, ") b%d[0] = b%d[%s] = 1", find_argument(&unit->arguments, unit->any_overflow),
                find_argument(&unit->arguments, unit->overflows),
                unit->is_long ? "place.step" : format(entry->out->ctx, "%d", index));
  text_printf(entry->out, ";\n");
}

void emit_begin(const Entry *entry, const char *indent, int index, const char *tile, const char *awaited) {
  Context *ctx = entry->out->ctx;
  const Unit *unit = entry->unit;
  const Step *step = unit->steps.at[index];
  const char *gate = "OPEN_GATE";
  if (awaited) gate = format(ctx, "(Gate){b%d, %s}", find_argument(&unit->arguments, unit->queue), awaited);
  if (step->begins)
    emit_call(entry, indent, index, "begin", step->takes_gate ? format(ctx, "%s, %s", gate, tile) : tile);
}

const char *count_tiles(const Entry *entry, int first, int end, long long more) {
  const Unit *unit = entry->unit;
  const char *ranged = "";
  for (int i = first; i < end; i++) {
    const Step *step = unit->steps.at[i];
    const char *tiles = spell_tiles(entry, step);
    if (tiles)
      ranged = format(entry->out->ctx, "%s%s + ", ranged, tiles);
    else
      more += step->tiles;
  }
  return format(entry->out->ctx, *ranged ? "(%s%lld)" : "%s%lld", ranged, more);
}

/* The tiles of all steps have one numbering. Each group's last draw is past the end; see kernels/nvidia.cl. */
void begin_drawing(const Entry *entry) {
  const Unit *unit = entry->unit;
  int queue = find_argument(&unit->arguments, unit->queue);
  const char *tiles = count_tiles(entry, 0, unit->steps.count, 0);
  const char *draws = count_tiles(entry, 0, unit->steps.count, unit->groups);
  text_printf(entry->out, "  local uint drawn;\n");
  text_printf(entry->out, "  for (uint tile; (tile = draw_tile(b%d, %s, &drawn)) < %s; finish_tile(b%d, %s)) {\n",
              queue, draws, tiles, queue, tiles);
}
