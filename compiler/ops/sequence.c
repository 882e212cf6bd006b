/* The operators on sequences and optionals. They choose among tensors at compile time, and so cost nothing in a run. */
#include "ops/sequence.h"

#include "ir/print.h"
#include "ops/walk.h"

Tensor *sequence_handle(const Node *n, Sequence sequence) {
  Tensor *handle = zeros(n->graph, sequence.type, (Shape){0});
  Sequence *kept = NEW(n->ctx, Sequence);
  *kept = sequence;
  map_put(n->ctx, &n->scope->lowering->sequences, handle, kept);
  return handle;
}

const Sequence *sequence_behind(const Scope *scope, const Tensor *handle) {
  return handle ? map_get(&scope->lowering->sequences, handle) : NULL;
}

const char *sequence_kind(const Sequence *sequence) { return sequence->is_none ? "an empty optional" : "a sequence"; }

static void refuse_joined(const Node *n, const Sequence *sequence) {
  REQUIRE(n, !sequence->joined,
          "the data decides the lengths of the sequence's items, so they can only be concatenated, along axis %d",
          sequence->joined_axis);
}

Expr sequence_length(const Node *n, const Sequence *sequence) {
  refuse_joined(n, sequence);
  return sequence->stack ? size_of(sequence->stack, 0) : ex_index(n->graph, sequence->items.count);
}

static Tensor *item_of_stack(Tensor *stack, Expr position) {
  Shape shape = shape_part(stack->shape, 1, rank_of(stack));
  Coords at = coords_join(COORDS(position), coords_over(stack->graph, shape));
  return tensor_map(stack->type, shape, ex_load_if(ix_inside(position, size_of(stack, 0)), stack, at));
}

Tensors sequence_items(const Node *n, const Sequence *sequence) {
  refuse_joined(n, sequence);
  if (sequence->items.count || !sequence->stack) return sequence->items;
  int64_t count = dim_of(sequence->stack, 0);
  REQUIRE(n, count <= ONNX_MAX_NODES, "the sequence has %" PRId64 " items, over the limit of %d", count,
          ONNX_MAX_NODES);
  Tensors items = {0};
  for (int i = 0; i < count; i++) PUSH(n->ctx, items, item_of_stack(sequence->stack, ex_index(n->graph, i)));
  return items;
}

static Tensor *with_new_axis(Tensor *x, int axis) {
  return reshaped(x, shape_moved(shape_join(x->graph->ctx, SHAPE(1), x->shape), 0, axis));
}

static bool demand_one_shape(const Tensor *a, const Tensor *b) {
  bool same = rank_of(a) == rank_of(b);
  for (int i = 0; same && i < rank_of(a); i++) same = demand_equal(size_of(a, i), size_of(b, i));
  return same;
}

Tensor *sequence_stack(const Node *n, const Sequence *sequence) {
  refuse_joined(n, sequence);
  Tensors items = sequence->items;
  if (sequence->stack || !items.count) return sequence->stack;
  Tensor **layers = NEW_ARRAY(n->ctx, Tensor *, items.count);
  for (int i = 0; i < items.count; i++) {
    if (!demand_one_shape(items.at[i], items.at[0])) return NULL;
    layers[i] = with_new_axis(items.at[i], 0);
  }
  return concatenated(layers, items.count, 0);
}

static const Sequence *operand(const Node *n, int input) { return sequence_behind(n->scope, n->in[input]); }

void lower_sequence_empty(Node *n) {
  n->out[0] = sequence_handle(n, (Sequence){.type = attr_type(n, "dtype", type_onnx_code(TYPE_F32))});
}

void lower_sequence_construct(Node *n) {
  Sequence made = {.type = n->in[0]->type};
  for (int i = 0; i < n->inputs; i++) PUSH(n->ctx, made.items, n->in[i]);
  n->out[0] = sequence_handle(n, made);
}

/* A position counts from the end if it is negative. `last` is the greatest that is allowed. */
static int constant_position(const Node *n, Tensor *given, int count, int last) {
  int64_t position = given ? constant_int(n, given, "the position") : last;
  REQUIRE(n, position >= -count && position <= last, "position %" PRId64 " is outside a sequence of %d items", position,
          count);
  return (int)(position < 0 ? position + count : position);
}

void lower_sequence_insert(Node *n) {
  Tensors items = sequence_items(n, operand(n, 0));
  Sequence made = {.type = operand(n, 0)->type};
  expect_type(n, n->in[1], "the item", made.type);
  int position = constant_position(n, n->in[2], items.count, items.count);
  for (int i = 0; i <= items.count; i++)
    PUSH(n->ctx, made.items, i == position ? n->in[1] : items.at[i - (i > position)]);
  n->out[0] = sequence_handle(n, made);
}

