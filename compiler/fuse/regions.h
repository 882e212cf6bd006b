#ifndef FUSE_REGIONS_H
#define FUSE_REGIONS_H

#include "fuse/fusion.h"

/* Puts the groups of each region next to one another. */
void gather_regions(Fusion *fusion);

#endif
