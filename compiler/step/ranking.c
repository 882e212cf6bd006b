#include "step/ranking.h"

#include "ir/sort_key.h"
#include "step/line.h"

enum { LONGEST_SHORT_ROW = 512, MOST_IN_REGISTERS = 12 };

const Ranking *ranking_of(Planner *p, const Work *work) {
  if (!has_root(work, TENSOR_SORT) || p->machine->cpu) return NULL;
  const Tensor *root = work->group->root;
  if (!has_sort_key(root->body->type)) return NULL;
  Axes columns = axes_of(&root->inner, 0);
  int lanes = vector_lanes(p->machine, &columns, widest_vector(p->machine, work->group));
  Expr length = shape_count(p->graph, &root->inner), kept = real_line_length(root);
  bool is_short = length->hi <= LONGEST_SHORT_ROW && ex_is_const(kept) && kept->hi <= MOST_IN_REGISTERS;
  return KEEP(p->ctx, Ranking, p->machine, count_real_lines(root), length, kept, lanes, is_short);
}

const char *describe_ranking(const Planner *p, const void *ranking) {
  const Ranking *q = ranking;
  return format(p->ctx, "%lldx%lld:k%lld", (long long)q->rows->hi, (long long)q->length->hi, (long long)q->kept->hi);
}

void add_ranks(Planner *p, Step *step, const Ranking *q) {
  const Tensor *root = step->group->root;
  Expr key = ex_cast(sort_key(root->body), TYPE_I32);
  HookBuilder b = begin_line(p, step, "load_keys", q->length, q->lanes);
  hook_returns(&b, root->descending ? ex_not(key) : key);
  add_line_store(p, step, 1);
  add_template(p, step, "ranks");
  define_type(p, step, "Keys", TYPE_I32, q->lanes);
  define(p, step, "LANES", q->lanes);
  define_size(p, step, "LENGTH", q->length);
  define_size(p, step, "KEPT", q->kept);
}

/* 1 + 2 + ... + log2(length) */
int64_t count_network_passes(int64_t length) {
  int64_t passes = 0;
  for (int64_t run = 1, depth = 1; run < length; run *= 2, depth++) passes += depth;
  return passes;
}
