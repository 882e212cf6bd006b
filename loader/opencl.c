#include "opencl.h"

#include "platform.h"

#include <gpufuse/format.h>
#include <stdio.h>
#include <string.h>

static const char *code_meaning(cl_int code) {
  switch (code) {
  case CL_DEVICE_NOT_AVAILABLE: return ": the device is not available";
  case CL_COMPILER_NOT_AVAILABLE: return ": the driver has no compiler";
  case CL_MEM_OBJECT_ALLOCATION_FAILURE: return ": out of device memory";
  case CL_OUT_OF_RESOURCES: return ": out of resources, or a fault on the device";
  case CL_OUT_OF_HOST_MEMORY: return ": out of host memory";
  case CL_BUILD_PROGRAM_FAILURE: return ": the program does not build";
  case CL_INVALID_BINARY: return ": the driver rejects the binary";
  case CL_INVALID_KERNEL_NAME: return ": the program lacks the kernel";
  case CL_INVALID_WORK_GROUP_SIZE: return ": the kernel cannot take that group size";
  default: return "";
  }
}

gfb_status gfbi_driver_error(gfb_error *error, cl_int code, const char *function) {
  gfb_status status = GFB_ERROR_DRIVER;
  if (code == CL_OUT_OF_HOST_MEMORY) status = GFB_ERROR_HOST_MEMORY;
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE) status = GFB_ERROR_DEVICE_MEMORY;
  gfbi_set_error(error, status, "cl%s failed with error %d%s", function, (int)code, code_meaning(code));
  if (error) error->driver_code = code;
  return status;
}

gfb_status gfbi_load_opencl(OpenCL *cl, gfb_lookup lookup, void *user, gfb_error *error) {
  if (!lookup) {
    lookup = gfbi_find_function;
    user = gfbi_open_opencl();
    if (!user) return FAIL(error, GFB_ERROR_NO_DEVICE, "no OpenCL driver is installed: the OpenCL library is missing");
  }
#define X(name) "cl" #name "\0"
  const char *name = OPENCL_FUNCTIONS(X) OPENCL_OPTIONAL_FUNCTIONS(X); /* in the table's order */
#undef X
  for (size_t offset = 0; *name; name += strlen(name) + 1, offset += sizeof(gfb_function)) {
    gfb_function function = lookup(name, user);
    bool required = offset < offsetof(OpenCL, SetKernelExecInfo);
    if (!function && required)
      return FAIL(error, GFB_ERROR_NO_DEVICE, "no OpenCL 1.2 driver is installed: %s is missing", name);
    memcpy((char *)cl + offset, &function, sizeof function);
  }
  return GFB_OK;
}

/* The option for a language with the device's sub-groups, or NULL. From OpenCL 3 on, they need no extension. */
static const char *language_of_subgroups(const OpenCL *cl, const gfb_device *device) {
  enum { DEVICE_MAX_NUM_SUB_GROUPS = 0x105C, MAJOR = sizeof "OpenCL " - 1 };
  char version[256] = "";
  cl_uint most = device->features & GFB_FEATURE_SUBGROUPS;
  if (!most) (void)cl->GetDeviceInfo(device->cl_device, DEVICE_MAX_NUM_SUB_GROUPS, sizeof most, &most, NULL);
  if (most) (void)cl->GetDeviceInfo(device->cl_device, CL_DEVICE_VERSION, sizeof version, version, NULL);
  if (version[MAJOR] < '2') return NULL;
  return version[MAJOR] == '2' ? "-cl-std=CL2.0 -DSUBGROUPS " : "-cl-std=CL3.0 -DSUBGROUPS ";
}

/* A compiler may hide an extension that the device has, or define the macro of one that it lacks. */
cl_int gfbi_build_program(const OpenCL *cl, cl_program program, const gfb_device *device, const char *options) {
  cl_device_id id = device->cl_device;
  char extended[256];
  uint64_t dots = strstr(options, GFB_FILE_OPTION_INTEGER_DOT) ? device->features : 0;
  bool hides_halves = !(device->features & GFB_FEATURE_FP16) && strstr(options, GFB_FILE_OPTION_HALF_MATH);
  const char *language = strstr(options, GFB_FILE_OPTION_SUBGROUP_SUMS) ? language_of_subgroups(cl, device) : NULL;
  if (!language) language = dots & GFB_FEATURE_INTEGER_DOT ? "-cl-std=CL3.0 " : "";
  int length =
      snprintf(extended, sizeof extended, "%s%s%s%s", language, dots & GFB_FEATURE_MAKERS_DOT ? "-DMAKERS_DOT " : "",
               hides_halves ? "-DNO_HALF_MATH " : "", options);
  return cl->BuildProgram(program, 1, &id, length < (int)sizeof extended ? extended : options, NULL, NULL);
}
