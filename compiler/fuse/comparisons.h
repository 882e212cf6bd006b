#ifndef FUSE_COMPARISONS_H
#define FUSE_COMPARISONS_H

#include "fuse/fusion.h"

/* Before groups form: sets Fused.compared and Fused.sealed. */
void seal_compared_tensors(const Fusion *fusion);

#endif
