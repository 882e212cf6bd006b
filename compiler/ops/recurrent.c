/* RNN, GRU and LSTM. The inputs of all steps are multiplied at once; each step adds a product with the state. Both
 * directions share one loop. The variant is the number of gates. */
#include <math.h>

#include "ops/activation.h"
#include "ops/recurrence.h"

enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

typedef struct {
  const Node *node;
  Type type;
  int gates, directions;
  bool batch_first, reverse;
  Expr steps, batch;
  int64_t hidden;
  double clip;
  Activation activations[2][3];
} Network;

/* One direction at one step. Tensors and expressions run over [batch, hidden]. */
typedef struct {
  const Network *net;
  int direction;
  Expr time;
  Tensor *inputs;    /* [steps, batch, gates * hidden] */
  Tensor *recurrent; /* [gates * hidden, hidden] */
  Tensor *h, *c;
} Cell;

static void take_parameter(const Node *n, const char *name, int *taken, double *value) {
  const OnnxAttr *list = attr_find(n, name, ONNX_ATTR_FLOATS);
  if (list && *taken < list->floats.count) *value = list->floats.at[(*taken)++];
}

static void read_activations(Network *net) {
  const Node *n = net->node;
  const OnnxAttr *names = attr_find(n, "activations", ONNX_ATTR_STRINGS);
  int each = net->gates == RNN ? 1 : net->gates - 1, alphas = 0, betas = 0;
  /* RNN's default lists two whatever the direction, and exporters write it out. */
  REQUIRE(n,
          !names || names->strings.count == each * net->directions || (net->gates == RNN && names->strings.count == 2),
          "activations must have length %d", each * net->directions);
  for (int i = 0; i < each * net->directions; i++) {
    Activation *f = &net->activations[i / each][i % each];
    *f = names ? named_activation(n, names->strings.at[i])
               : default_activation(net->gates != RNN && i % each == 0 ? ACT_SIGMOID : ACT_TANH);
    if (f->parameters > 0) take_parameter(n, "activation_alpha", &alphas, &f->alpha);
    if (f->parameters > 1) take_parameter(n, "activation_beta", &betas, &f->beta);
  }
}

static Shape batch_by_hidden(const Network *net) { return SIZES(net->batch, ex_index(net->node->graph, net->hidden)); }

static Shape state_shape(const Network *net) {
  return shape_moved(shape_join(net->node->ctx, SHAPE(net->directions), batch_by_hidden(net)), 0, net->batch_first);
}

static void expect_operands(const Network *net) {
  const Node *n = net->node;
  int64_t rows = net->gates * net->hidden;
  expect_shape(n, n->in[W], "W", shape_with_size(SHAPE(net->directions, rows, 0), 2, size_of(n->in[X], 2)));
  expect_shape(n, n->in[R], "R", SHAPE(net->directions, rows, net->hidden));
  expect_shape(n, n->in[BIAS], "B", SHAPE(net->directions, 2 * rows));
  expect_shape(n, n->in[LENGTHS], "sequence_lens", SIZES(net->batch));
  expect_indices(n, n->in[LENGTHS], "sequence_lens", 0, net->steps->hi + 1);
  expect_shape(n, n->in[INITIAL_H], "initial_h", state_shape(net));
  expect_shape(n, n->in[INITIAL_C], "initial_c", state_shape(net));
  expect_shape(n, n->in[PEEPHOLES], "P", SHAPE(net->directions, 3 * net->hidden));
}

static Network read_network(const Node *n) {
  expect_rank(n, n->in[X], "X", 3, 3);
  expect_rank(n, n->in[R], "R", 3, 3);
  int direction = attr_choice(n, "direction", "forward reverse bidirectional");
  Network net = {.node = n,
                 .type = value_type(n->in[X]->type),
                 .gates = n->variant,
                 .reverse = direction == 1,
                 .directions = direction == 2 ? 2 : 1,
                 .batch_first = attr_flag(n, "layout", false)};
  net.steps = size_of(n->in[X], net.batch_first);
  net.batch = size_of(n->in[X], !net.batch_first);
  net.hidden = attr_int(n, "hidden_size", dim_of(n->in[R], 2), 1, MAX_EXTENT);
  net.clip = attr_float(n, "clip", INFINITY);
  REQUIRE(n, net.clip > 0, "attribute 'clip' must be positive");
  read_activations(&net);
  expect_operands(&net);
  return net;
}

