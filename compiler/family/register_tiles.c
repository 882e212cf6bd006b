#include "family/register_tiles.h"

#include "ir/index.h"
#include "ir/sizes.h"
#include "memory/address.h"
#include "step/early_loads.h"
#include <string.h>

enum { MOST_DEPTH = 512, MOST_STREAMED_DEPTH = 4096 };
enum { EXACT_DEPTH = 256 }; /* the products of bytes that a float adds up exactly */
enum { WORD_BYTES = 4, MOST_HOOK_LANES = 16 };
enum { MOST_ROW_POINTERS = 12 }; /* that stay in a CPU's registers */
enum { CACHE_WAY_BYTES = 4096 };

/* Without an instruction for them, bytes are multiplied as floats. */
static bool widens_to_floats(const RegisterTiles *q) { return multiplies_bytes(q->gemm) && !q->product; }

/* Strides are taken on average, which misleads where A is a reshaped tensor with its heads among K. */
static bool gathers_only_along_m(const Planner *p, const Gemm *gemm) {
  int lanes = p->machine->lanes;
  return axes_size(&gemm->k) >= lanes && !count_gathers(p->memory, gemm->a, &gemm->k, lanes) &&
         count_gathers(p->memory, gemm->a, &gemm->m, lanes);
}

/* How A would be packed, and whether it can be read in place instead. */
static void see_a(Planner *p, RegisterTiles *q) {
  const Gemm *gemm = q->gemm;
  int most_terms = q->product ? MOST_HOOK_LANES : p->machine->lanes;
  q->a_along_k = runs_along_k(p, gemm, gemm->a, &gemm->m) || gathers_only_along_m(p, gemm);
  if (q->a_along_k)
    q->a_lanes = (int)ceil_div(vector_lanes(p->machine, &gemm->k, most_terms), q->terms);
  else
    q->a_lanes = vector_lanes(p->machine, &gemm->m, p->machine->lanes);

  Type element = q->product ? gemm->a->type : gemm->type;
  if (type_size(element) * q->terms != WORD_BYTES) return; /* it must be widened */
  q->a = find_in_place(p, gemm, element);
  if (q->a.load && !ex_is(ix_mod(axes_count(p->graph, &q->a.run), q->terms), 0)) q->a = (InPlace){0};
}

RegisterTiles *analyse_register_tiles(Planner *p, const Gemm *gemm, const WordProduct *product) {
  enum { FEWEST_LANES = 4 };
  int terms = product ? product->terms : 1;
  RegisterTiles *q =
      KEEP(p->ctx, RegisterTiles, p->graph, p->machine, gemm, product, terms, axes_size(&gemm->m), axes_size(&gemm->n),
           ceil_div(axes_size(&gemm->k), terms), .lanes = p->machine->lanes, .fields = 1);
  if (p->for_small_sizes) q->m = size_to_suit(p, axes_count(p->graph, &gemm->m));
  while (q->lanes > FEWEST_LANES && q->lanes / 2 >= q->n) q->lanes /= 2;
  see_a(p, q);
  q->gathers_b = !gemm->weight.constant && count_gathers(p->memory, gemm->b, &gemm->n, q->lanes);
  q->c_along_m = stores_along_m(p, gemm);
  q->panel = panel_in_use(p, gemm, terms);
  return q;
}

/* ---- Tilings ---- */

static bool b_is_in_panels(const RegisterTiles *q, const Tile *t) {
  return q->gemm->weight.constant && (q->panel < 0 || q->panel == t->nv * q->lanes);
}

/* Whether A is read through a table of where its runs lie. */
static bool has_table(const RegisterTiles *q, const Tile *t) { return !t->pack && !q->a.even; }

/* Whether a block transposes its sums, to store them as vectors along M. */
static bool turns_c(const RegisterTiles *q, const Tile *t) { return q->c_along_m && t->bm % q->lanes == 0; }

/* A piece is the part of a run that lies in one block of K. */
static int64_t run_words(const RegisterTiles *q) { return axes_size(&q->a.run) / q->terms; }
static int64_t piece_words(const RegisterTiles *q, const Tile *t) { return min_i64(run_words(q), t->bk); }

/* The words in private memory: a packed block of A or its table, a panel of B, and the sums between blocks of K. */
static int64_t a_words(const RegisterTiles *q, const Tile *t) {
  if (has_table(q, t)) return round_up(t->bm, q->machine->lanes) * (t->bk / piece_words(q, t));
  return t->pack ? t->bm * t->bk : 0;
}
static int64_t b_words(const RegisterTiles *q, const Tile *t) { return t->bk * t->nv * q->lanes; }
static int64_t sum_words(const RegisterTiles *q, const Tile *t) {
  if (t->bk < q->k) return t->bm * t->bn;
  return turns_c(q, t) ? t->bm * t->nv * q->lanes : 0;
}

