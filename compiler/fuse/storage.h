#ifndef FUSE_STORAGE_H
#define FUSE_STORAGE_H

#include "fuse/fusion.h"

/* Once groups have formed: sets Fused.stored and Group.live. */
void mark_stored_tensors(const Fusion *fusion);

#endif
