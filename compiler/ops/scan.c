/* Scan: a loop over one axis of some inputs. */
#include "ir/print.h"
#include "ir/region.h"
#include "ops/attempt.h"
#include "ops/recurrence.h"
#include "ops/subgraph.h"

typedef struct {
  Node *node;
  const OnnxGraph *body;
  int states, inputs, outputs; /* how many of each; the last two are scanned */
  Tensor **given;              /* the states, and then the inputs, whose scanned axes come first */
  Ints backwards_inputs, backwards_outputs;
  Expr length;
  bool unrolls;
} Scan;

static int64_t entry_of(Ints list, int i) { return list.count ? list.at[i] : 0; }

static Ints list_attribute(const Node *n, const char *name, int count, int64_t lowest, int64_t highest) {
  Ints list = attr_ints(n, name);
  if (list.count) expect_ints(n, list, name, count, lowest, highest);
  return list;
}

static void take_turn(void *user, Expr turn, Tensor **states, Tensor **rows) {
  const Scan *scan = user;
  Node call = body_call(scan->node, scan->body);
  for (int i = 0; i < scan->states; i++) call.in[i] = states[i];
  for (int i = 0; i < scan->inputs; i++) {
    Expr place = entry_of(scan->backwards_inputs, i) ? turn_from_end(scan->length, turn) : turn;
    call.in[scan->states + i] = row_of(scan->given[scan->states + i], place);
  }
  lower_subgraph(&call, scan->body);
  for (int i = 0; i < call.outputs; i++)
    *(i < scan->states ? &states[i] : &rows[i - scan->states]) = tensor_result(&call, i);
}

/* Leaves the node's outputs with their scanned axes first. */
static void run_scan(Context *ctx, void *user) {
  Scan *scan = user;
  Tensor **results = scan->node->out;
  for (int i = 0; i < scan->states; i++) results[i] = scan->given[i];
  Stack *stacks = NEW_ARRAY(ctx, Stack, scan->outputs);
  for (int i = 0; i < scan->outputs; i++) stacks[i].backwards = entry_of(scan->backwards_outputs, i);
  Recurrence turns = {scan->length, take_turn, scan, scan->states, scan->outputs, results, .stacks = stacks};
  (scan->unrolls ? unroll_turns : take_turns)(&turns);
  for (int i = 0; i < scan->outputs; i++) results[scan->states + i] = stacks[i].rows;
}

static void scan_first_axes(Scan *scan) {
  const Node *n = scan->node;
  scan->length = size_of(scan->given[scan->states], 0);
  for (int i = 1; i < scan->inputs; i++) {
    Expr own = size_of(scan->given[scan->states + i], 0), common = common_size(scan->length, own);
    REQUIRE(n, common, "the scanned inputs have lengths %s and %s", expr_string(scan->length), expr_string(own));
    scan->length = common;
  }
  scan->unrolls = false;
  const char *failure = attempt(n, run_scan, scan);
  scan->unrolls = true;
  if (failure && (!can_unroll(scan->length) || attempt(n, run_scan, scan))) fail_again(n, failure);
}

/* In opset 8 everything has a batch as its first axis, and the second is scanned. */
static void scan_each_of_batch(Scan *scan, Tensor **operands) {
  Node *n = scan->node;
  REQUIRE(n, !n->in[0], "sequence_lens is not supported; export the model at opset 9 or later");
  int count = scan->states + scan->inputs;
  for (int i = 0; i < count; i++) expect_rank(n, operands[i], "an input", i < scan->states ? 1 : 2, MAX_MODEL_RANK);
  int64_t batch = dim_of(operands[0], 0);
  REQUIRE(n, batch && can_unroll(size_of(operands[0], 0)), "the batch must be from 1 to %d", MAX_UNROLLED_TURNS);
  scan->backwards_inputs = list_attribute(n, "directions", scan->inputs, 0, 1);
  Tensor **results = NEW_ARRAY(n->ctx, Tensor *, n->outputs * batch);
  for (int item = 0; item < batch; item++) {
    for (int i = 0; i < count; i++) {
      REQUIRE(n, dim_of(operands[i], 0) == batch, "the inputs differ in their batch");
      scan->given[i] = row_of(operands[i], ex_index(n->graph, item));
    }
    scan_first_axes(scan);
    for (int i = 0; i < n->outputs; i++) results[i * batch + item] = n->out[i];
  }
  for (int i = 0; i < n->outputs; i++) n->out[i] = stack_of(results + i * batch, (int)batch);
}

static void scan_given_axes(Scan *scan, Tensor **operands) {
  Node *n = scan->node;
  Ints input_axes = list_attribute(n, "scan_input_axes", scan->inputs, -MAX_RANK, MAX_RANK);
  Ints output_axes = list_attribute(n, "scan_output_axes", scan->outputs, -MAX_RANK, MAX_RANK);
  scan->backwards_inputs = list_attribute(n, "scan_input_directions", scan->inputs, 0, 1);
  scan->backwards_outputs = list_attribute(n, "scan_output_directions", scan->outputs, 0, 1);
  for (int i = 0; i < scan->states; i++) scan->given[i] = operands[i];
  for (int i = 0; i < scan->inputs; i++) {
    Tensor *x = operands[scan->states + i];
    scan->given[scan->states + i] = axis_moved(x, checked_axis(n, entry_of(input_axes, i), rank_of(x)), 0);
  }
  scan_first_axes(scan);
  for (int i = 0; i < scan->outputs; i++) {
    Tensor **y = &n->out[scan->states + i];
    *y = axis_moved(*y, 0, checked_axis(n, entry_of(output_axes, i), rank_of(*y)));
  }
}

void lower_scan(Node *n) {
  bool has_batch = n->opset < 9;
  int operands = n->inputs - has_batch;
  Scan scan = {n, body_of(n), .inputs = (int)attr_int(n, "num_scan_inputs", REQUIRED, 1, operands)};
  scan.states = operands - scan.inputs;
  scan.outputs = n->outputs - scan.states;
  REQUIRE(n, scan.outputs >= 0, "the node must have an output for each of its %d states", scan.states);
  REQUIRE(n, scan.body->inputs.count == operands && scan.body->outputs.count == n->outputs,
          "'body' must have %d inputs and %d outputs", operands, n->outputs);
  scan.given = NEW_ARRAY(n->ctx, Tensor *, operands);
  (has_batch ? scan_each_of_batch : scan_given_axes)(&scan, n->in + has_batch);
}
