/* The one table through which the loader reaches OpenCL. */
#ifndef LOADER_OPENCL_H
#define LOADER_OPENCL_H

#include "error.h"

/* For the types of all functions; only those of OpenCL 1.2 are required. */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 200
#endif
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

/* clang-format off */
#define OPENCL_FUNCTIONS(X)                                                                                            \
  X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(GetDeviceInfo)                                                \
  X(CreateContext) X(GetContextInfo) X(RetainContext) X(ReleaseContext)                                                \
  X(CreateCommandQueue) X(GetCommandQueueInfo) X(RetainCommandQueue) X(ReleaseCommandQueue)                            \
  X(CreateBuffer) X(CreateSubBuffer) X(GetMemObjectInfo) X(RetainMemObject) X(ReleaseMemObject)                        \
  X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram) X(GetProgramInfo)                              \
  X(GetProgramBuildInfo) X(ReleaseProgram)                                                                             \
  X(CreateKernel) X(SetKernelArg) X(GetKernelWorkGroupInfo) X(ReleaseKernel)                                           \
  X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(EnqueueFillBuffer) X(EnqueueNDRangeKernel)                              \
  X(EnqueueBarrierWithWaitList) X(EnqueueMarkerWithWaitList) X(GetEventProfilingInfo) X(ReleaseEvent)                  \
  X(Flush) X(Finish)

/* These may be NULL. The first came with OpenCL 2.0. The first release did not ask for the rest, so an app's look-up
 * function need not know them. */
#define OPENCL_OPTIONAL_FUNCTIONS(X)                                                                                   \
  X(SetKernelExecInfo) X(GetEventInfo) X(RetainEvent) X(EnqueueCopyBuffer) X(CreateImage)
/* clang-format on */

typedef struct {
#define X(name) __typeof__(cl##name) *name;
  OPENCL_FUNCTIONS(X)
  OPENCL_OPTIONAL_FUNCTIONS(X)
#undef X
} OpenCL;

/* Fills the table from `lookup`, or from the system's library if that is NULL. */
gfb_status gfbi_load_opencl(OpenCL *cl, gfb_lookup lookup, void *user, gfb_error *error);

/* Builds with the options that this device needs besides the stored ones. Returns the driver's code. */
cl_int gfbi_build_program(const OpenCL *cl, cl_program program, const gfb_device *device, const char *options);

/* Describes the failure of `function`, with a status that is never GFB_OK. */
gfb_status gfbi_driver_error(gfb_error *error, cl_int code, const char *function);

static inline gfb_status check_driver(gfb_error *error, cl_int code, const char *function) {
  if (code == CL_SUCCESS) return GFB_OK;
  gfb_status status = gfbi_driver_error(error, code, function);
  return status ? status : GFB_ERROR_DRIVER;
}

/* CL(table, error, Finish, queue) calls a function that returns its error code, and gives a status. */
#define CL(cl, error, name, ...) check_driver(error, (cl)->name(__VA_ARGS__), #name)

#endif