static Expr column(const Cell *cell, int gate) {
  return ix_add(tensor_coords(cell->h).at[1], gate * cell->net->hidden);
}

static Expr gate_of(const Cell *cell, Tensor *gates, int gate) {
  return ex_load(gates, coords_with(tensor_coords(cell->h), 1, column(cell, gate)));
}

static Expr parameter(const Cell *cell, int input, int gate) {
  return ex_load(cell->net->node->in[input], COORDS(ex_index(cell->h->graph, cell->direction), column(cell, gate)));
}

static Expr input_part(const Cell *cell, int gate) {
  Coords at = COORDS(cell->time, tensor_coords(cell->h).at[0], column(cell, gate));
  return cell->net->node->in[BIAS] ? ex_add(ex_load(cell->inputs, at), parameter(cell, BIAS, gate))
                                   : ex_load(cell->inputs, at);
}

static Expr with_state_bias(const Cell *cell, Expr x, int gate) {
  return cell->net->node->in[BIAS] ? ex_add(x, parameter(cell, BIAS, cell->net->gates + gate)) : x;
}

static Expr gate_sum(const Cell *cell, Tensor *products, int gate) {
  return ex_add(input_part(cell, gate), with_state_bias(cell, gate_of(cell, products, gate), gate));
}

static Expr fire(const Cell *cell, int which, Expr x) {
  double clip = cell->net->clip;
  return activate(cell->net->activations[cell->direction][which], isinf(clip) ? x : ex_clamp(x, -clip, clip));
}

static Tensor *state_products(const Cell *cell, Tensor *state, int first_gate, int gates) {
  Tensor *weights = sliced(cell->recurrent, 0, first_gate * cell->net->hidden, gates * cell->net->hidden);
  return matrix_product(cell->net->type, state, false, weights, true);
}

static Expr is_running(const Cell *cell) {
  Tensor *lengths = cell->net->node->in[LENGTHS];
  if (!lengths) return ex_bool(cell->h->graph, true);
  Expr length = ex_load(lengths, coords_part(tensor_coords(cell->h), 0, 1));
  return ex_lt(ex_cast(cell->time, length->type), length);
}

/* Past its length, a sequence's state stands still. */
static Tensor *advanced(const Cell *cell, Tensor *state, Expr next) {
  return tensor_map(state->type, state->shape, ex_select(is_running(cell), next, load_each(state)));
}

static void rnn_step(Cell *cell) {
  cell->h = advanced(cell, cell->h, fire(cell, 0, gate_sum(cell, state_products(cell, cell->h, 0, 1), 0)));
}

static void gru_step(Cell *cell) {
  enum { UPDATE, RESET, CANDIDATE };
  bool reset_last = attr_int(cell->net->node, "linear_before_reset", 0, INT64_MIN, INT64_MAX);
  Tensor *products = state_products(cell, cell->h, 0, reset_last ? 3 : 2);
  Expr update = fire(cell, 0, gate_sum(cell, products, UPDATE)), reset = fire(cell, 0, gate_sum(cell, products, RESET));
  Expr h = load_each(cell->h), recalled;
  if (reset_last) {
    recalled = ex_mul(reset, with_state_bias(cell, gate_of(cell, products, CANDIDATE), CANDIDATE));
  } else {
    Tensor *kept = tensor_map(h->type, cell->h->shape, ex_mul(reset, h));
    recalled = with_state_bias(cell, load_each(state_products(cell, kept, CANDIDATE, 1)), CANDIDATE);
  }
  Expr candidate = fire(cell, 1, ex_add(input_part(cell, CANDIDATE), recalled));
  cell->h = advanced(cell, cell->h, ex_add(ex_mul(ex_sub(ex_like(h, 1), update), candidate), ex_mul(update, h)));
}

static Expr lstm_gate(const Cell *cell, Tensor *products, int gate) {
  Expr x = gate_sum(cell, products, gate);
  if (cell->net->node->in[PEEPHOLES]) x = ex_add(x, ex_mul(parameter(cell, PEEPHOLES, gate), load_each(cell->c)));
  return fire(cell, 0, x);
}

