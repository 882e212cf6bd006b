#include "family/cpu_gemm.h"

#include "ir/index.h"
#include "memory/weights.h"
#include <ctype.h>

int even_block(int64_t size, int64_t most, int64_t unit) {
  int64_t blocks = ceil_div(size, round_up(most, unit));
  return (int)round_up(ceil_div(size, blocks), unit);
}

Blocks blocks_between(int64_t size, int least, int most, int unit) {
  Blocks blocks = {0};
  for (int limit = least; limit <= most; limit *= 2) {
    int block = even_block(size, limit, unit);
    if (!blocks.count || blocks.size[blocks.count - 1] != block) blocks.size[blocks.count++] = block;
  }
  return blocks;
}

/* Beside the sums there is a row of B and an element of A. With 32 registers LLVM wants more, and spills at 9 x 3. */
int most_tile_rows(const Machine *machine, int vectors, int products) {
  enum { MOST_ROWS = 14 };
  int spare = machine->registers > 16 ? vectors : 1 + products;
  return (int)min_i64((machine->registers - vectors - spare) / vectors, MOST_ROWS);
}

double tile_cycles(const CpuGemmCosts *c, int rows, int vectors) {
  double busiest_unit = fmax(rows * vectors, rows + vectors) / c->units;
  return fmax(busiest_unit, c->latency) + c->row * rows + c->vector * vectors;
}

double across_cores(const CpuGemmCosts *c, double cycles, int64_t blocks, int cores) {
  double blocks_a_core = (double)ceil_div(blocks, cores) + c->imbalance;
  return cycles * blocks_a_core / (double)blocks + c->block_start * (double)blocks;
}

int64_t panel_in_use(Planner *p, const Gemm *gemm, int terms) {
  const GemmWeight *weight = &gemm->weight;
  const Layout *layout = weight->constant ? weight_layout_in_use(p->memory, weight->constant, weight->storage) : NULL;
  if (!layout) return -1;
  return layout->panel_axis == weight->n_axis && max_i64(layout->word, 1) == terms ? layout->panel : 0;
}

Panels define_panels(Planner *p, Step *step, const Gemm *gemm, int64_t width, int terms) {
  enum { LINE_BYTES = 64, STREAMED_BYTES = 128 << 10 };
  Layout wanted = weight_in_words(gemm, width, terms);
  Buffer *packed = pack_weight(p, gemm, wanted);
  bool as_wanted = packed && layout_equal(&packed->layout, &wanted);
  int64_t panel_bytes = packed ? width * terms * type_size(packed->type) : 0;
  if (packed) define_buffer(p, step, "PANELS", packed);
  define(p, step, "PANEL_BYTES", panel_bytes);
  define(p, step, "STREAMS", as_wanted && panel_bytes >= LINE_BYTES && packed->bytes > STREAMED_BYTES);
  return (Panels){packed, as_wanted};
}

bool add_panels(Planner *p, Step *step, const Gemm *gemm, Type factor_type, int lanes, int vectors) {
  int64_t width = vectors * lanes;
  Panels panels = define_panels(p, step, gemm, width, 1);
  define(p, step, "LANES", lanes);
  define_type(p, step, "Vector", factor_type, lanes);
  add_load_b(p, step, gemm,
             (FactorHook){factor_type, lanes, .padded_k = may_lack_terms(gemm),
                          .padded_n = round_up(axes_size(&gemm->n), width), .packed = panels.buffer});
  return panels.as_wanted && panels.buffer->type == factor_type;
}

Expr blocks_down(Graph *graph, const Gemm *gemm, int bm) {
  return ex_mul(axes_count(graph, &gemm->batch), ix_ceil_div(axes_count(graph, &gemm->m), bm));
}

/* On two cores, 196 rows in blocks of 48 would be 5 blocks, the last nearly empty. They become 6 of 36. */
Expr shortened_rows(Expr rows, int bm, int unit, int64_t across, int64_t most_across, int cores) {
  if (!rows->ranged) return ex_index(rows->graph, bm);
  int64_t together = cores / gcd(cores, across); /* blocks down, which with those across give each core as many */
  Expr needed = ix_ceil_div(rows, bm), for_each_core = ix_at_least(needed, ceil_div(cores, most_across));
  Expr evenly = ix_mul(ix_ceil_div(needed, together), together);
  Expr down = ex_select(ix_below(needed, together), for_each_core, evenly); /* few rows leave it to narrower blocks */
  return ix_mul(ix_clamp(size_ceil_div(ix_ceil_div(rows, unit), down), 1, bm / unit), unit);
}

Expr narrowed_columns(Graph *graph, const Gemm *gemm, int bm, int bn, int64_t width, int64_t wanted) {
  Expr down = blocks_down(graph, gemm, bm), n = axes_count(graph, &gemm->n);
  if (!down->ranged && !n->ranged) return ex_index(graph, bn);
  Expr across = size_ceil_div(ex_index(graph, wanted), ix_at_least(down, 1));
  return ix_mul(ix_clamp(size_div(ix_ceil_div(n, width), across), 1, bn / width), width);
}

void add_word_product(Planner *p, Step *step, const WordProduct *product, Type a, Type b) {
  char *name = format(p->ctx, "%s", product->name);
  for (char *c = name; *c; c++) *c = (char)toupper(*c);
  add_template(p, step, "gemm_bytes");
  define(p, step, name, 1);
  define(p, step, "TERMS", product->terms);
  define(p, step, "A_SIGNED", a == TYPE_I8);
  define(p, step, "B_SIGNED", b == TYPE_I8);
  p->features |= product->feature;
}

Buffer *fields_in_panels(Planner *p, const Fields *fields) {
  if (!fields->bytes.constant) return NULL;
  Layout wanted = layout_of_fields(p->machine, fields);
  Buffer *bytes = weight_buffer(p->memory, fields->bytes.constant, fields->bytes.storage, &wanted);
  return layout_equal(&bytes->layout, &wanted) ? bytes : NULL;
}

static void add_part_hook(Planner *p, Step *step, const Gemm *gemm, const char *name, Expr e, int terms) {
  HookBuilder b = begin_hook(p, step, name, p->machine->lanes);
  hook_axes(&b, "n", &gemm->n, BY_VECTOR);
  Expr part = hook_index(&b, "part", ex_index(p->graph, axes_size(&gemm->k) / terms));
  bind_axes(&b.bindings, &gemm->k, ix_mul(part, terms));
  hook_returns(&b, e);
}

void add_fields(Planner *p, Step *step, const Gemm *gemm, const Fields *fields, Buffer *bytes, int terms) {
  add_part_hook(p, step, gemm, "load_scale", fields->scale, terms);
  add_part_hook(p, step, gemm, "load_zero", fields->zero, terms);
  define_buffer(p, step, "WORDS", bytes);
  define(p, step, "PANEL_WORDS", bytes->layout.padded.dim[fields->bytes.k_axis] / bytes->layout.word);
  define(p, step, "BITS", fields->bits);
  define(p, step, "FLIP", fields->flip);
}
