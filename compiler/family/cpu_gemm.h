/* What the families of GEMM on CPUs share. */
#ifndef FAMILY_CPU_GEMM_H
#define FAMILY_CPU_GEMM_H

#include "family/family.h"
#include "step/fields.h"

enum { MOST_TILE_VECTORS = 4 }; /* across a tile of registers */
enum { CACHE_WAYS = 8 };        /* the lines of one set, in a core's first cache and in its second */

/* The least multiple of `unit` that covers `size` in as few blocks as `most` would. */
int even_block(int64_t size, int64_t most, int64_t unit);

typedef struct {
  int count, size[8];
} Blocks;

/* The distinct even blocks for limits that double from `least` to `most`. */
Blocks blocks_between(int64_t size, int least, int most, int unit);

/* That stay in registers, beside so many products that wait to be added. */
int most_tile_rows(const Machine *machine, int vectors, int products);

/* The terms of the two functions below, which start both families' lists. */
#define CPU_GEMM_COSTS(X)                                                                                              \
  X(units, 2, "multiply-adds or loads of a vector in a cycle")                                                         \
  X(latency, 4.6, "cycles until a sum can be added to again")                                                          \
  X(row, 0.3, "more cycles of one k for each row of a tile")                                                           \
  X(vector, 0.2, "and for each of its vectors")                                                                        \
  X(imbalance, 0.3, "blocks that one core ends after the others")                                                      \
  X(block_start, 200, "cycles to start a block")

typedef struct {
  CPU_GEMM_COSTS(COST_FIELD)
} CpuGemmCosts;

double tile_cycles(const CpuGemmCosts *c, int rows, int vectors); /* for one k */
double across_cores(const CpuGemmCosts *c, double cycles, int64_t blocks, int cores);

/* The width of the panels, with `terms` of K in a word, that the weight lies in already; 0 where it lies in another
 * way, and -1 if nowhere yet. */
int64_t panel_in_use(Planner *p, const Gemm *gemm, int terms);

typedef struct {
  const Buffer *buffer; /* NULL where B is no weight */
  bool as_wanted;
} Panels;

/* Packs a weight B, and defines PANELS, the PANEL_BYTES of one word of K, and whether it STREAMS from memory. */
Panels define_panels(Planner *p, Step *step, const Gemm *gemm, int64_t width, int terms);

/* The same for tiles of `vectors` of floats, with the hook load_b(). Returns whether the tiles can read
 * PANELS as it is. */
bool add_panels(Planner *p, Step *step, const Gemm *gemm, Type factor_type, int lanes, int vectors);

/* The rows of a block, in whole units and at most bm. At ranged sizes they are fewer where that evens the cores' work.
 * There are so many blocks `across`, or where they are narrowed up to `most_across`. */
Expr shortened_rows(Expr rows, int bm, int unit, int64_t across, int64_t most_across, int cores);

Expr blocks_down(Graph *graph, const Gemm *gemm, int bm); /* in all of the batch */

/* Wide blocks suit large sizes, but would leave cores idle at small ranged ones. So there they get fewer columns than
 * bn, in panels of `width`, until there are `wanted` blocks. */
Expr narrowed_columns(Graph *graph, const Gemm *gemm, int bm, int bn, int64_t width, int64_t wanted);

/* kernels/gemm_bytes.cl, for that instruction and for factors of those types. */
void add_word_product(Planner *p, Step *step, const WordProduct *product, Type a, Type b);

/* The bytes of a weight of fields; NULL where B is none, or lies otherwise than layout_of_fields() says. */
Buffer *fields_in_panels(Planner *p, const Fields *fields);

/* Defines that buffer as WORDS, with PANEL_WORDS, BITS and FLIP. The hooks load_scale(n, part) and load_zero(n, part)
 * count K in parts of so many `terms`. */
void add_fields(Planner *p, Step *step, const Gemm *gemm, const Fields *fields, Buffer *bytes, int terms);

#endif