static void lstm_step(Cell *cell) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  Tensor *products = state_products(cell, cell->h, 0, LSTM);
  Expr input = lstm_gate(cell, products, INPUT), candidate = fire(cell, 1, gate_sum(cell, products, CANDIDATE));
  Expr forget = attr_flag(cell->net->node, "input_forget", false) ? ex_sub(ex_like(input, 1), input)
                                                                  : lstm_gate(cell, products, FORGET);
  cell->c = advanced(cell, cell->c, ex_add(ex_mul(forget, load_each(cell->c)), ex_mul(input, candidate)));
  Expr shown = activate(cell->net->activations[cell->direction][2], load_each(cell->c));
  cell->h = advanced(cell, cell->h, ex_mul(lstm_gate(cell, products, OUTPUT), shown));
}

static Tensor *direction_of(Tensor *t, int axis, int direction) {
  Shape shape = shape_part(shape_moved(t->shape, axis, 0), 1, 3);
  Coords at = coords_join(COORDS(ex_index(t->graph, direction)), coords_over(t->graph, shape));
  return tensor_map(t->type, shape, ex_load(t, coords_moved(at, 0, axis)));
}

static Tensor *initial_state(const Network *net, int input, int direction) {
  Tensor *given = net->node->in[input];
  if (!given) return zeros(net->node->graph, net->type, batch_by_hidden(net));
  return converted(direction_of(given, net->batch_first, direction), net->type);
}

static Cell first_cell(const Network *net, int direction) {
  const Node *n = net->node;
  Cell cell = {.net = net, .direction = direction, .recurrent = direction_of(n->in[R], 0, direction)};
  Tensor *x = axis_moved(n->in[X], net->batch_first, 0);
  cell.inputs = matrix_product(net->type, x, false, direction_of(n->in[W], 0, direction), true);
  return cell;
}

static bool runs_backwards(const Network *net, int direction) { return net->reverse || direction; }

/* `states` has h for each direction, and then for an LSTM c. */
static void take_step(void *user, Expr turn, Tensor **states, Tensor **outputs) {
  Cell *cells = user;
  const Network *net = cells->net;
  for (int direction = 0; direction < net->directions; direction++) {
    Cell *cell = &cells[direction];
    cell->time = runs_backwards(net, direction) ? turn_from_end(net->steps, turn) : turn;
    cell->h = states[direction];
    if (net->gates == LSTM) cell->c = states[net->directions + direction];
    (net->gates == RNN ? rnn_step : net->gates == GRU ? gru_step : lstm_step)(cell);
    states[direction] = cell->h;
    if (net->gates == LSTM) states[net->directions + direction] = cell->c;
    Expr y = ex_select(is_running(cell), load_each(cell->h), ex_number(turn->graph, net->type, 0));
    outputs[direction] = tensor_map(net->type, cell->h->shape, y);
  }
}

/* An output from its part for each direction. Those have their batch in that axis. */
static Tensor *joined_directions(const Network *net, Tensor *const *parts, int axis) {
  Context *ctx = net->node->ctx;
  Shape shape = shape_moved(shape_join(ctx, SHAPE(1), parts[0]->shape), 0, axis);
  Tensor *layers[] = {reshaped(parts[0], shape), net->directions == 2 ? reshaped(parts[1], shape) : NULL};
  Tensor *joined = concatenated(layers, net->directions, axis);
  return converted(net->batch_first ? axis_moved(joined, axis + 1, 0) : joined, net->node->in[X]->type);
}

void lower_recurrent(Node *n) {
  Network net = read_network(n);
  Cell cells[2];
  Tensor *states[4] = {0};
  Stack outputs[2] = {0};
  for (int direction = 0; direction < net.directions; direction++) {
    cells[direction] = first_cell(&net, direction);
    states[direction] = initial_state(&net, INITIAL_H, direction);
    states[net.directions + direction] = initial_state(&net, INITIAL_C, direction);
    outputs[direction].backwards = runs_backwards(&net, direction);
  }
  int state_count = net.directions * (net.gates == LSTM ? 2 : 1);
  Recurrence steps = {net.steps, take_step, cells, state_count, net.directions, states, .stacks = outputs};
  take_turns(&steps);

  n->out[0] = joined_directions(&net, (Tensor *[]){outputs[0].rows, outputs[1].rows}, 1);
  n->out[1] = joined_directions(&net, states, 0);
  if (net.gates == LSTM) n->out[2] = joined_directions(&net, states + net.directions, 0);
}
