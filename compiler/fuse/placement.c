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

#include "ir/polynomial.h"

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

/* Puts the lowest digit first. False unless no weight and no offset can be negative. */
static bool sort_digits(LinearIndex *index) {
  Digit *digits = index->digits;
  for (int i = 0; i < index->count; i++) {
    Digit digit = digits[i];
    if (digit.weight->samples[SAMPLE_LARGEST] < 0) return false;
    int j = i;
    for (; j && digits[j - 1].weight->samples[SAMPLE_LARGEST] > digit.weight->samples[SAMPLE_LARGEST]; j--)
      digits[j] = digits[j - 1];
    digits[j] = digit;
  }
  return index->offset->lo >= 0;
}

static Expr extent_of(Expr variable) {
  return variable->limit ? variable->limit : ex_index(variable->graph, variable->hi + 1);
}

/* A ranged weight is positive wherever anything is read only if it is a multiple of the tensor's own strides. */
static bool is_stride(Expr weight, Expr own_elements) {
  return ex_is_const(weight) || weight->lo >= 0 || exact_quotient(own_elements, weight);
}

/* Solves read = own for the variables of `read`. */
static bool invert(Expr read, Expr own, Expr own_elements, Placement *out) {
  LinearIndex index;
  if (!read_linear_index(read, &index) || !sort_digits(&index)) return false;

  /* Below the lowest digit, as under a slice with a step, only one position in so many is read. */
  Expr lowest = index.count ? index.digits[0].weight : own_elements;
  Expr valid = ex_eq(size_mod(own, lowest), size_mod(index.offset, lowest));
  Expr elements_read = ex_index(own->graph, 1);
  for (int i = 0; i < index.count; i++) {
    Expr variable = index.digits[i].variable, weight = index.digits[i].weight, extent = extent_of(variable);
    if (!is_stride(weight, own_elements)) return false;
    Expr start = size_div(index.offset, weight);
    Expr digit = size_div(own, weight);
    if (i + 1 < index.count) {
      Expr base = exact_quotient(index.digits[i + 1].weight, weight);
      if (!base) return false;
      start = size_mod(start, base);
      bool carries = !never_negative(ex_sub(base, ex_add(start, extent)));
      if (carries) return false;
      digit = size_mod(digit, base);
    }
    Expr from = ex_le(start, digit);
    valid = ex_and(valid, ex_and(from, ex_lt(digit, ex_add(start, extent))));
    out->bindings.of[variable->slot] = size_mod(ex_sub(digit, start), extent); /* in range even where it is not valid */
    elements_read = ex_mul(elements_read, extent);
  }
  if (elements_read != own_elements) out->valid = ex_and(out->valid, valid);
  return true;
}

static bool place_by(const Placer *p, const Axes *space, Expr load, Placement *out) {
  const Fused *member = fused(p->fusion, load->tensor);
  Expr read = read_position(load);
  *out = (Placement){.valid = member->valid, .per_row = member->per_row};
  if (!ex_is(load_guard(load), 1)) return false;
  if (!invert(read, own_position(p, load->tensor), shape_count(load->graph, &load->tensor->shape), out)) return false;

  /* The load is broadcast along the variables that it ignores. That works in one case: the member is a row's value,
   * such as its maximum, and those variables run over the row's columns, as in x - max(x). */
  Axes ignored = axes_among(space, ~read->vars);
  if (!ignored.count) return true;
  Axes columns = axes_among(&p->group->domain, p->group->columns);
  if (!member->per_row || axes_count(load->graph, &ignored) != axes_count(load->graph, &columns)) return false;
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
