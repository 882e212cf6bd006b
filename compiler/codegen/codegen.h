/* From a plan to OpenCL C 1.2. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "plan/plan.h"

/* The sources of at most `parts` programs, which may be built side by side, and each unit's kernel and program. They
 * need no build options. */
Strings generate_programs(Plan *plan, int parts);

#endif
