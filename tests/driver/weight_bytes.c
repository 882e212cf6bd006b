/* weight_bytes BUNDLE TARGET: prints the bytes of stored weights, and then those of persistent arenas, that a device
 * holds once it has run every set of shapes. The public interface gives them only for one set at a time. */
#include <inttypes.h>
#include <loader/bundle.h>
#include <stdio.h>
#include <string.h>

/* Arenas with one slot are one buffer, of the largest of their sizes. */
static uint64_t slot_bytes(const gfb_bundle *bundle, const Target *target, uint32_t slot) {
  uint64_t bytes = 0;
  for (uint32_t set = 0; set < bundle->model.shape_count; set++) {
    const Workload *workload = &target->workloads[set];
    for (uint32_t i = 0; i < workload->info.arena_count; i++) {
      const gfb_file_arena *arena = &workload->arenas[i];
      if (arena->slot == slot && arena->flags & GFB_ARENA_PERSISTENT && arena->size > bytes) bytes = arena->size;
    }
  }
  return bytes;
}

int main(int argc, char **argv) {
  gfb_bundle *bundle;
  if (argc != 3 || gfb_bundle_open(argv[1], NULL, &bundle, NULL) != GFB_OK) return 1;
  uint64_t stored = 0, prepared = 0;
  for (uint32_t i = 0; i < bundle->weight_count; i++) stored += bundle->weights[i].size;
  for (uint32_t i = 0; i < bundle->model.target_count; i++) {
    if (strcmp(bundle->targets[i].info.name, argv[2]) != 0) continue;
    for (uint32_t slot = 0; slot < bundle->arena_count; slot++)
      prepared += slot_bytes(bundle, &bundle->targets[i], slot);
  }
  gfb_bundle_close(bundle);
  return printf("%" PRIu64 " %" PRIu64 "\n", stored, prepared) < 0;
}
