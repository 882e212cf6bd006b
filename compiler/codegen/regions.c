#include "codegen/regions.h"

#include "schedule/repeats.h"

const char *spell_turn(const Region *region) {
  return is_repeated(region) ? format(region->turns->graph->ctx, "turn%d", region_depth(region->outer)) : "0";
}

void emit_turn_parameters(Text *out, const Region *innermost) {
  if (!innermost) return;
  emit_turn_parameters(out, innermost->outer);
  if (is_repeated(innermost)) text_printf(out, ",\n    int %s", spell_turn(innermost));
}

/* A turn that is not taken hands a carried limit on to the next. No work-item of this turn reads that row. */
void emit_limit_tests(Text *out, const Unit *unit) {
  for (int i = unit->limits.count - 1; i >= 0; i--) {
    Limit limit = unit->limits.at[i];
    const char *turn = spell_turn(limit.region);
    int rows = find_argument(&unit->arguments, limit.buffer);
    if (!limit.region->carries_limit) {
      text_printf(out, "  if (%s >= b%d[0]) return;\n", turn, rows);
      continue;
    }
    text_printf(out, "  if (%s >= b%d[%s & 1]) {\n", turn, rows, turn);
    const char *item = unit->fixed_offsets ? "group" : "get_global_id(0)";
    text_printf(out, "    if (%s == 0) b%d[~%s & 1] = b%d[%s & 1];\n", item, rows, turn, rows, turn);
    text_printf(out, "    return;\n  }\n");
  }
}
