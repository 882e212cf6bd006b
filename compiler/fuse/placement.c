/* The heart of fusion. A group visits its members' elements in an order of its own, and a reader can join it if, given
 * the element that the group has just computed, we can say which of the reader's elements wants it. That is the inverse
 * of the reader's load.
 *
 * Take a product p[4, 6], computed at (m, n), and y[3, 4] that is its last three columns transposed:
 *
 *   y[i, j] = p[j, i + 3]      reads position   i + 6 j + 3
 *   the group holds            position         own = 6 m + n
 *
 * The position that is read is a number whose digits are the reader's variables: i counts ones and j sixes. So they are
 * the same digits of `own`:
 *
 *   i = own % 6 - 3 = n - 3    valid where 3 <= n < 6
 *   j = own / 6     = m
 *
 * and the group stores y[n - 3, m] where that is valid. Any reshape, transpose or slice has this form. A load that
 * repeats elements or looks them up has not, and its reader stays out. */
#include "fuse/placement.h"

#include "ir/index.h"

typedef struct {
  const Fusion *fusion;
  const Group *group;
  const Placement *placement;
  Expr defining; /* the load that was inverted */
} Placer;

static Expr read_position(Expr load) { return coords_flatten(load->graph, load_coords(load), &load->tensor->shape); }

static Expr own_position(const Placer *p, const Tensor *member) {
  return coords_flatten(member->graph, fused(p->fusion, member)->at, &member->shape);
}

/* Puts the lowest digit first. False unless each term is a variable with a positive weight. */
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

/* Solves read = own for the variables of `read`. */
static bool invert(Expr read, Expr own, int64_t own_elements, Placement *out) {
  Sum sum;
  sum_of(&sum, read);
  if (!sort_digits(&sum)) return false;

  /* Below the lowest digit, as under a slice with a step, only one position in so many is read. */
  int64_t lowest = sum.count ? sum.terms[0].factor : own_elements;
  Expr valid = ex_eq(ix_mod(own, lowest), ex_index(own->graph, sum.constant % lowest));
  int64_t elements_read = 1;
  for (int i = 0; i < sum.count; i++) {
    Expr variable = sum.terms[i].atom;
    int64_t weight = sum.terms[i].factor;
    int64_t extent = variable->hi + 1;
    int64_t start = sum.constant / weight;
    Expr digit = ix_div(own, weight);
    if (i + 1 < sum.count) {
      int64_t base = sum.terms[i + 1].factor / weight;
      start %= base;
      bool carries = sum.terms[i + 1].factor % weight || start + extent > base;
      if (carries) return false;
      digit = ix_mod(digit, base);
    }
    valid = ex_and(valid, ix_within(digit, start, start + extent));
    out->bindings.of[variable->slot] = ix_mod(ix_add(digit, -start), extent); /* in range even where it is not valid */
    elements_read *= extent;
  }
  if (elements_read != own_elements) out->valid = ex_and(out->valid, valid);
  return true;
}

static bool place_by(const Placer *p, const Axes *space, Expr load, Placement *out) {
  const Fused *member = fused(p->fusion, load->tensor);
  Expr read = read_position(load);
  *out = (Placement){.valid = member->valid, .per_row = member->per_row};
  if (!ex_is(load_guard(load), 1)) return false;
  if (!invert(read, own_position(p, load->tensor), tensor_elements(load->tensor), out)) return false;

  /* The load is broadcast along the variables that it ignores. That works in one case: the member is a row's value,
   * such as its maximum, and those variables run over the row's columns, as in x - max(x). */
  Axes ignored = axes_among(space, ~read->vars);
  if (!ignored.count) return true;
  Axes columns = axes_among(&p->group->domain, p->group->columns);
  if (!member->per_row || axes_size(&ignored) != axes_size(&columns)) return false;
  bind_axes(&out->bindings, &ignored, axes_position(load->graph, &columns));
  out->per_row = false;
  return true;
}

/* Whether another load of a member, under the placement, wants the very element that the group holds. */
static bool meets_member(const Placer *p, Expr load) {
  const Fused *member = fused(p->fusion, load->tensor), *first = fused(p->fusion, p->defining->tensor);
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
  const Fused *state = fused(p->fusion, load->tensor);
  return state->group == p->group ? ex_select(load_guard(load), state->value, ex_like(load, 0)) : load;
}

Expr place_in_group(const Fusion *fusion, const Group *group, const Axes *space, Expr e, Placement *placement) {
  Placer p = {.fusion = fusion, .group = group, .placement = placement};
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    const Fused *state = fused(fusion, loads.at[i]->tensor);
    if (state->group != group) continue;
    if (state->role == ROLE_ASSEMBLED) return NULL; /* whose other parts the group does not hold */
    bool says_more = !p.defining || (fused(fusion, p.defining->tensor)->per_row && !state->per_row);
    if (says_more) p.defining = loads.at[i];
  }
  if (!p.defining || !place_by(&p, space, p.defining, placement)) return NULL;
  for (int i = 0; i < loads.count; i++)
    if (fused(fusion, loads.at[i]->tensor)->group == group && !meets_member(&p, loads.at[i])) return NULL;
  return ex_map_loads(ex_substitute(e, &placement->bindings), member_value, &p);
}
