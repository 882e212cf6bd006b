/* Fusion meets the tensors of a region together. But it may then find that a map from outside, which it had inlined,
 * needs a group after all. That group reads nothing of the region, so it can move ahead of it. */
#include "fuse/regions.h"

#include "ir/region.h"

static void gather_within(Context *ctx, const Region *region, Group **groups, int count) {
  Group **inside = NEW_ARRAY(ctx, Group *, count);
  for (int first = 0; first < count; first++) {
    Region *nested = region_below(region, groups[first]->region);
    if (!nested) continue;
    int last = count - 1, members = 0, others = first;
    while (!region_encloses(nested, groups[last]->region)) last--;
    for (int i = first; i <= last; i++) {
      if (region_encloses(nested, groups[i]->region))
        inside[members++] = groups[i];
      else
        groups[others++] = groups[i];
    }
    memcpy(groups + others, inside, (size_t)members * sizeof *inside);
    gather_within(ctx, nested, groups + others, members);
    first = last;
  }
}

void gather_regions(Fusion *fusion) {
  gather_within(fusion->graph->ctx, NULL, fusion->groups.at, fusion->groups.count);
}
