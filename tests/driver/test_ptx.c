/* What is done with the PTX that each kind of clang prints. tests/drivers runs the real ones. */
#include "toolchain/ptx.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define HEAD ".version 8.7\n.target sm_80, texmode_independent\n"
#define WORK "{\n{\nwgmma.fence.sync.aligned;\n}\n\tret;\n}\n"
#define WHOLE ".entry k(\n\t.param .u64 k_param_0\n)\n" WORK
#define BODY(kind) kind " __clang_ocl_kern_imp_k(\n\t.param .u64 __clang_ocl_kern_imp_k_param_0\n)\n" WORK

typedef struct {
  const char *given, *completed;
} Trial;

static void complete_and_check(Context *ctx, void *user) {
  Trial *trial = user;
  Unit unit = {.kernel = "k", .group_size = 128};
  Plan plan = {0};
  machine_of_target(ctx, "nvidia:sm_90", &plan.machine);
  PUSH(ctx, plan.units, &unit);
  Text ptx = complete_ptx(ctx, &plan, trial->given);
  trial->completed = text_string(&ptx);
  check_ptx(ctx, "clang-99", (Source){"k.cl", "kernel void k(global int *x) {}"}, trial->completed);
}

static void every_clang_gives_one_whole_entry(void **state) {
  const char *forms[] = {HEAD WHOLE, HEAD ".entry k(\n)\n{\n\n}\n" BODY(".entry"), HEAD WHOLE BODY(".func")};
  for (int i = 0; i < COUNT_OF(forms); i++) {
    Trial trial = {forms[i], NULL};
    assert_null(context_try(*state, complete_and_check, &trial));
    assert_string_equal(trial.completed, ".version 8.4\n.target sm_90a, texmode_independent\n"
                                         ".entry k(\n\t.param .u64 k_param_0\n)\n.reqntid 128, 1, 1\n" WORK);
  }
}

static void tensor_maps_keep_out_the_ptxas_that_misreads_their_strides(void **state) {
  Trial trial = {HEAD ".entry k(\n)\n{\ntensormap.replace.tile.rank.global.b1024.b32 [%rd1], 1;\n\tret;\n}\n", NULL};
  assert_null(context_try(*state, complete_and_check, &trial));
  assert_ptr_equal(strstr(trial.completed, ".version 8.5\n"), trial.completed);
}

static void unsound_ptx_is_refused(void **state) {
  const char *cases[][2] = {
      {HEAD, "clang-99, the kernel k is missing"},
      {HEAD ".entry k(\n)\n{\n\n}\n", "clang-99, the kernel k has lost its body"},
      {HEAD ".entry k(\n)\n{\n\tcall.uni __clang_ocl_kern_imp_k, (param0);\n\tret;\n}\n" BODY(".func"),
       "tensor instructions are behind a call"},
      {HEAD ".func  (.param .b32 func_retval0) _Z3cosf\n(\n)\n;\n" WHOLE, "libclc lacks _Z3cosf,"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const char *failure = context_try(*state, complete_and_check, &(Trial){cases[i][0], NULL});
    assert_non_null(failure);
    assert_non_null(strstr(failure, cases[i][1]));
  }
}

int main(void) {
  Context *ctx = context_create();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(every_clang_gives_one_whole_entry, ctx),
      cmocka_unit_test_prestate(tensor_maps_keep_out_the_ptxas_that_misreads_their_strides, ctx),
      cmocka_unit_test_prestate(unsound_ptx_is_refused, ctx)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  context_destroy(ctx);
  return failures;
}
