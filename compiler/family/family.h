/* A family of kernels: a template in kernels/, and all that the planner knows about it. table.c lists them. */
#ifndef FAMILY_FAMILY_H
#define FAMILY_FAMILY_H

#include "family/costs.h"
#include "step/work.h"

enum { MAX_TILE_PARAMETERS = 8 };
enum { CHAIN_LOCAL_BYTES = 64 }; /* that a kernel may need beside its steps' local memory */

typedef struct Family Family;

/* What one work-group of a step takes. */
typedef struct {
  int64_t threads, local_memory;
} GroupShape;

/* One way to do a step. */
typedef struct {
  const Family *family;
  const void *problem;           /* what the family's analyse() gave */
  int tile[MAX_TILE_PARAMETERS]; /* its Tile */
  GroupShape shape;
  double cycles;
} Tiling;

typedef struct Tilings {
  Context *ctx;
  Tiling *at;
  int count, capacity;
} Tilings;

struct Family {
  const char *name;              /* of its template; it starts its settings */
  const char *const *parameters; /* of a Tile, ending with NULL; the template gets them in capitals. May be NULL. */
  const CostTerm *costs;         /* may be NULL */

  /* How many of the last parameters came after a release. Settings leave them out at 0, so older ones stay valid. */
  int later_parameters;

  /* Whether it is offered work over ranged axes. It then lists tilings that are valid up to the bounds, estimates with
   * axes_likely(), and builds with axes_count(). */
  bool takes_ranges;

  bool takes_pairs; /* whether it is offered a GEMM with two sides */

  /* Its own account of the work, which the functions below get back; NULL where the family does not apply. */
  const void *(*analyse)(Planner *p, const Work *work);

  /* The first family that applies describes the work for its config id, and each rival may add to that. Steps with one
   * id should have the same valid tilings. Either may be NULL, and describe() gives NULL to leave it to the next. */
  const char *(*describe)(const Planner *p, const void *problem);
  const char *(*qualify)(const Planner *p, const void *problem);

  void (*list_tilings)(const void *problem, Tilings *valid);
  double (*estimate)(const void *problem, const void *tile, const void *costs); /* NULL where there is no choice */

  /* Adds templates, hooks and parameters, and finishes the step. It has its tile's parameters and shape already. */
  void (*build)(Planner *p, Step *step, const void *problem, const void *tile);
};

extern const Family *const families[]; /* ends with NULL */

#define TILE_FIELD(name) int name;
#define TILE_NAME(name) #name,

/* Declares the type Tile and the array tile_parameters from a list of X(name). */
#define DEFINE_TILE(LIST)                                                                                              \
  typedef struct {                                                                                                     \
    LIST(TILE_FIELD)                                                                                                   \
  } Tile;                                                                                                              \
  _Static_assert(sizeof(Tile) <= MAX_TILE_PARAMETERS * sizeof(int), "too many parameters");                            \
  static const char *const tile_parameters[] = {LIST(TILE_NAME) NULL}

/* For list_tilings(). A family without parameters passes no tile. */
void add_tiling(Tilings *valid, const void *tile, size_t tile_bytes, GroupShape shape);

/* A family's terms on a machine, in the order of its list. */
void family_costs(const Family *family, const Machine *machine, double costs[MAX_COST_TERMS]);

const char *tiling_settings(Context *ctx, const Tiling *tiling); /* "gemm_local bm=64 bn=128 ..." */

#endif
