/* A language model's embedding is often its output projection too. The look-up comes first and would choose the layout,
 * though it reads a few rows in any layout at little cost, while the GEMM streams them all. */
#include "step/tied_weights.h"

#include "memory/content.h"
#include "memory/weights.h"
#include "step/gemm.h"

static bool is_looked_up(Expr load) {
  const Tensor *t = load->tensor;
  return t->constant && t->shape.rank == 2 && (load->arg[0]->loads || load->arg[1]->loads);
}

/* By the key of their contents. */
static Map find_tables(Planner *p) {
  Map tables = {0};
  for (int i = 0; i < p->fusion->order.count; i++) {
    Tensor *t = p->fusion->order.at[i];
    if (t->constant) continue;
    Exprs loads = tensor_loads(t);
    for (int j = 0; j < loads.count; j++)
      if (is_looked_up(loads.at[j]))
        map_put_string(p->ctx, &tables, content_key(&p->memory->content_of, loads.at[j]->tensor), t);
  }
  return tables;
}

/* One that every family of the machine reads well. A CPU's widest tiles take an eighth of its registers a row. */
static Layout usual_layout(const Machine *machine, const Gemm *gemm) {
  if (machine->cpu) return weight_in_panels(gemm, machine->lanes * machine->registers / 8);
  return weight_along_k(gemm, axes_size(&gemm->k));
}

/* Of a product that rewrite/thin_products.c has made passes of. */
static void lay_out_along_columns(Planner *p, const Group *group, const Map *tables) {
  for (int i = 0; i < group->passes.count && p->machine->async_copies; i++) {
    Exprs loads = ex_loads(group->passes.at[i].term);
    for (int k = 0; k < loads.count; k++) {
      Tensor *t = loads.at[k]->tensor;
      if (!t->constant || t->shape.rank != 2 || is_looked_up(loads.at[k])) continue;
      if (!map_get_string(tables, content_key(&p->memory->content_of, t))) continue;
      Layout layout = layout_plain(&t->shape);
      layout_make_fastest(&layout, loads.at[k]->arg[1]->vars & group->columns ? 1 : 0);
      settle_layout(p->memory, t, fused(p->fusion, t)->storage, layout);
    }
  }
}

void lay_out_tied_weights(Planner *p) {
  Map tables = find_tables(p);
  if (!tables.count) return;
  for (int i = 0; i < p->fusion->groups.count; i++) {
    const Group *group = p->fusion->groups.at[i];
    if (group->live) lay_out_along_columns(p, group, &tables);
    if (!group->live || !group->root || group->root->kind != TENSOR_CONTRACT) continue;
    if (group->root->inner.rank != 1) continue; /* a convolution */
    Gemm gemm = gemm_of(p, group);
    const GemmWeight *weight = &gemm.weight;
    if (weight->constant && map_get_string(&tables, content_key(&p->memory->content_of, weight->constant)))
      settle_layout(p->memory, weight->constant, weight->storage, usual_layout(p->machine, &gemm));
  }
}
