/* What this computer's CPU can do. A driver does not say, and its name for the CPU may be an older one's. */
#ifndef LOADER_CPU_H
#define LOADER_CPU_H

#include <stdint.h>

uint64_t gfbi_cpu_features(void); /* GFB_FEATURE_* */

#endif
