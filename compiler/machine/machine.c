/* Finds the row for a target's name or for a device. */
#include "machine/table.h"

#include "base/shape.h"
#include <ctype.h>
#include <gpufuse/gpufuse.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_CAPABILITY = 75, FIRST_WITH_MMA = 80 };

static const Machine *find_target(const char *target) {
  for (const MachineRow *row = machine_rows; row->machine.name; row++)
    if (row->target && !strcmp(row->target, target)) return &row->machine;
  return NULL;
}

const char *machine_target_name(int index) {
  for (const MachineRow *row = machine_rows; row->machine.name; row++)
    if (row->target && !index--) return row->target;
  return NULL;
}

/* A card without a row gets the oldest one's, and the tensor cores that all later ones have. */
static Machine nvidia_card(Context *ctx, int capability) {
  const Machine *known = find_target(format(ctx, "nvidia:sm_%d", capability));
  if (known) return *known;
  Machine card = *find_target("nvidia:sm_75");
  card.name = format(ctx, "sm%d", capability);
  card.capability = capability;
  card.matrix = capability >= FIRST_WITH_MMA ? MATRIX_MMA : MATRIX_NONE;
  return card;
}

/* The card, within the limits of the driver's own compiler. */
static Machine without_assembler(Context *ctx, const Machine *card) {
  Machine machine = *find_target("nvidia");
  machine.name = format(ctx, "ptx%d", card->capability);
  machine.capability = card->capability;
  machine.core_local_memory = card->core_local_memory;
  machine.matrix = card->matrix == MATRIX_NONE ? MATRIX_NONE : MATRIX_MMA;
  return machine;
}

/* The NN of nvidia:sm_NN, or 0. */
static int named_capability(const char *target) {
  static const char prefix[] = "nvidia:sm_";
  if (strncmp(target, prefix, strlen(prefix)) != 0) return 0;
  const char *number = target + strlen(prefix);
  size_t digits = strspn(number, "0123456789");
  return digits <= 3 && !number[digits] && *number != '0' ? (int)strtol(number, NULL, 10) : 0;
}

bool machine_of_target(Context *ctx, const char *target, Machine *machine) {
  const Machine *known = find_target(target);
  int capability = named_capability(target);
  if (!known && capability < OLDEST_CAPABILITY) return false;
  *machine = known ? *known : nvidia_card(ctx, capability);
  return true;
}

/* "Mali-G610 r0p0" gives "gpu_mali_g610_r0p0". */
static const char *name_after_device(Context *ctx, const char *family, const char *device) {
  enum { LONGEST = 48 };
  Text name = {.ctx = ctx};
  text_printf(&name, "%s", family);
  bool starts_word = true;
  for (const unsigned char *c = (const unsigned char *)device; *c && name.length < LONGEST; c++) {
    if (isalnum(*c)) text_printf(&name, "%s%c", starts_word ? "_" : "", tolower(*c));
    starts_word = !isalnum(*c);
  }
  return text_string(&name);
}

static Machine row_for(Context *ctx, const DeviceFacts *device, bool assembler) {
  if (device->capability >= OLDEST_CAPABILITY) {
    Machine card = nvidia_card(ctx, device->capability);
    return assembler ? card : without_assembler(ctx, &card);
  }
  const MachineRow *row = machine_rows;
  while (!(row->machine.maker & device->features) && !(row->suits && row->suits(device))) row++;
  Machine machine = row->machine;
  if (machine.cpu) {
    if (device->architecture == ARCHITECTURE_X86_64) machine.chains = CHAINS_SLICES;
    return machine;
  }
  /* GPUs that share a row still want different tiles. */
  machine.former_name = "gpu";
  machine.name = name_after_device(ctx, machine.former_name, device->name);
  machine.group_size = (int)min_i64(machine.group_size, device->group_size);
  machine.local_memory = device->local_memory;
  return machine;
}

Machine machine_of_device(Context *ctx, const DeviceFacts *device, bool assembler) {
  Machine machine = row_for(ctx, device, assembler);
  machine.cores = (int)ceil_div(max_i64(device->cores, 1), max_i64(machine.units_a_core, 1));
  machine.arguments = (int)min_i64(machine.arguments, device->arguments);
  machine.buffer_bytes = device->buffer_bytes;
  machine.weight_images &= (device->features & GFB_FEATURE_IMAGES) != 0;
  if (machine.maker) machine.half_math = device->features & GFB_FEATURE_FP16;
  machine.fp64 = device->features & GFB_FEATURE_FP64;
  return machine;
}