void lower_sequence_erase(Node *n) {
  Tensors items = sequence_items(n, operand(n, 0));
  Sequence made = {.type = operand(n, 0)->type};
  int position = constant_position(n, n->in[1], items.count, items.count - 1);
  for (int i = 0; i < items.count; i++)
    if (i != position) PUSH(n->ctx, made.items, items.at[i]);
  n->out[0] = sequence_handle(n, made);
}

/* Among items of one shape the position may come from data, as Gather's indices do. */
void lower_sequence_at(Node *n) {
  const Sequence *sequence = operand(n, 0);
  Tensor *position = n->in[1];
  expect_scalar(n, position, "the position");
  Tensor *stack = position->constant && sequence->items.count ? NULL : sequence_stack(n, sequence);
  int count = sequence->items.count;
  if (stack)
    n->out[0] = gathered(n, stack, reshaped(position, (Shape){0}), 0);
  else
    n->out[0] = sequence->items.at[constant_position(n, position, count, count - 1)];
}

void lower_sequence_length(Node *n) { n->out[0] = filled(TYPE_I64, (Shape){0}, sequence_length(n, operand(n, 0))); }

/* Pieces that all have that length along the axis. */
static Tensor *even_pieces(Tensor *x, int axis, Expr length) {
  Shape piece = shape_with_size(x->shape, axis, length);
  Shape shape = shape_join(x->graph->ctx, SIZES(size_div(size_of(x, axis), length)), piece);
  Coords at = coords_over(x->graph, shape), source = coords_part(at, 1, at.rank);
  source.at[axis] = ex_add(ex_mul(at.at[0], length), source.at[axis]);
  return tensor_map(x->type, shape, ex_load(x, source));
}

/* The last piece is what remains. Ranged sizes may decide that, but not how many pieces there are. */
static Sizes piece_lengths(const Node *n, Expr size, Expr length) {
  int64_t count = size_ceil_div(size, length)->samples[SAMPLE_LARGEST];
  REQUIRE(n, count <= ONNX_MAX_NODES, "the sequence has %" PRId64 " items, over the limit of %d", count,
          ONNX_MAX_NODES);
  demand_equal(size_ceil_div(size, length), ex_index(n->graph, count));
  Expr *lengths = NEW_ARRAY(n->ctx, Expr, count);
  for (int i = 0; i < count; i++) lengths[i] = i + 1 < count ? length : ix_at_least(ex_sub(size, ix_mul(length, i)), 0);
  return (Sizes){lengths, (int)count};
}

static Sequence split_into(const Node *n, int axis, Sizes lengths) {
  Tensor *x = n->in[0];
  Sequence made = {.type = x->type};
  Expr total = ex_index(n->graph, 0), start = total;
  expect_sizes(n, lengths, "split", lengths.count, 0, MAX_ELEMENTS);
  for (int i = 0; i < lengths.count; i++) total = ex_add(total, lengths.at[i]);
  REQUIRE(n, demand_equal(total, size_of(x, axis)), "split adds up to %s, but the axis has size %s", expr_string(total),
          expr_string(size_of(x, axis)));
  for (int i = 0; i < lengths.count; i++) {
    PUSH(n->ctx, made.items, sliced_by_sizes(x, axis, start, lengths.at[i]));
    start = ex_add(start, lengths.at[i]);
  }
  return made;
}

/* The positive length that every entry of the list has, where that is a ConstantOfShape; else NULL. */
static Expr only_length(const Node *n, const Tensor *split) {
  if (rank_of(split) != 1 || split->kind != TENSOR_MAP || split->body->vars) return NULL;
  Tensor *entry = tensor_map(split->type, (Shape){0}, split->body);
  int64_t length = entry->constant ? constant_int(n, entry, "split") : 0;
  return length > 0 && length <= MAX_EXTENT ? ex_index(n->graph, length) : NULL;
}

static Sequence split_sequence(const Node *n) {
  Tensor *x = n->in[0], *split = n->in[1];
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  if (!attr_flag(n, "keepdims", true) && !split) return (Sequence){x->type, .stack = axis_moved(x, axis, 0)};
  Expr each = split ? only_length(n, split) : NULL;
  if (each && demand_equal(ex_mul(size_of(split, 0), each), size_of(x, axis)))
    return (Sequence){x->type, .stack = even_pieces(x, axis, each)};
  if (split && rank_of(split)) return split_into(n, axis, size_operands(n, split, "split"));
  Expr size = size_of(x, axis), length = split ? size_operand(n, split, "split") : ex_index(n->graph, 1);
  REQUIRE(n, demand_at_least(length, 1), "split is %" PRId64 ", but must be positive", length->hi);
  if (ex_is(size_mod(size, length), 0)) return (Sequence){x->type, .stack = even_pieces(x, axis, length)};
  return split_into(n, axis, piece_lengths(n, size, length));
}

