#include "step/halo.h"

#include "ir/index.h"

/* The one coordinate of a load that moves with a slot; or NULL. */
static Expr coordinate_along(Expr load, int slot) {
  Expr found = NULL;
  for (int i = 0; i < load->count; i++) {
    if (!has_slot(load->arg[i]->vars, slot)) continue;
    if (found || load->arg[i]->type != TYPE_INDEX) return NULL;
    found = load->arg[i];
  }
  return found;
}

/* Windows that leave gaps are declined, so each place is some row's at some tap. */
static bool add_slide(Halo *halo, Expr load, Axis taps) {
  Expr at = coordinate_along(load, taps.slot);
  for (int i = 0; at && i < halo->places.count; i++) {
    Axis *rows = &halo->places.at[i];
    Slide *s = &halo->slides[i];
    if (at->vars != (one_slot(rows->slot) | one_slot(taps.slot)) || coordinate_along(load, rows->slot) != at) continue;
    if (!index_stride(at, rows->slot, &s->stride) || !index_stride(at, taps.slot, &s->dilation)) return false;
    if (min_i64(s->stride, s->dilation) != 1 || s->stride > taps.extent || s->dilation > rows->extent) return false;
    s->taps = taps;
    rows->extent = (rows->extent - 1) * s->stride + (taps.extent - 1) * s->dilation + 1;
    return true;
  }
  return false;
}

const Halo *halo_of(Planner *p, const Gemm *gemm) {
  Expr load = gemm->group->members.at[0]->lhs; /* before anything was inlined into it */
  if (gemm->k.count < 2 || axes_are_ranged(&gemm->all) || weight_is_lhs(gemm->group) || load->op != OP_LOAD)
    return NULL;
  Halo *halo = KEEP(p->ctx, Halo, gemm, .channels = axes_trailing(&gemm->k, 1), .places = gemm->m);
  halo->taps = axes_among(&gemm->k, ~axes_slots(&halo->channels));
  for (int i = 0; i < halo->places.count; i++) halo->slides[i] = (Slide){{-1, .extent = 1}, 1, 1};
  for (int i = 0; i < halo->taps.count; i++)
    if (!add_slide(halo, load, halo->taps.at[i])) return NULL;
  return axes_size(&halo->places) <= MAX_ELEMENTS ? halo : NULL;
}

static int64_t place_of_row(const Halo *halo, int64_t row) {
  int64_t place = 0, step = 1;
  for (int i = halo->places.count - 1; i >= 0; i--) {
    place += row % halo->gemm->m.at[i].extent * halo->slides[i].stride * step;
    row /= halo->gemm->m.at[i].extent;
    step *= halo->places.at[i].extent;
  }
  return place;
}

int64_t longest_stretch(const Halo *halo, int64_t rows) {
  int64_t count = axes_size(&halo->gemm->m), longest = 0;
  for (int64_t first = 0; first < count; first += rows)
    longest = max_i64(longest, place_of_row(halo, min_i64(first + rows, count) - 1) - place_of_row(halo, first));
  return longest + axes_size(&halo->places) - place_of_row(halo, count - 1);
}

/* A row's place, or a tap's offset. */
static Expr position_of(const Halo *halo, bool of_tap) {
  Graph *graph = halo->gemm->a->graph;
  Expr position = ex_index(graph, 0);
  for (int i = 0; i < halo->places.count; i++) {
    const Slide *s = &halo->slides[i];
    Axis axis = of_tap ? s->taps : halo->gemm->m.at[i];
    position = ix_mul(position, halo->places.at[i].extent);
    if (axis.slot >= 0) position = ex_add(position, ix_mul(axis_var(graph, axis), of_tap ? s->dilation : s->stride));
  }
  return ex_cast(position, TYPE_I32);
}

/* Binds the rows and the taps to a pair that meets at the place. A depends only on their sum, so the rest cancels. */
static void bind_place(HookBuilder *b, const Halo *halo) {
  for (int i = 0; i < halo->places.count; i++) {
    const Slide *s = &halo->slides[i];
    if (s->taps.slot < 0) continue;
    Axis rows = halo->gemm->m.at[i];
    Expr *row = &b->bindings.of[rows.slot], *tap = &b->bindings.of[s->taps.slot], place = *row;
    if (s->dilation == 1) {
      *row = ix_at_most(ix_div(place, s->stride), rows.extent - 1);
      *tap = ex_sub(place, ix_mul(*row, s->stride));
    } else {
      *tap = ix_at_most(ix_div(place, s->dilation), s->taps.extent - 1);
      *row = ex_sub(place, ix_mul(*tap, s->dilation));
    }
  }
}

Hook *add_halo_hooks(Planner *p, Step *step, const Halo *halo, int lanes) {
  HookBuilder b = begin_hook(p, step, "place_of", 1);
  hook_axes(&b, "m", &halo->gemm->m, BY_ELEMENT);
  hook_returns(&b, position_of(halo, false));
  b = begin_hook(p, step, "offset_of", 1);
  hook_axes(&b, "tap", &halo->taps, BY_ELEMENT);
  hook_returns(&b, position_of(halo, true));

  b = begin_hook(p, step, "load_a", lanes);
  hook_axes(&b, "batch", &halo->gemm->batch, BY_ELEMENT);
  hook_axes(&b, "place", &halo->places, BY_ELEMENT);
  hook_axes(&b, "channel", &halo->channels, BY_VECTOR);
  bind_place(&b, halo);
  return hook_returns(&b, halo->gemm->a);
}
