/* A causal mask, or a count of keys, makes every score past some key minus infinity. Those keys have no weight, so a
 * kernel may stop before them. A finite penalty is no such proof: a row that has only those attends to them all.
 * Before the first key that such a mask hides, a kernel need not test it. */
#include "ir/index.h"
#include "step/attention.h"
#include <math.h>

typedef struct {
  Exprs conditions;
  Expr limit; /* the first key for which one of them fails; NULL if there are none */
} Mask;

/* A tile asks for its last query, so the limit must not fall as the query rises. */
static bool never_falls(const Attention *a, Expr limit) {
  int64_t stride;
  if (!(limit->vars & axes_slots(&a->queries))) return true;
  return a->queries.count == 1 && index_stride(limit, a->queries.at[0].slot, &stride) && stride >= 0;
}

static void add_condition(const Attention *a, Mask *mask, Expr holds) {
  if (holds->op == OP_AND)
    for (int i = 0; i < 2; i++) add_condition(a, mask, holds->arg[i]);
  if ((holds->op != OP_LT && holds->op != OP_LE) || holds->arg[0]->type != TYPE_INDEX) return;
  int key = a->keys.at[0].slot;
  int64_t stride;
  Expr margin = ix_add(ex_sub(holds->arg[1], holds->arg[0]), holds->op == OP_LE);
  if (!index_stride(margin, key, &stride) || stride != -1) return;
  Expr limit = ex_bind(margin, key, ex_index(holds->graph, 0));
  if (!never_falls(a, limit)) return;
  PUSH(holds->graph->ctx, mask->conditions, holds);
  mask->limit = mask->limit ? ex_min(mask->limit, limit) : limit;
}

static void add_conditions_of_score(const Attention *a, Mask *mask, Expr score) {
  if (score->op == OP_ADD || score->op == OP_ROUND_HALF)
    for (int i = 0; i < score->count; i++) add_conditions_of_score(a, mask, score->arg[i]);
  if (score->op != OP_SELECT || !ex_is(score->arg[2], -INFINITY)) return;
  add_condition(a, mask, score->arg[0]);
  add_conditions_of_score(a, mask, score->arg[1]);
}

static Mask mask_of(const Attention *a) {
  Mask mask = {0};
  if (a->keys.count) add_conditions_of_score(a, &mask, a->root->body);
  return mask;
}

static void add_count_of_keys(Planner *p, Step *step, const Attention *a, const char *name, Expr limit) {
  Expr all = axes_count(p->graph, &a->keys);
  HookBuilder b = begin_hook(p, step, name, 1);
  hook_axes(&b, "batch", &a->batch, BY_ELEMENT);
  hook_axes(&b, "query", &a->queries, BY_ELEMENT);
  hook_returns(&b, ex_cast(limit ? ex_min(limit, all) : all, TYPE_I32));
}

void add_seen_keys(Planner *p, Step *step, const Attention *a) {
  Expr limit = mask_of(a).limit;
  add_count_of_keys(p, step, a, "seen_keys", limit ? ix_at_least(limit, 1) : NULL);
}

void add_open_keys(Planner *p, Step *step, const Attention *a) {
  Mask mask = mask_of(a);
  Expr score = a->root->body;
  for (int i = 0; i < mask.conditions.count; i++)
    score = ex_replace(score, mask.conditions.at[i], ex_bool(p->graph, true));
  add_count_of_keys(p, step, a, "open_keys", mask.limit ? ix_at_least(mask.limit, 0) : NULL);
  add_score_hook(p, step, a, "open_score", 1, score);
}

bool is_causal(const Attention *a) {
  Expr limit = mask_of(a).limit;
  return limit && limit->vars & axes_slots(&a->queries);
}
