/* Finds a tensor's place in a group. */
#ifndef FUSE_PLACEMENT_H
#define FUSE_PLACEMENT_H

#include "fuse/fusion.h"

/* Where a member's elements lie in its group's domain. */
typedef struct {
  Bindings bindings; /* its coordinates, always in range */
  Expr valid;        /* false at points that a slice leaves out */
  bool per_row;
} Placement;

/* Places a tensor over `space` whose expression e reads members of the group, so that each of those reads meets the
 * member's element at the same point. Gives e in terms of the domain, or NULL where there is no such place. */
Expr place_in_group(const Fusion *fusion, const Group *group, const Axes *space, Expr e, Placement *placement);

#endif
