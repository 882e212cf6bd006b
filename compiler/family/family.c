#include "family/family.h"

#include <string.h>

void add_tiling(Tilings *valid, const void *tile, size_t tile_bytes, GroupShape shape) {
  Tiling tiling = {.shape = shape};
  if (tile) memcpy(tiling.tile, tile, tile_bytes);
  PUSH(valid->ctx, *valid, tiling);
}

void family_costs(const Family *family, const Machine *machine, double costs[MAX_COST_TERMS]) {
  for (int i = 0; family->costs && family->costs[i].name; i++) {
    costs[i] = family->costs[i].value;
    for (const CostOverride *own = machine->costs; own && own->family; own++)
      if (!strcmp(own->family, family->name) && !strcmp(own->term, family->costs[i].name)) costs[i] = own->value;
  }
}

const char *tiling_settings(Context *ctx, const Tiling *tiling) {
  const Family *family = tiling->family;
  const char *settings = family->name;
  int count = 0;
  while (family->parameters && family->parameters[count]) count++;
  for (int i = 0; i < count; i++)
    if (tiling->tile[i] || i < count - family->later_parameters)
      settings = format(ctx, "%s %s=%d", settings, family->parameters[i], tiling->tile[i]);
  return settings;
}
