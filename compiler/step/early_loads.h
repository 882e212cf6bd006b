/* Hooks that start another's loads before their values are wanted. */
#ifndef STEP_EARLY_LOADS_H
#define STEP_EARLY_LOADS_H

#include "step/hook.h"

/* A hook with the indices of `later`, which prefetches what that will move in vectors, where the second cache
 * would not hold it. Returns false, and adds none, if there is nothing of that kind. */
bool add_prefetch_hook(Planner *p, Step *step, const char *name, const Hook *later);

/* The same for a GPU, where the hook exists even if it does nothing. */
void add_any_prefetch_hook(Planner *p, Step *step, const char *name, const Hook *later);

/* Moves the loads of a hook's stores that need none of its values to another hook with its indices, which leaves them
 * in the array `sums` that both now take. Returns how many there are. */
int load_operands_apart(HookBuilder *b, Step *step, const char *name);

#endif
