/* The corrections of kernels/standard.cl, given guesses as far off as OpenCL allows, against the host's IEEE results.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include "../unit/unit.h"

#include "base/hash.h"
#include "base/text.h"
#include "codegen/templates.h"
#include <CL/cl.h>
#include <math.h>
#include <string.h>

enum { COUNT = 1 << 16 };

/* Work-item i errs by i % 7 - 3 ulp. */
static const char KERNEL[] = "INLINE float spoil(float x) {\n"
                             "  return isnormal(x) ? as_float(as_int(x) + (int)(get_global_id(0) % 7) - 3) : x;\n"
                             "}\n"
                             "kernel void correct(global float2 *pairs) {\n"
                             "  const float a = pairs[get_global_id(0)].x, b = pairs[get_global_id(0)].y;\n"
                             "  pairs[get_global_id(0)] = (float2)(corrected_quotient(a, b, spoil(a / b)),\n"
                             "                                     corrected_root(a, spoil(sqrt(a))));\n"
                             "}\n";

static const char *template_named(const char *name) {
  const Template *t = templates;
  while (strcmp(t->name, name) != 0) t++;
  return t->text;
}

static void correct_on_device(float (*pairs)[2]) {
  const char *sources[] = {template_named("prelude"), template_named("standard"), KERNEL};
  cl_platform_id platform;
  cl_device_id device;
  assert_int_equal(clGetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
  assert_int_equal(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), CL_SUCCESS);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, COUNT_OF(sources), sources, NULL, NULL);
  assert_int_equal(clBuildProgram(program, 1, &device, "", NULL, NULL), CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "correct", NULL);
  size_t items = COUNT, bytes = COUNT * sizeof *pairs;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, pairs, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  assert_int_equal(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL), CL_SUCCESS);
  assert_int_equal(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, pairs, 0, NULL, NULL), CL_SUCCESS);
  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}

/* Special values, whole quotients and squares, and any others, in turn. */
static void draw_pair(uint64_t i, float pair[2]) {
  static const float special[] = {0, -0.0F, 1, -3, INFINITY, -INFINITY, NAN, 1e30F};
  uint64_t left = hash_mix(hash_mix(1, i), 1), right = hash_mix(hash_mix(2, i), 2);
  if (i % 3 == 0) {
    pair[0] = special[left % COUNT_OF(special)];
    pair[1] = special[right % COUNT_OF(special)];
  } else if (i % 3 == 1) {
    pair[1] = (float)(left % 4000) - 2000;
    pair[0] = pair[1] * (i % 2 ? pair[1] : (float)(right % 4000) / 2);
  } else {
    pair[0] = ldexpf((float)(int32_t)left, (int)(left >> 59) - 40);
    pair[1] = ldexpf((float)(int32_t)right, (int)(right >> 59) - 40);
  }
}

static bool is_same(float a, float b) { return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b); }

static void corrected_results_are_those_of_ieee_arithmetic(void **state) {
  float(*results)[2] = allocate(*state, COUNT, sizeof *results);
  for (uint64_t i = 0; i < COUNT; i++) draw_pair(i, results[i]);
  correct_on_device(results);
  for (uint64_t i = 0; i < COUNT; i++) {
    float x[2];
    draw_pair(i, x);
    if (!is_same(results[i][0], x[0] / x[1])) fail_msg("%a / %a gave %a", x[0], x[1], results[i][0]);
    if (!is_same(results[i][1], sqrtf(x[0]))) fail_msg("the root of %a gave %a", x[0], results[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(corrected_results_are_those_of_ieee_arithmetic)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
