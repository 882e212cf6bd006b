/* A workload's work and memory, as info and bench both report them. */
#ifndef CLI_WORKLOAD_H
#define CLI_WORKLOAD_H

#include "json.h"

/* The work is that at the runtime's sizes, or without one at the initial sizes. */
void write_workload_totals(Json *json, const gfb_workload *workload, const gfb_runtime *runtime);
Phrase work_phrase(const gfb_workload *workload, const gfb_runtime *runtime);
Phrase memory_phrase(const gfb_workload *workload);

/* Its members, into an open object. */
void write_unit(Json *json, const gfb_unit *unit);
Phrase window_phrase(const gfb_unit *unit); /* "49x64", as groups by work-items in a group */

#endif