/* A block with a table has whole runs, or an equal part of one. */
static Blocks depths_by_runs(const RegisterTiles *q) {
  int64_t run = run_words(q);
  Blocks depths = {0};
  for (int limit = 64; limit <= MOST_DEPTH; limit *= 2) {
    int depth = run <= limit ? even_block(q->k, limit / run * run, run) : limit;
    while (run > limit && run % depth) depth--;
    if (!depths.count || depths.size[depths.count - 1] != depth) depths.size[depths.count++] = depth;
  }
  return depths;
}

static Blocks list_depths(const RegisterTiles *q, const Tile *t) {
  if (has_table(q, t)) return depths_by_runs(q);
  bool streams_once = q->m <= t->m0 && b_is_in_panels(q, t); /* so no cache need hold a panel */
  int most = widens_to_floats(q) ? EXACT_DEPTH : streams_once ? MOST_STREAMED_DEPTH : MOST_DEPTH;
  return blocks_between(q->k, 64, most, (int)max_i64(q->a_along_k ? q->a_lanes : 1, q->fields));
}

static void add_blocks(const RegisterTiles *q, Tile t, Blocks rows, Tilings *valid) {
  Blocks columns = blocks_between(q->n, 64, 1024, t.nv * q->lanes);
  Blocks depths = list_depths(q, &t);
  for (int i = 0; i < rows.count; i++) {
    for (int j = 0; j < columns.count; j++) {
      for (int k = 0; k < depths.count; k++) {
        t = (Tile){t.m0, t.nv, rows.size[i], columns.size[j], depths.size[k], t.pack};
        int64_t words = a_words(q, &t) + sum_words(q, &t) + (b_is_in_panels(q, &t) ? 0 : b_words(q, &t));
        if (words * WORD_BYTES <= q->machine->private_memory)
          add_tiling(valid, &t, sizeof t, (GroupShape){.threads = 1});
      }
    }
  }
}

static int common_multiple(int a, int b) { return a / (int)gcd(a, b) * b; }

/* A block has whole tiles, and whole vectors of an A that is packed along M. */
static int row_unit(const RegisterTiles *q, const Tile *t) {
  return common_multiple(t->m0, t->pack && !q->a_along_k ? q->a_lanes : 1);
}

static void add_blockings(const RegisterTiles *q, Tile t, Tilings *valid) {
  enum { FEWEST_ROWS = 12, MOST_ROWS = 384 };
  int unit = row_unit(q, &t);
  Blocks rows = blocks_between(q->m, FEWEST_ROWS, MOST_ROWS, unit);
  add_blocks(q, t, rows, valid);
  if (!q->c_along_m) return;

  /* Those that can turn C, and are not listed yet. */
  Blocks turning = blocks_between(q->m, FEWEST_ROWS, MOST_ROWS, common_multiple(unit, q->lanes)), further = {0};
  for (int i = 0; i < turning.count; i++) {
    bool listed = false;
    for (int j = 0; j < rows.count; j++) listed |= rows.size[j] == turning.size[i];
    if (!listed) further.size[further.count++] = turning.size[i];
  }
  add_blocks(q, t, further, valid);
}

/* How many of a tile's rows, read in place, compete for one set of the first cache. */
static int64_t rows_a_set(const RegisterTiles *q, int rows) {
  return ceil_div(rows * gcd(q->a.row_bytes, CACHE_WAY_BYTES), CACHE_WAY_BYTES);
}

void list_register_tiles(const void *problem, Tilings *valid) {
  const RegisterTiles *q = problem;
  int products = q->product ? q->product->instructions - 1 : 0; /* in a register until they are added */
  int64_t most_nv = q->only_nv ? q->only_nv : min_i64(ceil_div(q->n, q->lanes), MOST_TILE_VECTORS);
  for (int nv = (int)max_i64(q->only_nv, 1); nv <= most_nv; nv++) {
    int most_rows = most_tile_rows(q->machine, nv, products);
    add_blockings(q, (Tile){even_block(q->m, most_rows, 1), nv, .pack = true}, valid);
    if (!q->a.even) most_rows = (int)min_i64(most_rows, MOST_ROW_POINTERS);
    if (q->a.load) add_blockings(q, (Tile){even_block(q->m, most_rows, 1), nv, .pack = false}, valid);
    int fewer_rows = even_block(q->m, CACHE_WAYS - 1, 1);
    if (q->a.load && fewer_rows < even_block(q->m, most_rows, 1) && rows_a_set(q, most_rows) >= CACHE_WAYS)
      add_blockings(q, (Tile){fewer_rows, nv, .pack = false}, valid);
  }
}