void lower_split_to_sequence(Node *n) { n->out[0] = sequence_handle(n, split_sequence(n)); }

static Tensor *joined_stack(const Node *n, Tensor *stack, int axis, bool new_axis) {
  Tensor *apart = axis_moved(stack, 0, axis);
  if (new_axis) return apart;
  Shape item = shape_part(stack->shape, 1, rank_of(stack));
  return reshaped(apart, checked_shape(n->ctx, shape_with_size(item, axis, shape_span(apart, axis, axis + 2))));
}

void lower_concat_from_sequence(Node *n) {
  const Sequence *sequence = operand(n, 0);
  Tensors items = sequence->items;
  bool new_axis = attr_flag(n, "new_axis", false);
  Tensor *joined = sequence->joined;
  if (joined && !new_axis && attr_axis(n, "axis", REQUIRED, rank_of(joined)) == sequence->joined_axis) {
    n->out[0] = joined;
    return;
  }
  refuse_joined(n, sequence);
  REQUIRE(n, items.count || sequence->stack, "the sequence is empty");
  int rank = items.count ? rank_of(items.at[0]) : rank_of(sequence->stack) - 1;
  int axis = attr_axis(n, "axis", REQUIRED, rank + new_axis);
  if (!items.count) {
    n->out[0] = joined_stack(n, sequence->stack, axis, new_axis);
    return;
  }
  Node concat = *n;
  concat.inputs = items.count;
  concat.in = NEW_ARRAY(n->ctx, Tensor *, items.count);
  for (int i = 0; i < items.count; i++) {
    expect_rank(n, items.at[i], "an item", rank, rank);
    concat.in[i] = new_axis ? with_new_axis(items.at[i], axis) : items.at[i];
  }
  lower_concat(&concat);
}

/* The body is inlined once for each item. */
void lower_sequence_map(Node *n) {
  const OnnxAttr *body = attr_find(n, "body", ONNX_ATTR_GRAPH);
  REQUIRE(n, body, "attribute 'body' is missing");
  REQUIRE(n, body->graph->inputs.count == n->inputs && body->graph->outputs.count == n->outputs,
          "'body' must have as many inputs and outputs as the node");
  Tensors *operands = NEW_ARRAY(n->ctx, Tensors, n->inputs);
  for (int i = 0; i < n->inputs; i++) {
    if (!operand(n, i)) continue;
    operands[i] = sequence_items(n, operand(n, i));
    REQUIRE(n, operands[i].count == operands[0].count, "input %d has %d items, but input 1 has %d", i + 1,
            operands[i].count, operands[0].count);
  }

  Sequence *made = NEW_ARRAY(n->ctx, Sequence, n->outputs);
  for (int i = 0; i < n->outputs; i++) /* for a sequence that stays empty */
    if (!type_from_onnx_code(body->graph->outputs.at[i].type, &made[i].type)) made[i].type = TYPE_F32;
  Node call = *n;
  call.in = NEW_ARRAY(n->ctx, Tensor *, n->inputs);
  for (int item = 0; item < operands[0].count; item++) {
    for (int i = 0; i < n->inputs; i++) call.in[i] = operand(n, i) ? operands[i].at[item] : n->in[i];
    lower_subgraph(&call, body->graph);
    for (int i = 0; i < n->outputs; i++) {
      REQUIRE(n, call.out[i] && !sequence_behind(n->scope, call.out[i]), "output %d of 'body' is no tensor", i + 1);
      if (!item) made[i].type = call.out[i]->type;
      expect_type(n, call.out[i], "an output of 'body'", made[i].type);
      PUSH(n->ctx, made[i].items, call.out[i]);
    }
  }
  for (int i = 0; i < n->outputs; i++) n->out[i] = sequence_handle(n, made[i]);
}

static bool has_element(const Node *n) { return n->in[0] && !(operand(n, 0) && operand(n, 0)->is_none); }

void lower_optional(Node *n) {
  n->out[0] = n->in[0] ? n->in[0] : sequence_handle(n, (Sequence){TYPE_F32, .is_none = true});
}

void lower_has_element(Node *n) { n->out[0] = tensor_map(TYPE_BOOL, (Shape){0}, ex_bool(n->graph, has_element(n))); }

void lower_get_element(Node *n) {
  REQUIRE(n, has_element(n), "the optional is empty");
  n->out[0] = n->in[0];
}
