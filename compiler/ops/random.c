/* Random numbers. An element is a pure function of its position, its node and the run's key, so a draw is an ordinary
 * map: it fuses, and gives the same value wherever it is computed again.
 *
 * The function is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). It only
 * adds, rotates and xors, and the words are held as int32, which kernels compute in vectors. */
#include "ops/random.h"

#include <math.h>

#include "base/hash.h"
#include "ir/region.h"
#include "ir/scalar.h"
#include "ops/walk.h"

enum { WORD_BITS = 32, ROUNDS = 20, ROUNDS_PER_KEY = 4, KEY_PARITY = 0x1BD11BDA };

static Expr word(Graph *graph, uint64_t bits) {
  return ex_scalar(graph, TYPE_I32, scalar_fit(TYPE_I32, (Scalar){.i = (uint32_t)bits}));
}

static Expr ex_xor(Expr a, Expr b) { return ex_binary(OP_XOR, a, b); }

/* The mask drops the copies of the sign. */
static Expr top_bits(Expr x, int count) {
  Expr shifted = ex_binary(OP_SHR, x, ex_like(x, WORD_BITS - count));
  return ex_and(shifted, word(x->graph, ((uint64_t)1 << count) - 1));
}

/* The copies of the sign that the right shift brings in cancel against those that are put in on the left. Of the usual
 * spelling clang makes an intrinsic that Oclgrind lacks. */
static Expr rotated_left(Expr x, int by) {
  Expr signs = ex_binary(OP_SHR, x, ex_like(x, WORD_BITS - 1));
  return ex_xor(ex_binary(OP_SHL, ex_xor(x, signs), ex_like(x, by)), ex_binary(OP_SHR, x, ex_like(x, WORD_BITS - by)));
}

Words threefry(Words key, Words counter) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Expr keys[] = {key.low, key.high, ex_xor(ex_xor(key.low, key.high), ex_like(key.low, KEY_PARITY))};
  Words x = {ex_add(counter.low, keys[0]), ex_add(counter.high, keys[1])};
  for (int round = 1; round <= ROUNDS; round++) {
    x.low = ex_add(x.low, x.high);
    x.high = ex_xor(rotated_left(x.high, rotations[(round - 1) % COUNT_OF(rotations)]), x.low);
    if (round % ROUNDS_PER_KEY) continue;
    int turn = round / ROUNDS_PER_KEY;
    x.low = ex_add(x.low, keys[turn % COUNT_OF(keys)]);
    x.high = ex_add(x.high, ex_plus(keys[(turn + 1) % COUNT_OF(keys)], turn));
  }
  return x;
}

/* It follows from the node's name, which is the same at all sizes, and from how often that has drawn before. */
static uint64_t stream_of(const Node *n) {
  const char *name = n->graph->origin->node;
  Map *draws = &n->scope->lowering->draws;
  uint64_t *earlier = map_get_string(draws, name);
  if (!earlier) map_put_string(n->ctx, draws, name, earlier = NEW(n->ctx, uint64_t));
  double seed = attr_float(n, "seed", 0);
  return hash_mix(hash_mix(hash_bytes(name, strlen(name)), hash_bytes(&seed, sizeof seed)), (*earlier)++);
}

/* Counts the turns of the loops around a node, each of which draws afresh. */
static Expr turn_number(Graph *graph, const Region *region) {
  if (!region) return word(graph, 0);
  Expr earlier = ex_mul(turn_number(graph, region->outer), word(graph, (uint64_t)region->turns->hi));
  return ex_add(earlier, ex_cast(region->turn, TYPE_I32));
}

/* 64 random bits for the element at a shape's own coordinates. */
static Words draw(const Node *n, Shape shape) {
  Graph *graph = n->graph;
  Tensor *run_key = graph_random_key(graph);
  uint64_t stream = stream_of(n);
  Words key = {ex_xor(ex_load(run_key, COORDS(ex_index(graph, 0))), word(graph, stream)),
               ex_xor(ex_load(run_key, COORDS(ex_index(graph, 1))), word(graph, stream >> WORD_BITS))};
  key.high = ex_add(key.high, turn_number(graph, graph->region));
  Expr position = coords_flatten(graph, coords_over(graph, shape), &shape);
  Expr high = ix_div(position, (int64_t)1 << WORD_BITS);
  return threefry(key, (Words){ex_cast(position, TYPE_I32), ex_cast(high, TYPE_I32)});
}

/* From 0 to below 1, in even steps that the type holds exactly. */
static Expr fraction(Words bits, Type type) {
  enum { FLOAT_DIGITS = 24, DOUBLE_DIGITS = 53 };
  Expr upper = ex_times(ex_cast(top_bits(bits.low, FLOAT_DIGITS), type), ldexp(1, -FLOAT_DIGITS));
  if (type != TYPE_F64) return upper;
  Expr lower = ex_cast(top_bits(bits.high, DOUBLE_DIGITS - FLOAT_DIGITS), type);
  return ex_add(upper, ex_times(lower, ldexp(1, -DOUBLE_DIGITS)));
}

