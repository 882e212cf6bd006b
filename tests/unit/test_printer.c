/* The OpenCL C of single hooks. tests/kernels checks that whole kernels compute the right thing. */
#include "unit.h"

#include "codegen/hook.h"
#include <stdlib.h>

enum { LANES = 4, VECTORS = 16, ELEMENTS = 1024 };

/* The hook f(i), of four lanes, in a step whose one buffer is b0. */
typedef struct {
  Context *ctx;
  Plan plan;
  Step step;
  Hook hook;
  Buffer *buffer;
  Expr i, lane;
} Scene;

static Scene *scene_of(Context *ctx, const char *target, Type type) {
  Scene *s = NEW(ctx, Scene);
  Graph *graph = graph_create(ctx);
  *s = (Scene){ctx, .plan = {.graph = graph}, .hook = {"f", .lanes = LANES}};
  assert_true(machine_of_target(ctx, target, &s->plan.machine));
  Memory memory = {ctx, &(Fusion){.graph = graph}, .machine = &s->plan.machine};
  s->buffer = new_buffer(&memory, BUFFER_SCRATCH, type, SHAPE(ELEMENTS));
  PUSH(ctx, s->step.arguments, (Argument){s->buffer, .read = true});
  PUSH(ctx, s->hook.inputs, (HookInput){"i", 0, .type = TYPE_INDEX});
  s->i = ex_var(graph, 0, VECTORS);
  s->lane = ex_var(graph, SLOT_LANE, LANES);
  return s;
}

static Expr position(const Scene *s, int64_t i_stride, int64_t lane_stride, int64_t offset) {
  return ix_add(ex_add(ix_mul(s->i, i_stride), ix_mul(s->lane, lane_stride)), offset);
}

static Expr load(const Scene *s, Expr at) { return load_buffer(ex_bool(at->graph, true), s->buffer, at); }

static const char *print(Scene *s, Expr result) {
  Text text = {.ctx = s->ctx};
  s->hook.result = result;
  emit_hook(&text, &s->plan, &s->step, &s->hook);
  return text_string(&text);
}

#define assert_count(text, part, wanted) check_count(text, part, wanted, __LINE__)

static void check_count(const char *text, const char *part, int wanted, int line) {
  int count = 0;
  for (const char *at = text; (at = strstr(at, part)); at++) count++;
  if (count != wanted) fail_msg("line %d: '%s' is there %d times, not %d:\n%s", line, part, count, wanted, text);
}

static void an_address_decides_the_form_of_its_load(void **state) {
  Scene *s = scene_of(*state, "portable", TYPE_F32);
  assert_count(print(s, load(s, position(s, 4, 1, 0))), "LOAD_ALIGNED(float, 4, b0", 1);
  assert_count(print(s, load(s, position(s, 4, 1, 1))), "LOAD(float, 4, b0", 1);
  assert_count(print(s, load(s, position(s, 1, 16, 0))), "EACH_LANE(4)", 1);

  const char *broadcast = print(s, load(s, s->i));
  assert_count(broadcast, "b0[i]", 1);
  assert_count(broadcast, "EACH_LANE", 0);
}

static void a_machine_without_unaligned_vectors_gets_none(void **state) {
  Scene *s = scene_of(*state, "nvidia:sm_80", TYPE_F32);
  assert_count(print(s, load(s, position(s, 4, 1, 0))), "LOAD_ALIGNED(", 1);
  assert_count(print(s, load(s, position(s, 4, 1, 1))), "LOAD", 0);
}

static void only_a_guard_that_splits_a_vector_goes_by_lanes(void **state) {
  Scene *s = scene_of(*state, "portable", TYPE_F32);
  Expr at = position(s, 4, 1, 0);
  const char *whole = print(s, load_buffer(ix_below(at, 40), s->buffer, at));
  assert_count(whole, "? LOAD_ALIGNED(", 1);
  assert_count(whole, "EACH_LANE", 0);

  const char *split = print(s, load_buffer(ix_below(at, 42), s->buffer, at));
  assert_count(split, "LOAD_ALIGNED(", 1);
  assert_count(split, "else {\n    NEW_LANES(float, 4, each);\n    EACH_LANE(4)", 1);
}

