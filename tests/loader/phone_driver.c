/* The system's OpenCL library, which REAL_OPENCL names, in the manner of a Pixel's. */
#include <dlfcn.h>
#include <stdlib.h>

static void *real;

void enableOpenCL(void) { real = dlopen(getenv("REAL_OPENCL"), RTLD_NOW | RTLD_LOCAL); }
void *loadOpenCLPointer(const char *name) { return real ? dlsym(real, name) : NULL; }
