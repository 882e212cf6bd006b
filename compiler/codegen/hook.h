/* Prints a hook as a straight-line OpenCL function. */
#ifndef CODEGEN_HOOK_H
#define CODEGEN_HOOK_H

#include "plan/plan.h"

/* The step's arguments are b0, b1, ... Notes in the plan which wide types it used. */
void emit_hook(Text *out, Plan *plan, const Step *step, const Hook *hook);

#endif