static void only_a_cpu_tests_whether_a_vector_lies_in_one_row(void **state) {
  enum { WIDTH = 21, PITCH = 23 };
  for (int on_cpu = 0; on_cpu <= 1; on_cpu++) {
    Scene *s = scene_of(*state, on_cpu ? "cpu" : "portable", TYPE_F32);
    Expr pixel = position(s, 4, 1, 0);
    const char *text = print(s, load(s, ex_add(ix_mul(ix_div(pixel, WIDTH), PITCH), ix_mod(pixel, WIDTH))));
    assert_count(text, "LOAD(float, 4, b0", on_cpu);
    assert_count(text, "EACH_LANE(4)", 1);
  }
}

static void a_value_that_is_used_twice_is_computed_once(void **state) {
  Scene *s = scene_of(*state, "portable", TYPE_F32);
  Expr e = ex_unary(OP_SIN, load(s, position(s, 4, 1, 0)));
  for (int i = 0; i < 40; i++) e = ex_mul(e, ex_add(e, ex_like(e, 1))); /* as a tree, 2^40 nodes */
  const char *text = print(s, e);
  assert_count(text, "LOAD_ALIGNED(", 1);
  assert_count(text, "sin", 1);
}

static void a_float_literal_keeps_every_bit(void **state) {
  static const float numbers[] = {0.1F, 1.0F / 3, 16777215.0F, 3.4028235e38F, 1.17549435e-38F, 1.0000001F};
  Scene *s = scene_of(*state, "cpu", TYPE_F32);
  s->hook.lanes = 1;
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    const char *text = strstr(print(s, ex_number(s->plan.graph, TYPE_F32, numbers[i])), "return ");
    assert_non_null(text);
    char *end;
    assert_true(strtof(text + strlen("return "), &end) == numbers[i]);
    assert_int_equal(*end, 'f');
  }
}

static void wide_types_are_asked_of_the_device_only_when_used(void **state) {
  static const Type types[] = {TYPE_F32, TYPE_F16, TYPE_I32, TYPE_F64, TYPE_I64};
  for (int i = 0; i < COUNT_OF(types); i++) {
    Scene *s = scene_of(*state, "portable", types[i]);
    (void)print(s, load(s, position(s, 4, 1, 0)));
    assert_int_equal(s->plan.fp64, types[i] == TYPE_F64);
    assert_int_equal(s->plan.int64, types[i] == TYPE_I64);
  }
}

static void a_guarded_store_writes_nothing_elsewhere(void **state) {
  Scene *s = scene_of(*state, "portable", TYPE_F32);
  Expr two = ex_number(s->plan.graph, TYPE_F32, 2);
  PUSH(s->ctx, s->hook.stores, (Store){s->buffer, position(s, 4, 1, 0), ix_below(s->i, 9), two});
  const char *text = print(s, NULL);
  assert_count(text, "INLINE void f(PARAMETERS, int i)", 1);
  assert_count(text, "i < 9", 1);
  assert_count(text, ") STORE_ALIGNED(float, 4, b0", 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(an_address_decides_the_form_of_its_load),           TEST(a_machine_without_unaligned_vectors_gets_none),
      TEST(only_a_guard_that_splits_a_vector_goes_by_lanes),   TEST(only_a_cpu_tests_whether_a_vector_lies_in_one_row),
      TEST(a_value_that_is_used_twice_is_computed_once),       TEST(a_float_literal_keeps_every_bit),
      TEST(wide_types_are_asked_of_the_device_only_when_used), TEST(a_guarded_store_writes_nothing_elsewhere)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
