#include "fuzz.h"

static void read_model(Context *ctx, void *user) {
  Input *in = user;
  touch_model(in, onnx_parse_binary(ctx, "no such folder/model", (const void *)in->data, in->size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return fuzz(read_model, data, size); }
