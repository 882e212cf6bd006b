// Runs the bundle that is linked into it, at its first shape.
#include "net.h"
#include "net_embedded.h"
#include <cstdio>
#include <gpufuse/gpufuse.h>

int main() {
  float x[] = {3, 5}, y[NET_OUTPUT_Y_ELEMENTS];
  gfb_error error;
  gfb_bundle *bundle = nullptr;
  gfb_runtime *runtime = nullptr;
  if (gfb_bundle_open_memory(net_gfb, net_gfb_size, nullptr, &bundle, &error) ||
      gfb_runtime_create(bundle, nullptr, &runtime, &error) ||
      gfb_set_input(runtime, NET_INPUT_X_NAME, x, sizeof x, &error) || gfb_run(runtime, &error) ||
      gfb_get_output(runtime, "y", y, sizeof y, &error)) {
    std::puts(error.message);
    return 1;
  }
  std::printf("%u shapes: %g %g\n", gfb_bundle_model(bundle)->shape_count, y[0], y[1]);
  gfb_runtime_release(runtime);
  gfb_bundle_close(bundle);
}
