#include "step/fields.h"

#include "memory/weights.h"

enum { BYTE_BITS = 8, WORD_BYTES = 4 };

/* e at one of so many neighbours along K. */
static Expr at_neighbour(Expr e, Axis k, int count, int which) {
  return ex_bind(e, k.slot, ix_add(ix_mul(ex_var(e->graph, k.slot, k.extent / count), count), which));
}

static bool is_same_for(Expr e, Axis k, int neighbours) {
  for (int i = 1; i < neighbours; i++)
    if (at_neighbour(e, k, neighbours, i) != at_neighbour(e, k, neighbours, 0)) return false;
  return true;
}

/* The one load in `code`, if it runs along the rows of a matrix of bytes, so many fields to a byte; else NULL. */
static Expr load_of_bytes(Expr code, Axis k, int *per_byte) {
  Exprs loads = ex_loads(code);
  Expr load = loads.count == 1 ? loads.at[0] : NULL;
  if (!load || !type_is_byte(load->type) || load->tensor->shape.rank != 2 || !ex_is(load_guard(load), 1)) return NULL;
  int k_axis = has_slot(load->arg[1]->vars, k.slot);
  if (!load->tensor->constant || has_slot(load->arg[1 - k_axis]->vars, k.slot)) return NULL;
  for (*per_byte = 1; *per_byte <= 4; *per_byte *= 2)
    if (load->arg[k_axis] == ix_div(axis_var(code->graph, k), *per_byte)) return load;
  return NULL;
}

/* Whether `code` is a field plus `offset`, however it is spelled: it is tried on every byte. */
static bool reads_fields(Expr code, Axis k, const Fields *f, int64_t *offset) {
  int per_byte = BYTE_BITS / f->bits;
  for (int place = 0; place < per_byte; place++) {
    Expr one = at_neighbour(code, k, per_byte, place), load = ex_loads(one).at[0];
    for (int byte = 0; byte < 1 << BYTE_BITS; byte++) {
      Expr value = ex_replace(one, load, ex_cast(ex_number(code->graph, TYPE_U8, byte), load->type));
      if (!ex_is_const(value)) return false;
      int field = (byte ^ f->flip) >> place * f->bits & ((1 << f->bits) - 1);
      if (!place && !byte) *offset = value->value.i - field;
      if (value->value.i != field + *offset) return false;
    }
  }
  return true;
}

/* Takes a factor apart as (code - zero) * scale, and returns the code or NULL. The difference is of floats or of
 * integers, but not of bytes, where it would wrap. */
static Expr take_apart(Expr b, Fields *f) {
  while (b->op == OP_ROUND_HALF) b = b->arg[0];
  if (b->op != OP_MUL || b->type != TYPE_F32) return NULL;
  bool scale_is_first = b->arg[1]->op == OP_CAST || b->arg[1]->op == OP_SUB;
  f->scale = b->arg[scale_is_first ? 0 : 1];
  f->zero = ex_like(b, 0);
  Expr code = b->arg[scale_is_first ? 1 : 0];
  if (code->op == OP_CAST) code = code->arg[0];
  if (code->op == OP_SUB && !type_is_byte(code->type)) {
    f->zero = ex_cast(code->arg[1], TYPE_F32);
    code = code->arg[0];
  }
  if (code->op == OP_CAST && type_is_float(code->type)) code = code->arg[0];
  return type_is_integer(code->type) ? code : NULL;
}

bool fields_share_blocks(const Fields *f, Axis k, int neighbours) {
  return k.extent % neighbours == 0 && is_same_for(f->scale, k, neighbours) && is_same_for(f->zero, k, neighbours);
}

Fields fields_in(Expr b, Axis k) {
  Fields f = {0};
  int per_byte = 1;
  Expr code = take_apart(b, &f);
  if (code) f.load = load_of_bytes(code, k, &per_byte);
  if (!f.load) return (Fields){0};
  int k_axis = has_slot(f.load->arg[1]->vars, k.slot);
  f.bytes = (GemmWeight){f.load->tensor, f.load->type, .batch_axis = -1, .k_axis = k_axis, .n_axis = 1 - k_axis};
  f.bits = BYTE_BITS / per_byte;

  if (!fields_share_blocks(&f, k, fields_a_word(&f))) return (Fields){0};
  int64_t offset = 0;
  if (!reads_fields(code, k, &f, &offset)) {
    for (int i = 1; i <= per_byte; i++) f.flip |= 1 << (i * f.bits - 1); /* each field's sign bit */
    if (!reads_fields(code, k, &f, &offset)) return (Fields){0};
  }
  f.zero = ex_sub(f.zero, ex_like(f.zero, (double)offset));
  return f;
}

Fields fields_of(const Gemm *gemm) {
  if (gemm->type != TYPE_F32 || gemm->weight.constant || gemm->batch.count || gemm->b->ranged) return (Fields){0};
  if (gemm->n.count != 1 || gemm->k.count != 1) return (Fields){0};
  Fields f = fields_in(gemm->b, gemm->k.at[0]);
  Axis n = gemm->n.at[0];
  if (!f.load || f.load->arg[f.bytes.n_axis] != axis_var(gemm->b->graph, n)) return (Fields){0};
  return f.bytes.constant->shape.dim[f.bytes.n_axis] == n.extent ? f : (Fields){0};
}

/* Panels as wide as a CPU's widest tiles, of which one row takes an eighth of the registers. */
static Layout in_panels(const Machine *machine, const Tensor *matrix, int n_axis) {
  Layout layout = layout_plain(&matrix->shape);
  layout.panel_axis = n_axis;
  layout.panel = machine->lanes * machine->registers / 8;
  layout.padded.dim[n_axis] = round_up(matrix->shape.dim[n_axis], layout.panel);
  layout_make_fastest(&layout, 1 - n_axis);
  return layout;
}

Layout layout_of_fields(const Machine *machine, const Fields *fields) {
  Layout layout = in_panels(machine, fields->bytes.constant, fields->bytes.n_axis);
  layout.word_axis = fields->bytes.k_axis;
  layout.word = WORD_BYTES;
  layout.padded.dim[layout.word_axis] = round_up(layout.padded.dim[layout.word_axis], WORD_BYTES);
  return layout;
}

/* Puts the scales or zero points that e reads, by N and by block, in the same panels as the fields. */
static void lay_out_tables(Planner *p, Expr e, Axis n) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    Tensor *table = loads.at[i]->tensor;
    if (!table->constant || table->shape.rank != 2) continue;
    int n_axis = has_slot(loads.at[i]->arg[1]->vars, n.slot);
    if (loads.at[i]->arg[n_axis] == axis_var(p->graph, n))
      settle_layout(p->memory, table, fused(p->fusion, table)->storage, in_panels(p->machine, table, n_axis));
  }
}

void lay_out_fields(Planner *p) {
  if (!p->machine->cpu) return;
  for (int i = 0; i < p->fusion->groups.count; i++) {
    const Group *group = p->fusion->groups.at[i];
    if (!group->live || !group->root || group->root->kind != TENSOR_CONTRACT) continue;
    if (group->root->inner.rank != 1) continue; /* a convolution */
    Gemm gemm = gemm_of(p, group);
    Fields fields = fields_of(&gemm);
    if (!fields.bytes.constant) continue;
    settle_layout(p->memory, fields.bytes.constant, fields.bytes.storage, layout_of_fields(p->machine, &fields));
    lay_out_tables(p, fields.scale, gemm.n.at[0]);
    lay_out_tables(p, fields.zero, gemm.n.at[0]);
  }
}