/* Each block packs A anew, so more of them are worth it only until all cores are busy. */
static Expr block_columns(const RegisterTiles *q, const Tile *t) {
  int64_t wanted = (int64_t)q->machine->cores * (t->pack ? 1 : PIECES_A_CORE);
  return narrowed_columns(q->graph, q->gemm, t->bm, t->bn, t->nv * q->lanes, wanted);
}

static Expr block_rows(const RegisterTiles *q, const Tile *t) {
  int unit = common_multiple(row_unit(q, t), turns_c(q, t) ? q->lanes : 1);
  int64_t batch = max_i64(axes_count(q->graph, &q->gemm->batch)->lo, 1);
  int64_t across = batch * ceil_div(q->n, t->bn), panels = batch * ceil_div(q->n, t->nv * q->lanes);
  return shortened_rows(axes_count(q->graph, &q->gemm->m), t->bm, unit, across, panels, q->machine->cores);
}

static Expr count_tiles(const RegisterTiles *q, const Tile *t) {
  Expr down = size_ceil_div(axes_count(q->graph, &q->gemm->m), block_rows(q, t));
  Expr across = size_ceil_div(axes_count(q->graph, &q->gemm->n), block_columns(q, t));
  return ex_mul(ex_mul(axes_count(q->graph, &q->gemm->batch), down), across);
}

/* The height of the tiles for the last few of ranged rows. They need enough sums to hide one another's latency. */
static int short_rows(const RegisterTiles *q, const Tile *t) {
  enum { FEWEST_SUMS = 8, SHORT_TILES_A_TILE = 3 };
  if (!axes_are_ranged(&q->gemm->m)) return t->m0;
  return (int)min_i64(max_i64(ceil_div(t->m0, SHORT_TILES_A_TILE), ceil_div(FEWEST_SUMS, t->nv)), t->m0);
}

/* For one k of one panel. */
static double cycles_down(const RegisterTiles *q, const Tile *t, const void *costs, int64_t m) {
  int height = short_rows(q, t);
  int64_t short_tiles = ceil_div(m % t->m0, height);
  double tall = tile_cycles(costs, t->m0, t->nv);
  if (short_tiles * height >= t->m0) return (double)ceil_div(m, t->m0) * tall;
  return (double)(m - m % t->m0) / t->m0 * tall + (double)short_tiles * tile_cycles(costs, height, t->nv);
}

static bool is_cached(const RegisterTiles *q, int64_t words) { return words * WORD_BYTES <= q->machine->second_cache; }

/* A panel should stay in the first cache while the rows pass. */
static double panel_slowdown(const RegisterTiles *q, const Tile *t, const Costs *c) {
  if (t->bm <= t->m0) return 1;
  int64_t bytes = b_words(q, t) * WORD_BYTES;
  if (bytes > q->machine->first_cache) return c->huge_panel;
  return bytes > q->machine->first_cache / 2 ? c->large_panel : 1;
}

/* Cycles for one word of A to be ready for a block's tiles. */
static double readying_a(const RegisterTiles *q, const Tile *t, const Costs *c) {
  if (has_table(q, t)) return c->find_run / (double)piece_words(q, t);
  if (!t->pack) return 0;
  return q->a_along_k ? c->pack_vector / q->a_lanes : c->pack_element * q->terms;
}

static double readying_b(const RegisterTiles *q, const Tile *t, const Costs *c) {
  if (b_is_in_panels(q, t)) return 0;
  if (q->gathers_b) return c->gather_b * q->terms;
  return (q->panel > 0 && !q->only_nv ? c->repack_b : c->pack_b) * q->terms;
}

double estimate_register_tiles(const void *problem, const void *tile, const void *costs) {
  enum { ALIASING_WORDS = 256 };
  const RegisterTiles *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int64_t m = axes_likely(&q->gemm->m), n = axes_likely(&q->gemm->n);
  int64_t depth = ceil_div(axes_likely(&q->gemm->k), q->terms);
  int64_t width = t->nv * q->lanes, bm = size_likely(block_rows(q, t)), bn = size_likely(block_columns(q, t));
  double rows = (double)round_up(m, t->m0), panels = (double)ceil_div(n, width), k = (double)depth;
  double restarts = (double)ceil_div(depth, t->bk) * (c->tile_start + c->tile_sum * t->m0 * t->nv);
  if (has_table(q, t)) restarts += k / (double)piece_words(q, t) * t->m0 * c->start_run;
  double cycles = panels * (k * cycles_down(q, t, costs, m) + rows / t->m0 * restarts);

  double a_reads = rows * k * (double)ceil_div(n, bn);
  cycles += a_reads * readying_a(q, t, c) + a_reads * (is_cached(q, m * depth) ? c->cached_a : c->uncached_a);

  double b_reads = panels * (double)width * k * (double)ceil_div(m, bm);
  double reading_b = is_cached(q, depth * n) ? c->cached_b : c->uncached_b;
  cycles += b_reads * (reading_b + readying_b(q, t, c));

  if (q->c_along_m) cycles += (double)m * (double)n * (turns_c(q, t) ? c->turn_c : c->scatter_c);
  if (!t->pack && t->m0 > CACHE_WAYS && depth % ALIASING_WORDS == 0) cycles *= c->aliasing;
  if (!t->pack && rows_a_set(q, t->m0) >= CACHE_WAYS) cycles *= 1 + c->thrashing / t->nv;
  cycles *= panel_slowdown(q, t, c);
  return across_cores(costs, (double)axes_likely(&q->gemm->batch) * cycles, count_blocks(q->gemm, bm, bn),
                      q->machine->cores);
}

