/* What a kernel needs in a loop or a branch. */
#ifndef CODEGEN_REGIONS_H
#define CODEGEN_REGIONS_H

#include "base/text.h"
#include "schedule/unit.h"

const char *spell_turn(const Region *region);
void emit_turn_parameters(Text *out, const Region *innermost);
void emit_limit_tests(Text *out, const Unit *unit); /* which return from a turn that is not to be taken */

/* Opens the loop of a unit that takes its own turns. The statement, if any, comes before the limit is tested. */
void begin_turns(Text *out, const Unit *unit, const char *first_statement);

#endif
