/* The rows of table.c. */
#ifndef MACHINE_TABLE_H
#define MACHINE_TABLE_H

#include "machine/machine.h"

typedef struct {
  const char *target; /* its name for --target, or NULL where only `native` picks it */
  Machine machine;
  bool (*suits)(const DeviceFacts *device); /* or NULL. `native` takes the first row that does, or has its maker. */
} MachineRow;

extern const MachineRow machine_rows[]; /* ends with a machine without a name */

#endif
