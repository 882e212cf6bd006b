/* Whatever the binary reader accepts is lowered to a graph that verifies, or refused without an internal error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/verify.h"
#include "ops/lower.h"

typedef struct {
  const uint8_t *bytes;
  size_t size;
} Input;

static void lower(Context *ctx, void *user) {
  const Input *input = user;
  verify_graph(lower_model(ctx, onnx_parse_binary(ctx, "fuzz.onnx", input->bytes, input->size), &(LowerOptions){0}));
}

/* Messages quote the model, and the fuzzer learns to put any string that is searched for there. */
static bool holds(const uint8_t *bytes, size_t size, const char *text) {
  for (size_t i = 0; i + strlen(text) <= size; i++)
    if (!memcmp(bytes + i, text, strlen(text))) return true;
  return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  Context *ctx = context_create();
  const char *failure = context_try(ctx, lower, &(Input){bytes, size});
  if (failure && strstr(failure, "internal error") && !holds(bytes, size, "internal error")) {
    fprintf(stderr, "%s\n", failure);
    abort();
  }
  context_destroy(ctx);
  return 0;
}
