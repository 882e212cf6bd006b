/* The first k of a long row need no sort of all of it. Cut the row into runs, and rank those by their best elements:
 * the first k elements lie in the first k runs. So only those runs are sorted, in their order in the row, which keeps
 * ties as they were. With runs of about sqrt(length / k) elements, both sorts have about sqrt(length * k). */
#include "ir/sort_key.h"
#include "rewrite/passes.h"

enum { FEWEST_IN_A_RUN = 4 };

/* Rows that are worth four steps: where one would select by keys (family/radix_select.c), and where it would sort. */
enum { LONG_TO_SELECT_FROM = 16384, LONG_TO_SORT = 256 };

static Shape with_last(Shape shape, int64_t extent) {
  shape.dim[shape.rank - 1] = extent;
  return shape;
}

static Expr load_last_at(Tensor *t, Expr last) {
  Coords at = tensor_coords(t);
  at.at[at.rank - 1] = last;
  return ex_load(t, at);
}

/* An index that a sort gave, with the range that it must have. */
static Expr place_in(Tensor *sort, Expr last, int64_t length) {
  return ix_clamp(ex_cast(load_last_at(sort, last), TYPE_INDEX), 0, length - 1);
}

/* The key at a place in the row. Past its end, one that ranks last. */
static Expr key_at(const Tensor *sort, Expr place) {
  Expr key = sort_key(ex_bind(sort->body, sort->shape.rank - 1, place));
  Expr worst = ex_identity(sort->graph, sort->descending ? OP_MAX : OP_MIN, key->type);
  return ex_guarded(ix_below(place, sort->inner.dim[0]), key, worst);
}

static void sort_best_runs(Tensor *t, int64_t run) {
  Graph *graph = t->graph;
  int last = t->shape.rank - 1;
  int64_t k = t->shape.dim[last], runs = ceil_div(t->inner.dim[0], run);
  graph->origin = t->origin;

  Expr kept = ex_index(graph, k);
  Expr each_run = ex_var(graph, last, runs), each_kept = ex_var(graph, last, k);
  Expr key = key_at(t, ex_add(ix_mul(each_run, run), ex_var(graph, last + 1, run)));
  Tensor *bests = tensor_reduce(key->type, with_last(t->shape, runs), SHAPE(run), t->descending ? OP_MAX : OP_MIN, key);
  Tensor *ranked = tensor_sort(bests->shape, kept, t->descending, load_last_at(bests, each_run));
  Tensor *by_place = tensor_sort(t->shape, kept, false, ex_cast(load_last_at(ranked, each_kept), TYPE_I32));
  Tensor *chosen = tensor_map(TYPE_I64, t->shape, load_last_at(ranked, place_in(by_place, each_kept, k)));

  Expr candidate = ex_var(graph, last, k * run);
  Expr place = ex_add(ix_mul(place_in(chosen, ix_div(candidate, run), runs), run), ix_mod(candidate, run));
  Tensor *winners = tensor_sort(with_last(t->shape, k * run), kept, t->descending, key_at(t, place));
  become_map(t, ex_cast(ex_bind(place, last, place_in(winners, each_kept, k * run)), TYPE_I64));
  t->descending = false;
}

void narrow_top_k(Graph *graph, const Machine *machine) {
  if (machine->cpu) return; /* whose heap passes over most of a row anyway */
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->kind != TENSOR_SORT || t->constant || !tensor_elements(t) || t->body->type == TYPE_F64) continue;
    if (t->inner.size[0] || t->shape.size[t->shape.rank - 1]) continue;
    int64_t length = t->inner.dim[0], k = t->shape.dim[t->shape.rank - 1], run = 1;
    while (2 * run * run * k <= length) run *= 2;
    int64_t worthwhile = has_sort_key(t->body->type) ? LONG_TO_SELECT_FROM : LONG_TO_SORT;
    if (length >= worthwhile && run >= FEWEST_IN_A_RUN) sort_best_runs(t, run);
  }
}
