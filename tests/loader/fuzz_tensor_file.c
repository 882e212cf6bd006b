/* The readers of .npy and .pb. Whatever they accept must come back the same from a .npy file of ours. */
#include "toolkit/tensor_file.h"

#include <stdlib.h>
#include <string.h>

static bool survives_a_round_trip(const TensorFile *tensor) {
  char *bytes = NULL, message[TENSOR_MESSAGE_BYTES];
  size_t size = 0;
  TensorFile again = {0};
  FILE *file = open_memstream(&bytes, &size);
  bool same = file && tensor_file_write_npy(file, tensor) && !fclose(file) &&
              tensor_file_parse((const uint8_t *)bytes, size, &again, message) && again.type == tensor->type &&
              again.rank == tensor->rank && !memcmp(again.dims, tensor->dims, again.rank * sizeof *again.dims) &&
              again.size == tensor->size && !memcmp(again.data, tensor->data, again.size);
  free(again.data);
  free(bytes);
  return same;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  TensorFile tensor;
  char message[TENSOR_MESSAGE_BYTES] = "";
  if (tensor_file_parse(data, size, &tensor, message) ? !survives_a_round_trip(&tensor) : !*message) abort();
  free(tensor.data);
  return 0;
}
