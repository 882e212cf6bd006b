#include "plan/machine.h"

#include "base/text.h"

/* OpenCL 1.2 promises a buffer of 128 MB, and the embedded profile 256 bytes of arguments. */
enum { PROMISED_BUFFER = 128 << 20, PROMISED_ARGUMENTS = 32, DESKTOP_ARGUMENTS = 120 };

Machine machine_portable(void) {
  Machine machine = machine_gpu(16, 64, 16 << 10);
  machine.name = "portable";
  return machine;
}

Machine machine_gpu(int cores, int group_size, int64_t local_memory) {
  return (Machine){.name = "gpu",
                   .lanes = 4,
                   .cores = cores,
                   .group_size = group_size < 256 ? group_size : 256,
                   .arguments = PROMISED_ARGUMENTS,
                   .local_memory = local_memory,
                   .buffer_bytes = PROMISED_BUFFER,
                   .fp64 = true};
}

Machine machine_cpu(int lanes, int registers, int cores) {
  return (Machine){.name = lanes == 16  ? "cpu512"
                           : lanes == 8 ? "cpu256"
                                        : "cpu128",
                   .cpu = true,
                   .lanes = lanes,
                   .registers = registers,
                   .cores = cores,
                   .group_size = 1,
                   .arguments = DESKTOP_ARGUMENTS,
                   .buffer_bytes = PROMISED_BUFFER,
                   .fp64 = true};
}

Machine machine_nvidia(Context *ctx, int capability, bool cubin) {
  static const struct {
    int capability, cores, local_kb; /* ptxas allows over 48 KB in a static array only for sm_90a */
  } parts[] = {{80, 108, 48}, {86, 82, 48}, {89, 128, 48}, {90, 132, 227}};
  Machine machine = machine_gpu(80, 256, 48 << 10);
  for (int i = 0; i < COUNT_OF(parts); i++) {
    if (parts[i].capability != capability) continue;
    machine.cores = parts[i].cores;
    if (cubin) machine.local_memory = parts[i].local_kb << 10;
  }
  machine.name = format(ctx, "%s%d", cubin ? "sm" : "ptx", capability);
  machine.group_size = cubin ? 512 : 256;
  machine.arguments = cubin ? 500 : DESKTOP_ARGUMENTS;
  machine.buffer_bytes = 1 << 30;
  machine.capability = capability;
  machine.cubin = cubin;
  machine.chains = cubin && capability == 90;
  return machine;
}
