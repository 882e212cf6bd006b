/* Inverts a load. When its position is a number whose digits are the reader's variables, as for any reshape,
 * transpose or slice, the reader's coordinates are those digits of the member's own position. */
#include "ir/index.h"
#include "plan/fusion.h"

typedef struct {
  const Fusion *fusion;
  const Group *group;
  const Placement *placement;
  Expr defining; /* the load that was inverted */
} Placer;

static Expr read_position(Expr load) { return coords_flatten(load->graph, load_coords(load), &load->tensor->shape); }

static Expr own_position(const Placer *p, const Tensor *member) {
  return coords_flatten(member->graph, node_of(p->fusion, member)->at, &member->shape);
}

static bool sort_digits(Sum *sum) {
  for (int i = 0; i < sum->count; i++) {
    Term term = sum->terms[i];
    if (term.atom->op != OP_VAR || term.factor < 0) return false;
    int j = i;
    for (; j && sum->terms[j - 1].factor > term.factor; j--) sum->terms[j] = sum->terms[j - 1];
    sum->terms[j] = term;
  }
  return sum->constant >= 0;
}

static bool invert(Expr read, Expr own, int64_t own_elements, Placement *out) {
  Sum sum;
  sum_of(&sum, read);
  if (!sort_digits(&sum)) return false;
  int64_t lowest = sum.count ? sum.terms[0].factor : own_elements, elements = 1;
  Expr valid = ex_eq(ix_mod(own, lowest), ex_index(own->graph, sum.constant % lowest));
  for (int i = 0; i < sum.count; i++) {
    int64_t unit = sum.terms[i].factor, extent = sum.terms[i].atom->hi + 1, start = sum.constant / unit;
    Expr digit = ix_div(own, unit);
    if (i + 1 < sum.count) {
      int64_t base = sum.terms[i + 1].factor / unit;
      start %= base;
      if (sum.terms[i + 1].factor % unit || start + extent > base) return false;
      digit = ix_mod(digit, base);
    }
    valid = ex_and(valid, ix_within(digit, start, start + extent));
    out->bindings.of[sum.terms[i].atom->slot] = ix_mod(ix_add(digit, -start), extent);
    elements *= extent;
  }
  if (elements != own_elements) out->valid = ex_and(out->valid, valid);
  return true;
}

/* Variables that the load ignores broadcast it, which is in place only for a row's value, over the columns. */
static bool place_by(const Placer *p, const Axes *space, Expr load, Placement *out) {
  const Node *member = node_of(p->fusion, load->tensor);
  Expr read = read_position(load);
  *out = (Placement){.valid = member->valid, .per_row = member->per_row};
  if (!ex_is(load_guard(load), 1) || !invert(read, own_position(p, load->tensor), tensor_elements(load->tensor), out))
    return false;
  Axes spare = axes_among(space, ~read->vars), columns = axes_among(&p->group->domain, p->group->columns);
  if (!spare.count) return true;
  if (!member->per_row || axes_size(&spare) != axes_size(&columns)) return false;
  bind_axes(&out->bindings, &spare, axes_position(load->graph, &columns));
  out->per_row = false;
  return true;
}

static bool meets_member(const Placer *p, Expr load) {
  const Node *member = node_of(p->fusion, load->tensor), *first = node_of(p->fusion, p->defining->tensor);
  Expr read = read_position(load), own = own_position(p, load->tensor);
  if (member->sealed || (p->placement->per_row && !member->per_row)) return false;
  if (read == read_position(p->defining) && own == own_position(p, p->defining->tensor) &&
      member->valid == first->valid)
    return true;
  return (ex_is(member->valid, 1) || member->valid == p->placement->valid) &&
         ex_substitute(read, &p->placement->bindings) == own;
}

static Expr member_value(void *user, Expr load) {
  const Placer *p = user;
  const Node *node = node_of(p->fusion, load->tensor);
  return node->group == p->group ? ex_select(load_guard(load), node->value, ex_like(load, 0)) : load;
}

Expr place_in_group(const Fusion *fusion, const Group *group, const Axes *space, Expr e, Placement *placement) {
  Placer p = {.fusion = fusion, .group = group, .placement = placement};
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    const Node *node = node_of(fusion, loads.at[i]->tensor);
    if (node->group == group && (!p.defining || (node_of(fusion, p.defining->tensor)->per_row && !node->per_row)))
      p.defining = loads.at[i];
  }
  if (!p.defining || !place_by(&p, space, p.defining, placement)) return NULL;
  for (int i = 0; i < loads.count; i++)
    if (node_of(fusion, loads.at[i]->tensor)->group == group && !meets_member(&p, loads.at[i])) return NULL;
  return ex_map_loads(ex_substitute(e, &placement->bindings), member_value, &p);
}
