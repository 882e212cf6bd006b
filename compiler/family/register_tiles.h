/* What gemm_registers, gemm_bytes and gemm_fields share: blocks of tiles that stay in a CPU's registers, on
 * kernels/register_tiles.cl. It counts K in words of 32 bits, each a float or a few bytes. */
#ifndef FAMILY_REGISTER_TILES_H
#define FAMILY_REGISTER_TILES_H

#include "family/cpu_gemm.h"
#include "family/in_place.h"

/* Tiles of m0 rows by nv vectors, in blocks of bm x bn x bk. With `pack`, a block of A is copied first. */
#define TILE(X) X(m0) X(nv) X(bm) X(bn) X(bk) X(pack)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  CPU_GEMM_COSTS(X)                                                                                                    \
  X(tile_start, 20, "cycles to start a tile")                                                                          \
  X(tile_sum, 2, "cycles to load and store one of its sums")                                                           \
  X(pack_vector, 5.5, "cycles to pack a vector of A along K")                                                          \
  X(pack_element, 2, "cycles to pack an element of A along M")                                                         \
  X(find_run, 0.3, "cycles to find where a run of A lies")                                                             \
  X(start_run, 1, "cycles for a tile to turn to the next run of one row")                                              \
  X(cached_a, 0.09, "cycles to read a word of A that the second cache holds")                                          \
  X(uncached_a, 0.3, "and one that it does not")                                                                       \
  X(cached_b, 0.03, "cycles to read a word of B that the second cache holds")                                          \
  X(uncached_b, 0.28, "and one that it does not")                                                                      \
  X(pack_b, 0.2, "cycles to pack an element of B")                                                                     \
  X(gather_b, 1.5, "and one that does not lie beside the next along N")                                                \
  X(repack_b, 1.3, "and one of a weight that lies in panels of another width")                                         \
  X(scatter_c, 3, "cycles to store an element of C that does not lie beside the next along N")                         \
  X(turn_c, 1, "and where a block turns its sums into vectors along M first")                                          \
  X(aliasing, 1.04, "how much slower rows are that overfill a few sets of the cache")                                  \
  X(thrashing, 1, "what rows that overfill one set add, for a tile of one vector")                                     \
  X(large_panel, 1.03, "how much slower a panel is that fills half the first cache")                                   \
  X(huge_panel, 1.22, "and one that does not fit")
DEFINE_COSTS(COSTS);

typedef struct {
  Graph *graph;
  const Machine *machine;
  const Gemm *gemm;
  const WordProduct *product; /* NULL where the words are floats */
  int terms;                  /* of K in a word */
  int64_t m, n, k;            /* at most */
  int lanes;
  bool a_along_k;
  int a_lanes; /* the words that one load of A gives */
  InPlace a;
  bool gathers_b, c_along_m;
  int fields;    /* of K in a word of B, where they are unpacked to floats; else 1 */
  int only_nv;   /* where B allows no other; else 0 */
  int64_t panel; /* see panel_in_use() */
} RegisterTiles;

RegisterTiles *analyse_register_tiles(Planner *p, const Gemm *gemm, const WordProduct *product);
void list_register_tiles(const void *problem, Tilings *valid);
double estimate_register_tiles(const void *problem, const void *tile, const void *costs);

/* After the family's own template, load_b() and, with `pack`, load_a(). */
void finish_register_tiles(Planner *p, Step *step, const RegisterTiles *q, const Tile *t, bool packs_b);

#endif
