#include "toolchain/ptx.h"

#include "toolchain/ptx_text.h"

/* From version 21, clang moves a kernel's body into a function with this prefix, and the kernel calls that. Version 21
 * prints the function as an entry and leaves the kernel empty (LLVM's issue 154772). Later ones inline it when told to,
 * and print an unused copy. */
#define BODY_PREFIX "__clang_ocl_kern_imp_"

const char *ptx_architecture(Context *ctx, const Machine *machine) {
  return format(ctx, "sm_%d%s", machine->capability, machine->exact ? "a" : "");
}

/* The oldest that knows the architecture and our instructions for it, since old drivers refuse newer PTX. */
static const char *ptx_version(int capability, const char *ptx) {
  if (strstr(ptx, "tensormap.replace")) return "8.5"; /* an older ptxas takes a map's strides in another unit */
  static const struct {
    int capability;
    const char *version;
  } firsts[] = {{75, "7.0"},  {87, "7.8"},  {88, "9.0"},  {89, "7.8"}, {90, "8.4"},
                {101, "8.6"}, {103, "8.8"}, {110, "9.0"}, {120, "8.7"}};
  for (int i = 0; i < COUNT_OF(firsts); i++)
    if (capability <= firsts[i].capability) return firsts[i].version;
  return "8.8";
}

static const char *without_body_prefix(Context *ctx, const char *text) {
  Text out = {.ctx = ctx};
  for (const char *at; (at = strstr(text, BODY_PREFIX)); text = at + strlen(BODY_PREFIX))
    text_append(&out, text, (size_t)(at - text));
  text_printf(&out, "%s", text);
  return text_string(&out);
}

static const Unit *unit_of(const Plan *plan, const char *kernel) {
  for (int i = 0; i < plan->units.count; i++)
    if (!strcmp(plan->units.at[i]->kernel, kernel)) return plan->units.at[i];
  return NULL;
}

/* Clang drops a kernel's group size, without which ptxas may use more registers than a group can have. */
static void append_entry(Text *out, const Plan *plan, const PtxPiece *entry) {
  const Unit *unit = unit_of(plan, without_body_prefix(out->ctx, entry->name));
  bool is_body = starts_with(entry->name, BODY_PREFIX);
  const char *line = is_body ? without_body_prefix(out->ctx, entry->text) : entry->text;
  for (; *line && *line != '{'; line = next_line(line))
    if (!starts_with(line, ".reqntid") && !starts_with(line, ".maxntid"))
      text_append(out, line, (size_t)(next_line(line) - line));
  if (unit) text_printf(out, ".reqntid %lld, 1, 1\n", (long long)unit->group_size);
  if (unit && unit->groups_a_core) text_printf(out, ".minnctapersm %d\n", unit->groups_a_core);
  if (strstr(line, "setmaxnreg")) text_printf(out, ".minnctapersm 1\n"); /* without which ptxas ignores it */
  text_printf(out, "%s", line);
}

/* What was inlined is printed all the same, unless it was static. */
static bool is_called(Context *ctx, const Pieces *pieces, const PtxPiece *function) {
  const char *operand = format(ctx, "%s,", function->name);
  for (int i = 0; i < pieces->count; i++)
    if (strstr(pieces->at[i].text, operand)) return true;
  return false;
}

Text complete_ptx(Context *ctx, const Plan *plan, const char *ptx) {
  Pieces pieces = split_ptx(ctx, ptx);
  Text out = {.ctx = ctx};
  for (int i = 0; i < pieces.count; i++) {
    const PtxPiece *piece = &pieces.at[i];
    if (piece->entry) {
      bool hollow = find_entry(&pieces, format(ctx, BODY_PREFIX "%s", piece->name));
      if (!hollow) append_entry(&out, plan, piece);
    } else if (starts_with(piece->text, ".version ")) {
      text_printf(&out, ".version %s\n", ptx_version(plan->machine.capability, ptx));
    } else if (starts_with(piece->text, ".target ")) { /* clang knows fewer architectures than ptxas does */
      text_printf(&out, ".target %s, texmode_independent\n", ptx_architecture(ctx, &plan->machine));
    } else if (!piece->name || is_called(ctx, &pieces, piece)) {
      text_printf(&out, "%s", piece->text);
    }
  }
  return out;
}
