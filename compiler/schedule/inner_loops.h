/* On a CPU a launch costs more than a short turn of a loop, so one launch takes all the turns. */
#ifndef SCHEDULE_INNER_LOOPS_H
#define SCHEDULE_INNER_LOOPS_H

#include "schedule/unit.h"

/* How many steps, from `first` on, are a whole loop that one work-item had best run alone; or 0. */
int count_solo_steps(const Machine *machine, const Steps *steps, int first);

/* Whether a chain that is a whole loop had best take its turns itself. */
bool can_take_turns(const Machine *machine, const Unit *chain);

void move_loop_inside(Context *ctx, Unit *unit);

#endif