/* Box and Muller's transform. The radius takes 31 bits, which reach 6.6 standard deviations. */
static Expr standard_normal(Words bits, Type type) {
  enum { BITS = WORD_BITS - 1 };
  Expr positive = ex_times(ex_plus(ex_cast(top_bits(bits.low, BITS), type), 0.5), ldexp(1, -BITS));
  Expr square = ex_max(ex_times(ex_unary(OP_LOG, positive), -2), ex_like(positive, 0));
  Expr angle = ex_times(ex_cast(bits.high, type), ldexp(acos(-1), -BITS));
  return ex_mul(ex_sqrt(square), ex_unary(OP_COS, angle));
}

static Type float_result(const Node *n) {
  Type type = attr_type(n, "dtype", type_onnx_code(n->in[0] ? n->in[0]->type : TYPE_F32));
  REQUIRE(n, type_is_float(type), "the result would have type %s, but must be a float", type_name(type));
  return type;
}

static Shape result_shape(const Node *n) {
  if (n->in[0]) return n->in[0]->shape;
  Ints sizes = attr_ints(n, "shape");
  REQUIRE(n, sizes.at, "attribute 'shape' is missing");
  Shape shape = {0};
  for (int i = 0; i < sizes.count; i++) shape_append(n->ctx, &shape, sizes.at[i]);
  return checked_shape(n->ctx, shape);
}

void lower_random_normal(Node *n) {
  Type type = float_result(n);
  Shape shape = result_shape(n);
  Expr noise = standard_normal(draw(n, shape), value_type(type));
  n->out[0] = tensor_map(type, shape, ex_plus(ex_times(noise, attr_float(n, "scale", 1)), attr_float(n, "mean", 0)));
}

/* The type's greatest number below a limit. */
static double just_below(Type type, double limit) {
  enum { HALF_SIGN = 0x8000 };
  if (type == TYPE_F64) return nextafter(limit, -INFINITY);
  if (type == TYPE_F32) return nextafterf((float)limit, -INFINITY);
  uint16_t half = half_from_float((float)limit);
  if (half_to_float(half) >= limit) half = (uint16_t)(limit > 0 ? half - 1 : (half | HALF_SIGN) + 1);
  return half_to_float(half);
}

void lower_random_uniform(Node *n) {
  Type type = float_result(n);
  Shape shape = result_shape(n);
  double low = attr_float(n, "low", 0), high = attr_float(n, "high", 1);
  REQUIRE(n, low <= high && isfinite(high - low), "low is %g and high is %g, which make no range", low, high);
  Expr value = ex_plus(ex_times(fraction(draw(n, shape), value_type(type)), high - low), low);
  if (low < high) value = ex_min(value, ex_like(value, just_below(type, high))); /* rounding may reach the limit */
  n->out[0] = tensor_map(type, shape, value);
}

void lower_bernoulli(Node *n) {
  Tensor *chance = n->in[0];
  Expr hit = ex_lt(fraction(draw(n, chance->shape), value_type(chance->type)), load_each(chance));
  n->out[0] = filled(attr_type(n, "dtype", type_onnx_code(chance->type)), chance->shape, hit);
}

/* The classes lie end to end on a line, each as long as its weight. A sample is the last that starts at or before a
 * random point and has any length, so rounding never picks one that is masked out. */
void lower_multinomial(Node *n) {
  Tensor *logits = n->in[0];
  expect_rank(n, logits, "the input", 2, 2);
  REQUIRE(n, demand_at_least(size_of(logits, 1), 1), "there are no classes");
  Type type = attr_type(n, "dtype", type_onnx_code(TYPE_I32)), real = value_type(logits->type);
  REQUIRE(n, type == TYPE_I32 || type == TYPE_I64, "attribute 'dtype' must be int32 or int64");
  Shape shape = checked_shape(n->ctx, shape_with(logits->shape, 1, attr_int(n, "sample_size", 1, 1, MAX_EXTENT)));

  Tensor *weights = softmax(logits, one_axis(1), real);
  Tensor *ends = tensor_scan(real, weights->shape, OP_ADD, load_each(weights));
  Tensor *points = tensor_map(real, shape, fraction(draw(n, shape), real));
  Reduction r = reduction_over(n->graph, shape_join(n->ctx, shape, SIZES(size_of(logits, 1))), one_axis(2), false);
  Coords class_at = COORDS(r.at.at[0], r.at.at[2]);
  Expr weight = ex_load(weights, class_at), start = ex_sub(ex_load(ends, class_at), weight);
  Expr reached = ex_and(ex_lt(ex_like(weight, 0), weight), ex_le(start, ex_load(points, coords_part(r.at, 0, 2))));
  Expr number = ex_cast(r.at.at[2], TYPE_I32);
  n->out[0] = converted(reduce(&r, OP_MAX, ex_select(reached, number, ex_like(number, 0))), type);
}
