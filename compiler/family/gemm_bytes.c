/* GEMM of bytes with a CPU's instruction for them, on kernels/gemm_bytes.cl. */
#include "family/register_tiles.h"

enum { WORD_BITS = 32 };

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  const WordProduct *product = p->machine->word_product;
  if (!gemm || !product || !multiplies_bytes(gemm) || !takes_signs(product->signs, gemm->a->type, gemm->b->type))
    return NULL;
  return analyse_register_tiles(p, gemm, product);
}

static const char *qualify(const Planner *p, const void *problem) {
  const RegisterTiles *q = problem;
  return format(p->ctx, "%s:r%lld", q->product->name, (long long)(q->a.load ? axes_size(&q->a.run) : 0));
}

/* ---- Hooks that put words together ---- */

/* The word with the term in that place, beside those that it has. */
static Expr with_term(const RegisterTiles *q, Expr word, int place, Expr term) {
  int bits = WORD_BITS / q->terms;
  term = ex_cast(term, TYPE_I32);
  Expr field = ex_binary(OP_SHL, ex_and(term, ex_like(term, ldexp(1, bits) - 1)), ex_like(term, place * bits));
  return word ? ex_or(word, field) : field;
}

/* load_a(batch, m, k) or load_b(batch, n, k), with lanes along the factor's own axes. Past K its terms are 0. */
static void add_word_hook(Planner *p, Step *step, const RegisterTiles *q, bool is_a, int lanes) {
  const Gemm *gemm = q->gemm;
  Expr factor = is_a ? gemm->a : gemm->b, depth = axes_count(p->graph, &gemm->k);
  HookBuilder b = begin_hook(p, step, is_a ? "load_a" : "load_b", lanes);
  hook_axes(&b, "batch", &gemm->batch, BY_ELEMENT);
  hook_axes(&b, is_a ? "m" : "n", is_a ? &gemm->m : &gemm->n, BY_VECTOR);
  Expr first = ix_mul(hook_index(&b, "k", ix_ceil_div(ix_at_least(depth, 1), q->terms)), q->terms);
  for (int i = 0; i < q->terms; i++) {
    HookBuilder term = b;
    bind_axes(&term.bindings, &gemm->k, ix_add(first, i));
    term.inside = ex_and(b.inside, ex_lt(ix_add(first, i), depth));
    b.hook->result = with_term(q, b.hook->result, i, hook_expr(&term, factor, ex_like(factor, 0)));
  }
}

/* The same for a weight that lies in other panels than this step's. */
static void add_weight_hook(Planner *p, Step *step, const RegisterTiles *q, const Buffer *packed) {
  HookBuilder b = begin_hook(p, step, "load_b", q->lanes);
  Expr batch = hook_index(&b, "batch", axes_count(p->graph, &q->gemm->batch));
  Expr n = hook_position(&b, "n", ex_index(p->graph, q->n), BY_VECTOR);
  Expr first = ix_mul(hook_index(&b, "k", ex_index(p->graph, q->k)), q->terms);
  for (int i = 0; i < q->terms; i++)
    b.hook->result = with_term(q, b.hook->result, i, load_weight(q->gemm, packed, batch, ix_add(first, i), n));
}

/* ---- The step ---- */

static const char *vector_of(const Planner *p, const char *scalar, int lanes) {
  return lanes > 1 ? format(p->ctx, "%s%d", scalar, lanes) : scalar;
}

/* A macro that makes `words` words of a vector of their terms. */
static void define_to_words(Planner *p, Step *step, const RegisterTiles *q, const char *name, int words) {
  const char *terms = vector_of(p, q->terms == 2 ? "short" : "uchar", words * q->terms);
  define_text(p, step, name, format(p->ctx, "as_%s(convert_%s(x))", vector_of(p, "int", words), terms));
}

static void add_a(Planner *p, Step *step, const RegisterTiles *q) {
  if (!q->a_along_k) {
    add_word_hook(p, step, q, true, q->a_lanes);
    return;
  }
  add_load_a(p, step, q->gemm,
             (FactorHook){TYPE_I32, q->a_lanes * q->terms, .along_k = true, .padded_k = may_lack_terms(q->gemm)});
  define_to_words(p, step, q, "WORDS_OF_A(x)", q->a_lanes);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const RegisterTiles *q = problem;
  const Tile *t = tile;
  add_word_product(p, step, q->product, q->gemm->a->type, q->gemm->b->type);
  if (t->pack) add_a(p, step, q);

  Panels panels = define_panels(p, step, q->gemm, t->nv * q->lanes, q->terms);
  if (!panels.buffer) add_word_hook(p, step, q, false, q->lanes);
  if (panels.buffer && !panels.as_wanted) add_weight_hook(p, step, q, panels.buffer);
  define(p, step, "LANES", q->lanes);
  define_type(p, step, "Vector", TYPE_I32, q->lanes);
  finish_register_tiles(p, step, q, t, !panels.as_wanted);
}

const Family gemm_bytes_family = {"gemm_bytes",
                                  tile_parameters,
                                  cost_terms,
                                  .takes_ranges = true,
                                  .analyse = analyse,
                                  .qualify = qualify,
                                  .list_tilings = list_register_tiles,
                                  .estimate = estimate_register_tiles,
                                  .build = build};
