/* What the two templates for products on processors share. */
#ifndef PLAN_PROCESSOR_H
#define PLAN_PROCESSOR_H

#include "plan/planner.h"

/* The first fits the smallest usual stack of a thread, 512 KB; the second is a core's own cache. */
enum { MOST_PRIVATE_BYTES = 448 << 10, CACHE_BYTES = 512 << 10 };

/* processor.c */

/* The least multiple of `unit` that covers `size` in as few blocks as `most` would. */
int even_block(int64_t size, int64_t most, int64_t unit);

typedef struct {
  int count, size[8];
} Blocks;

/* The distinct even blocks for limits that double from `least` to `most`. */
Blocks blocks_between(int64_t size, int least, int most, int unit);

int most_tile_rows(const Machine *machine, int vectors); /* that stay in registers */

/* In cycles of a core with two multiply-add units: one k of a tile; and work that is shared out as tiles. */
double tile_turn(int rows, int vectors);
double across_cores(double cycles, int64_t tiles, int cores);

/* Packs a weight b for tiles of `vectors`, and defines PANELS and the hooks load_b() and store(). NULL for no weight.
 */
const Buffer *add_panels(Planner *p, Step *step, const Product *product, Type factor_type, int lanes, int vectors);

/* step_winograd.c */

typedef struct {
  Axes images, channels;
  Axis y, x;
  Expr input; /* A over the padded image, without the taps */
} Convolution;

/* False unless the product is a 3 x 3 convolution with stride 1 that kernels/winograd.cl can do, and may round. */
bool read_convolution(Planner *p, const Product *product, Convolution *c);
void add_winograd_tilings(Planner *p, const Product *product, const Convolution *c, Tilings *valid);
void plan_winograd(Planner *p, Step *step, const Product *product, const Convolution *c, const Tiling *t);

#endif
