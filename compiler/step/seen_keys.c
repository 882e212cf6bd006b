/* A causal mask, or a count of keys, makes every score past some key minus infinity. Those keys have no weight, so a
 * kernel may stop before them. A finite penalty is no such proof: a row that has only those attends to them all. */
#include "ir/index.h"
#include "step/attention.h"
#include <math.h>

/* Each of these is NULL for no limit. */
static Expr lesser(Expr a, Expr b) { return a && b ? ex_min(a, b) : a ? a : b; }

/* A tile asks for its last query, so the limit must not fall as the query rises. */
static bool never_falls(const Attention *a, Expr limit) {
  int64_t stride;
  if (!(limit->vars & axes_slots(&a->queries))) return true;
  return a->queries.count == 1 && index_stride(limit, a->queries.at[0].slot, &stride) && stride >= 0;
}

/* The key from which on the condition is false. */
static Expr limit_of_condition(const Attention *a, Expr holds) {
  if (holds->op == OP_AND) return lesser(limit_of_condition(a, holds->arg[0]), limit_of_condition(a, holds->arg[1]));
  if ((holds->op != OP_LT && holds->op != OP_LE) || holds->arg[0]->type != TYPE_INDEX) return NULL;
  int key = a->keys.at[0].slot;
  int64_t stride;
  Expr margin = ix_add(ex_sub(holds->arg[1], holds->arg[0]), holds->op == OP_LE);
  if (!index_stride(margin, key, &stride) || stride != -1) return NULL;
  Expr limit = ex_bind(margin, key, ex_index(holds->graph, 0));
  return never_falls(a, limit) ? limit : NULL;
}

static Expr limit_of_score(const Attention *a, Expr score) {
  if (score->op == OP_ADD) return lesser(limit_of_score(a, score->arg[0]), limit_of_score(a, score->arg[1]));
  if (score->op == OP_ROUND_HALF) return limit_of_score(a, score->arg[0]);
  if (score->op != OP_SELECT || !ex_is(score->arg[2], -INFINITY)) return NULL;
  return lesser(limit_of_condition(a, score->arg[0]), limit_of_score(a, score->arg[1]));
}

void add_seen_keys(Planner *p, Step *step, const Attention *a) {
  Expr all = axes_count(p->graph, &a->keys), limit = a->keys.count ? limit_of_score(a, a->root->body) : NULL;
  HookBuilder b = begin_hook(p, step, "seen_keys", 1);
  hook_axes(&b, "batch", &a->batch, BY_ELEMENT);
  hook_axes(&b, "query", &a->queries, BY_ELEMENT);
  hook_returns(&b, ex_cast(limit ? ex_min(ix_at_least(limit, 1), all) : all, TYPE_I32));
}
