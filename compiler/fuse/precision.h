/* The one place that decides what may be a half. Steps only read its result. */
#ifndef FUSE_PRECISION_H
#define FUSE_PRECISION_H

#include "fuse/fusion.h"

/* Sets Fused.storage and Group.precision, and reports the weights that overflow a half. */
void decide_precision(const Fusion *fusion);

#endif