/* ---- The step ---- */

/* Adds the hook `name`, which prefetches what the hook `later` will touch. Returns whether there is any such thing. */
static bool prefetch_for(Planner *p, Step *step, const char *later, const char *name) {
  for (int i = 0; i < step->hooks.count; i++)
    if (!strcmp(step->hooks.at[i]->name, later)) return add_prefetch_hook(p, step, name, step->hooks.at[i]);
  return false;
}

static bool skips_padding(const RegisterTiles *q, const Tile *t) {
  enum { LONG_PIECE_WORDS = 32 };
  bool has_zeros = !q->product && !ex_is(load_guard(q->a.load), 1) && ex_is(q->a.padding, 0);
  return has_zeros && piece_words(q, t) >= LONG_PIECE_WORDS;
}

void finish_register_tiles(Planner *p, Step *step, const RegisterTiles *q, const Tile *t, bool packs_b) {
  const Gemm *gemm = q->gemm;
  bool table = has_table(q, t);
  int a_lanes = table ? p->machine->lanes : q->a_lanes;
  add_template(p, step, "register_tiles");
  if (!t->pack) add_place_hook(p, step, gemm, &q->a, table ? a_lanes : 1);
  (turns_c(q, t) ? add_gemm_store_along_m : add_gemm_store)(p, step, gemm, q->lanes);
  define(p, step, "SHORT_M0", short_rows(q, t));
  define(p, step, "TABLE", table);
  define(p, step, "SKIPS_PADDING", table && skips_padding(q, t));
  define(p, step, "TURNS_C", turns_c(q, t));
  define(p, step, "PREFETCH_C", !turns_c(q, t) && prefetch_for(p, step, "store", "prefetch_c"));
  define(p, step, "PREFETCH_A", q->a_along_k && prefetch_for(p, step, "load_a", "prefetch_a"));
  if (table) define(p, step, "RUN", run_words(q));
  if (!t->pack && !table) define(p, step, "A_STRIDE", q->a.stride);
  define(p, step, "A_STREAMS", !t->pack && !is_cached(q, tensor_bytes(q->a.load->tensor) / WORD_BYTES));
  define(p, step, "PACK_B", packs_b);
  define(p, step, "FIELDS", q->fields);
  define(p, step, "A_LANES", a_lanes);
  define(p, step, "A_ALONG_K", q->a_along_k);
  define(p, step, "A_VECTORS", max_i64(a_words(q, t) / a_lanes, 1));
  define(p, step, "B_VECTORS", packs_b ? b_words(q, t) / q->lanes : 1);
  define(p, step, "SUM_VECTORS", max_i64(sum_words(q, t) / q->lanes, t->m0 * t->nv));

  Type word = widens_to_floats(q) ? TYPE_F32 : gemm->type;
  define_type(p, step, "Word", word, 1);
  define_type(p, step, "Entry", table ? TYPE_I32 : word, 1);
  define_type(p, step, "VectorA", table ? TYPE_I32 : word, a_lanes);
  define_type(p, step, "Sum", gemm->type, 1);
  define_type(p, step, "Sums", gemm->type, q->lanes);
  define_text(p, step, "TO_SUMS(x)", word == gemm->type ? "(x)" : format(p->ctx, "convert_int%d(x)", q->lanes));

  define_size(p, step, "BLOCK_ROWS", block_rows(q, t));
  define_size(p, step, "BLOCK_COLUMNS", block_columns(q, t));
  define(p, step, "GROUPS", gemm->weight.constant ? axes_size(&gemm->batch) : 1);
  define_size(p, step, "M", axes_count(p->graph, &gemm->m));
  define_size(p, step, "N", axes_count(p->graph, &gemm->n));
  define_size(p, step, "K", ix_ceil_div(ix_at_least(axes_count(p->graph, &gemm->k), 1), q->terms));
  finish_sized_step(p, step, count_tiles(q, t));
}
