/* A probe is a bundle for running a plan's launches one at a time, and looking between them.
 *
 * Its kernels and their arguments are those that ship. Only its memory differs, which kernels learn of through their
 * arguments alone: inputs and outputs are ordinary tensors, so any subset of the launches is a valid workload; buffers
 * that no launch uses take no room; and all start as zeros. A CPU's chain has its offsets built in, so it can be only
 * in a blank probe. */
#ifndef TARGET_PROBE_H
#define TARGET_PROBE_H

#include "device/runner.h"
#include "target/assemble.h"

typedef struct {
  const bool *apart; /* by buffer id, or NULL: those that share no bytes with others, and so keep what is written */
  bool blank; /* for launches whose results do not matter: integers are zeros, floats may be anything, and loading
                 launches nothing */
} ProbeOptions;

LoadedBundle *load_probe(Context *ctx, Runner *runner, const Executable *executable, ProbeOptions options);

static inline void write_buffer(LoadedBundle *probe, const Buffer *buffer, const void *data) {
  runner_write(probe, buffer->id, data, buffer->bytes);
}

static inline void read_buffer(LoadedBundle *probe, const Buffer *buffer, void *data) {
  runner_read(probe, buffer->id, data, buffer->bytes);
}

#endif
