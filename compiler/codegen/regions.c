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
static void emit_limit_test(Text *out, const Unit *unit, Limit limit) {
  bool is_own = limit.region == unit->loop;
  const char *turn = spell_turn(limit.region), *indent = is_own ? "    " : "  ", *exit = is_own ? "break" : "return";
  int rows = find_argument(&unit->arguments, limit.buffer);
  if (!limit.region->carries_limit) {
    text_printf(out, "%sif (%s >= b%d[0]) %s;\n", indent, turn, rows, exit);
    return;
  }
  const char *item = shares_its_kernel(unit) ? "group" : "get_global_id(0)";
  const char *who = is_own ? "" : format(out->ctx, "if (%s == 0) ", item); /* group 0 may have left a chain */
  text_printf(out, "%sif (%s >= b%d[%s & 1]) {\n", indent, turn, rows, turn);
  text_printf(out, "%s  %sb%d[~%s & 1] = b%d[%s & 1];\n", indent, who, rows, turn, rows, turn);
  text_printf(out, "%s  %s;\n%s}\n", indent, exit, indent);
}

void emit_limit_tests(Text *out, const Unit *unit) {
  for (int i = unit->limits.count - 1; i >= 0; i--)
    if (unit->limits.at[i].region != unit->loop) emit_limit_test(out, unit, unit->limits.at[i]);
}

void begin_turns(Text *out, const Unit *unit, const char *first_statement) {
  const char *turn = spell_turn(unit->loop);
  Expr turns = unit->loop->turns;
  int place = find_size_argument(&unit->sizes, (SizeArgument){turns, .form = SIZE_ITSELF});
  const char *end = turns->ranged ? format(out->ctx, "size%d", place) : format(out->ctx, "%lld", (long long)turns->lo);
  text_printf(out, "  NO_UNROLL\n  for (int %s = 0; %s < %s; %s++) {\n", turn, turn, end, turn);
  if (first_statement) text_printf(out, "    %s\n", first_statement);
  if (unit->loop->limit) emit_limit_test(out, unit, unit->limits.at[0]);
}
