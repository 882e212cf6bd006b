#include "plan/processor.h"

#include <math.h>

int even_block(int64_t size, int64_t most, int64_t unit) {
  return (int)round_up(ceil_div(size, ceil_div(size, round_up(most, unit))), unit);
}

Blocks blocks_between(int64_t size, int least, int most, int unit) {
  Blocks blocks = {0};
  for (int limit = least; limit <= most; limit *= 2) {
    int block = even_block(size, limit, unit);
    if (!blocks.count || blocks.size[blocks.count - 1] != block) blocks.size[blocks.count++] = block;
  }
  return blocks;
}

/* With 32 registers, LLVM spills in the inner loop of a tile of 9 x 3. */
int most_tile_rows(const Machine *machine, int vectors) {
  int spare = machine->registers > 16 ? vectors : 1;
  return (int)min_i64((machine->registers - vectors - spare) / vectors, 14);
}

double tile_turn(int rows, int vectors) {
  return fmax(fmax(rows * vectors, rows + vectors) / 2, 4.6) + 0.3 * rows + 0.2 * vectors;
}

double across_cores(double cycles, int64_t tiles, int cores) {
  return cycles * ((double)ceil_div(tiles, cores) + 0.3) / (double)tiles + 200 * (double)tiles;
}

const Buffer *add_panels(Planner *p, Step *step, const Product *product, Type factor_type, int lanes, int vectors) {
  enum { STREAMED_BYTES = 128 << 10 };
  int64_t k = axes_size(&product->k), width = vectors * lanes;
  Buffer *packed = product->packed ? pack_factor(p, product, k, round_up(axes_size(&product->n), width), width) : NULL;
  int64_t panel_bytes = packed ? width * type_size(packed->type) : 0;
  if (packed) define_buffer(p, step, "PANELS", packed);
  define(p, step, "PANEL_BYTES", panel_bytes);
  define(p, step, "STREAMS", panel_bytes >= 64 && packed->bytes > STREAMED_BYTES);
  define(p, step, "LANES", lanes);
  define_type(p, step, "Vector", factor_type, lanes);
  Product factors = *product;
  factors.type = factor_type;
  add_factor_hook(p, step, &factors, true, packed, false, lanes, k);
  add_product_store(p, step, product, lanes);
  return packed;
}
