#ifndef SCHEDULE_NAMES_H
#define SCHEDULE_NAMES_H

#include "schedule/unit.h"

/* For reports: sets a unit's name, and lists the model's nodes that it computes. */
void name_unit(const Fusion *fusion, Unit *unit);

#endif
