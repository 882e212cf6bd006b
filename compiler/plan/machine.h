/* What the planner knows of a device. A target is this data, and target/ fills it in. */
#ifndef PLAN_MACHINE_H
#define PLAN_MACHINE_H

#include "base/context.h"

typedef struct {
  const char *name; /* starts every config id, so it must tell apart machines that want different tiles */
  bool cpu;         /* groups of one work-item with wide vectors, instead of many work-items and local memory */
  int lanes;        /* floats in a work-item's vector: 4, 8 or 16 */
  int registers;    /* vector registers of a processor */
  int cores;        /* compute units to keep busy */
  int group_size, arguments;
  int64_t local_memory, buffer_bytes; /* the most for one group, and for one buffer */
  bool fp64;
  int capability; /* 80 for sm_80: NVIDIA's instructions up to this may be used as inline PTX. 0 elsewhere. */
  bool chains;    /* steps may share a launch, ordered by counters; on only where that has been tried */
  bool cubin;     /* ptxas makes the code, for exactly that capability, which lifts the driver's limits */
} Machine;

Machine machine_portable(void);
Machine machine_cpu(int lanes, int registers, int cores);
Machine machine_gpu(int cores, int group_size, int64_t local_memory);
Machine machine_nvidia(Context *ctx, int capability, bool cubin);

#endif
