#include "family/in_place.h"

#include "ir/index.h"
#include "memory/address.h"
#include "memory/weights.h"
#include <math.h>

enum { SLOT_BATCH, SLOT_M, SLOT_RUNS, SLOT_RUN };

/* A's load of memory, on those four indices. */
static Expr load_on_indices(Planner *p, const Gemm *gemm, const InPlace *a) {
  const Axes *parts[] = {
      [SLOT_BATCH] = &gemm->batch, [SLOT_M] = &gemm->m, [SLOT_RUNS] = &a->runs, [SLOT_RUN] = &a->run};
  Bindings bindings = {0};
  for (int i = 0; i < COUNT_OF(parts); i++)
    bind_axes(&bindings, parts[i], ex_var_below(i, axes_count(p->graph, parts[i])));
  return to_memory(p->memory, ex_substitute(a->load, &bindings));
}

static bool has_whole_runs(Expr load, Type element) {
  if (load->op != OP_LOAD || load->tensor->type != element) return false;
  Expr address = load->arg[0], guard = load_guard(load);
  int64_t stride;
  if (address->loads || guard->loads || has_slot(guard->vars, SLOT_RUN)) return false;
  return index_stride(address, SLOT_RUN, &stride) && stride == 1;
}

static bool lies_evenly(const Gemm *gemm, InPlace *a, Expr load) {
  Expr address = load->arg[0];
  if (a->runs.count || !ex_is(load_guard(load), 1)) return false;
  /* With fewer rows than a tile has, it reads on into what its buffer holds for larger sizes. */
  if (axes_are_ranged(&gemm->m) && (address->lo < 0 || address->hi >= tensor_elements(load->tensor))) return false;
  return index_stride(address, SLOT_M, &a->stride);
}

InPlace find_in_place(Planner *p, const Gemm *gemm, Type element) {
  InPlace a = {gemm->a, .padding = ex_like(gemm->a, 0)};
  if (a.load->op == OP_SELECT && ex_is_const(a.load->arg[2]) && a.load->arg[1]->op == OP_LOAD &&
      load_guard(a.load->arg[1]) == a.load->arg[0])
    a = (InPlace){a.load->arg[1], .padding = a.load->arg[2]};
  if (a.load->op != OP_LOAD || a.load->tensor->constant || may_lack_terms(gemm)) return (InPlace){0};

  for (int count = gemm->k.count; count > 0; count--) {
    a.run = axes_trailing(&gemm->k, count);
    a.runs = axes_among(&gemm->k, ~axes_slots(&a.run));
    Expr load = load_on_indices(p, gemm, &a);
    if (!has_whole_runs(load, element)) continue;
    Expr address = main_address(p->memory, &(Exprs){&a.load, 1, 1}, &gemm->all);
    a.row_bytes = (int64_t)fmin(stride_along(address, &gemm->all, axes_last(&gemm->m)), INT32_MAX) * type_size(element);
    a.even = lies_evenly(gemm, &a, load);
    a.alignment = index_alignment(ex_bind(load->arg[0], SLOT_RUN, ex_index(p->graph, 0)));
    a.fits_int = load->arg[0]->lo >= INT32_MIN && load->arg[0]->hi <= INT32_MAX;
    bool fits_table = !axes_are_ranged(&gemm->k) && a.fits_int;
    return a.even || fits_table ? a : (InPlace){0};
  }
  return (InPlace){0};
}

static void define_padding(Planner *p, Step *step, const InPlace *a, Type element) {
  Tensor *run = tensor_map(element, SHAPE(axes_size(&a->run)), a->padding);
  run->name = "padding";
  Layout plain = layout_plain(&run->shape);
  define_buffer(p, step, "A_PADDING", weight_buffer(p->memory, run, element, &plain));
}

void add_place_hook(Planner *p, Step *step, const Gemm *gemm, const InPlace *a, int lanes) {
  Expr load = load_on_indices(p, gemm, a), rows = axes_count(p->graph, &gemm->m);
  HookBuilder b = begin_hook(p, step, "place_a", lanes);
  hook_index(&b, "batch", axes_count(p->graph, &gemm->batch));
  Expr m = hook_index(&b, "m", rows);
  hook_index(&b, "run", axes_count(p->graph, &a->runs));

  Bindings start = {.of[SLOT_RUN] = ex_index(p->graph, 0)};
  if (lanes > 1) start.of[SLOT_M] = ex_min(ex_add(m, ex_var(p->graph, SLOT_LANE, lanes)), ix_add(rows, -1));
  b.hook->result = ex_substitute(ex_select(load_guard(load), load->arg[0], ex_index(p->graph, -1)), &start);
  define_buffer(p, step, "A_MEMORY", buffer_of(p->memory, load->tensor));
  if (!ex_is(load_guard(load), 1)) define_padding(p, step, a, load->tensor->type);
}
