/* Inverting a load, checked at every point of a group's domain. */
#include "unit.h"

#include "base/hash.h"
#include "fuse/placement.h"

/* A group whose one member is `source`, computed at the domain's own coordinates. */
typedef struct {
  Graph *graph;
  Tensor *source;
  Group group;
  Fusion fusion;
} Scene;

static Scene *scene_of(Context *ctx, Shape shape) {
  Scene *s = NEW(ctx, Scene);
  s->graph = graph_create(ctx);
  s->source = tensor_input(s->graph, "p", TYPE_F32, shape);
  s->group.domain = axes_of(&shape, 0);
  s->fusion = (Fusion){s->graph, .tensors = NEW_ARRAY(ctx, Fused, 2), .tensor_count = 2};
  *fused(&s->fusion, s->source) =
      (Fused){ROLE_MEMBER, .group = &s->group, .at = tensor_coords(s->source), .valid = ex_bool(s->graph, true),
              .value = ex_value(s->graph, SLOT_RESULT, TYPE_F32)};
  return s;
}

static Expr load_at(const Scene *s, Expr position) {
  return ex_load(s->source, coords_unflatten(position, &s->source->shape));
}

static Expr place(const Scene *s, const Shape *reader, Expr body, Placement *placement) {
  Axes space = axes_of(reader, 0);
  return place_in_group(&s->fusion, &s->group, &space, body, placement);
}

static Expr at_point(Expr e, const Shape *shape, int64_t position) {
  Bindings point = {0};
  bind_coords(&point, 0, coords_unflatten(ex_index(e->graph, position), shape));
  return ex_substitute(e, &point);
}

static int64_t index_at(Expr e, const Shape *shape, int64_t position) {
  Expr value = at_point(e, shape, position);
  assert_true(ex_is_const(value));
  return value->value.i;
}

/* Each of the reader's elements is made exactly once, at the point where the element that it reads is. */
static void assert_inverts(const Scene *s, Shape reader, Expr read) {
  Placement placement;
  assert_ptr_equal(place(s, &reader, load_at(s, read), &placement), fused(&s->fusion, s->source)->value);
  Expr written = coords_flatten(s->graph, coords_of(s->graph, &reader, 0), &reader);
  written = ex_substitute(written, &placement.bindings);
  int64_t made = 0;
  for (int64_t own = 0; own < tensor_elements(s->source); own++) {
    int64_t element = index_at(written, &s->source->shape, own);
    assert_in_range(element, 0, shape_elements(&reader) - 1); /* even where it is not valid */
    if (!ex_is(at_point(placement.valid, &s->source->shape, own), 1)) continue;
    assert_int_equal(index_at(read, &reader, element), own);
    made++;
  }
  assert_int_equal(made, shape_elements(&reader));
}

static Expr strided(const Scene *s, const Shape *reader, const int64_t *strides, int64_t offset) {
  Expr position = ex_index(s->graph, offset);
  for (int i = 0; i < reader->rank; i++)
    position = ex_add(position, ix_mul(ex_var(s->graph, i, reader->dim[i]), strides[i]));
  return position;
}

static void the_worked_example_holds(void **state) {
  Scene *s = scene_of(*state, SHAPE(4, 6));
  Shape reader = SHAPE(3, 4);
  assert_inverts(s, reader, strided(s, &reader, (int64_t[]){1, 6}, 3));
}

static int64_t draw(uint64_t *seed, int64_t count) {
  *seed = hash_mix(*seed, 1);
  return (int64_t)(*seed % (uint64_t)count);
}

/* The source is reshaped to three axes, each is sliced with a step that divides it, and they are transposed. */
static void any_reshape_slice_and_transpose_is_inverted(void **state) {
  static const int64_t views[][3] = {{4, 6, 6}, {2, 8, 9}, {12, 1, 12}, {3, 4, 12}};
  static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
  uint64_t seed = 1;
  for (int trial = 0; trial < 300; trial++) {
    Scene *s = scene_of(*state, SHAPE(12, 12));
    const int64_t *view = views[draw(&seed, COUNT_OF(views))];
    const int *order = orders[draw(&seed, COUNT_OF(orders))];
    Shape reader = {.rank = 3};
    int64_t strides[3], offset = 0, stride = 1;
    for (int axis = 2; axis >= 0; axis--) {
      int64_t step = axis == 2 && view[axis] % 2 == 0 ? 1 + draw(&seed, 2) : 1;
      int64_t start = draw(&seed, view[axis]);
      reader.dim[order[axis]] = 1 + draw(&seed, ceil_div(view[axis] - start, step));
      strides[order[axis]] = stride * step;
      offset += stride * start;
      stride *= view[axis];
    }
    assert_inverts(s, reader, strided(s, &reader, strides, offset));
  }
}

static void steps_along_two_axes_are_inverted(void **state) {
  Scene *s = scene_of(*state, SHAPE(8, 6));
  Shape reader = SHAPE(4, 3);
  assert_inverts(s, reader, strided(s, &reader, (int64_t[]){12, 2}, 7));
}

static void loads_without_an_inverse_are_refused(void **state) {
  Scene *s = scene_of(*state, SHAPE(4, 6));
  Shape reader = SHAPE(3, 4);
  Placement placement;
  Expr overlapping = strided(s, &reader, (int64_t[]){2, 1}, 0);
  Expr broadcast = strided(s, &reader, (int64_t[]){0, 1}, 0);
  Expr repeating = ix_div(strided(s, &reader, (int64_t[]){4, 1}, 0), 2);
  assert_null(place(s, &reader, load_at(s, overlapping), &placement));
  assert_null(place(s, &reader, load_at(s, broadcast), &placement));
  assert_null(place(s, &reader, load_at(s, repeating), &placement));
}

static void two_loads_must_want_the_same_element(void **state) {
  Scene *s = scene_of(*state, SHAPE(4, 4));
  Shape reader = SHAPE(4, 4);
  Placement placement;
  Expr plain = load_at(s, strided(s, &reader, (int64_t[]){4, 1}, 0));
  Expr transposed = load_at(s, strided(s, &reader, (int64_t[]){1, 4}, 0));
  assert_non_null(place(s, &reader, ex_mul(transposed, transposed), &placement));
  assert_null(place(s, &reader, ex_add(plain, transposed), &placement));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(the_worked_example_holds), TEST(any_reshape_slice_and_transpose_is_inverted),
                                     TEST(steps_along_two_axes_are_inverted),
                                     TEST(loads_without_an_inverse_are_refused),
                                     TEST(two_loads_must_want_the_same_element)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
