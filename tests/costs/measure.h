/* Takes timings on a device, through the tuner. */
#ifndef COSTS_MEASURE_H
#define COSTS_MEASURE_H

#include "timings.h"
#include "tune/tuner.h"

/* Adds up to `most` tilings of each config id that has no timings yet. */
void measure(const Target *target, TuningSubject subject, int most, double seconds, Timings *timings);

#endif
