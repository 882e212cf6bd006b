#include "codegen/repeats.h"

#include "codegen/spelling.h"
#include "ir/index.h"

/* Whether the lanes of e differ only through that node of it. */
static bool varies_only_by(const Block *s, Expr e, Expr node) {
  Map seen = {0};
  Exprs outside = {0};
  map_put(s->p->ctx, &seen, node, node); /* so that the walk does not enter it */
  ex_collect(e, &seen, &outside);
  map_release(s->p->ctx, &seen);
  for (int i = 0; i < outside.count; i++)
    if (outside.at[i]->op == OP_VAR && varies(s, outside.at[i])) return false;
  return true;
}

/* The quotient of consecutive lanes by a constant, if the load's lanes differ in nothing else; or NULL. */
static Expr find_only_quotient(const Block *s, Expr load) {
  Exprs nodes = ex_nodes(load);
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    if (e->op == OP_FLOORDIV && counts_lanes(s, e->arg[0]) && varies_only_by(s, load, e)) return e;
  }
  return NULL;
}

Expr blend_of_repeats(const Block *s, Expr load) {
  if (load->op != OP_LOAD || !fits_vector(load)) return NULL;
  Expr quotient = find_only_quotient(s, load);
  if (!quotient) return NULL;
  int lanes = s->p->hook->lanes;
  int64_t run = quotient->arg[1]->value.i;

  /* Each lane's distance from the start of the run that the first lane is in. */
  Expr distance = ex_add(ix_mod(at_lane(quotient->arg[0], 0), run), ex_var(load->graph, SLOT_LANE, lanes));

  /* Each further run takes over the lanes from its start on. */
  Expr blend = at_lane(load, 0);
  for (int64_t start = run; start <= distance->hi; start += run) {
    int member = (int)min_i64(start, lanes - 1); /* a lane that is in the run from `start`, if any is */
    blend = ex_select(ix_below(distance, start), blend, at_lane(load, member));
  }
  return blend;
}
