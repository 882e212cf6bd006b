#include "schedule/names.h"

#include <ctype.h>
#include <string.h>

enum { MOST_WORDS = 4 };

static void add_origin(Context *ctx, Unit *unit, Map *seen, const Origin *origin) {
  if (!*origin->op || map_get(seen, origin)) return;
  map_put(ctx, seen, origin, origin);
  PUSH(ctx, unit->nodes, origin);
}

static bool is_not_inlined(const void *fusion, const Tensor *t) { return fused(fusion, t)->role != ROLE_INLINE; }

/* Those of the maps that were inlined into a member, and then its own. */
static void add_origins(const Fusion *fusion, Unit *unit, Map *seen, Tensor *member) {
  Context *ctx = fusion->graph->ctx;
  Exprs loads = tensor_loads(member);
  for (int i = 0; i < loads.count; i++) {
    if (is_not_inlined(fusion, loads.at[i]->tensor)) continue;
    Tensors behind = tensors_needed(fusion->graph, &loads.at[i]->tensor, 1, is_not_inlined, fusion);
    for (int j = 0; j < behind.count; j++)
      if (!is_not_inlined(fusion, behind.at[j])) add_origin(ctx, unit, seen, behind.at[j]->origin);
  }
  add_origin(ctx, unit, seen, member->origin);
}

static void add_word(Context *ctx, Strings *words, const char *word) {
  for (int i = 0; i < words->count; i++)
    if (!strcmp(words->at[i], word)) return;
  if (*word && words->count < MOST_WORDS) PUSH(ctx, *words, word);
}

static const char *identifier_of(Context *ctx, const Strings *words) {
  char *name = format(ctx, "%s", words->at[0]);
  for (int i = 1; i < words->count; i++) name = format(ctx, "%s_%s", name, words->at[i]);
  for (char *c = name; *c; c++) *c = isalnum((unsigned char)*c) ? (char)tolower(*c) : '_';
  return name;
}

/* The name is the first few kinds of operator that it computes, such as conv_add_relu. */
void name_unit(const Fusion *fusion, Unit *unit) {
  Context *ctx = fusion->graph->ctx;
  Map seen = {0};
  Strings words = {0};
  for (int s = 0; s < unit->steps.count; s++) {
    const Group *group = unit->steps.at[s]->group;
    if (!group) continue;
    for (int i = 0; i < group->members.count; i++) {
      Tensor *t = group->members.at[i];
      add_origins(fusion, unit, &seen, t);
      if (!fused(fusion, t)->view) add_word(ctx, &words, t->kind == TENSOR_ATTENTION ? "attention" : t->origin->op);
    }
  }
  map_release(ctx, &seen);
  if (!words.count) PUSH(ctx, words, unit->prepare ? "repack" : "copy");
  unit->name = identifier_of(ctx, &words);
}
