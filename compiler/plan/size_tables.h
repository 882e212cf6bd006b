/* The steps that turn counts into sizes, on the device. */
#ifndef PLAN_SIZE_TABLES_H
#define PLAN_SIZE_TABLES_H

#include "step/planner.h"

/* What the device tests, for the loader's message. */
typedef struct {
  const char *text;
  int values; /* how many the report holds if it fails */
} SizeCheck;

/* The words of a report: which check failed, two values for its message, and the counted axes of the outputs. */
enum { REPORT_FAILED = 0, REPORT_AXES = 3 };

/* What a run tells the loader: the start of the last size table. */
typedef struct {
  Buffer *table; /* NULL in a graph without counts */
  Vec(SizeCheck) checks;
} Report;

/* Puts one step before each level but the first, and has that level's steps read their sizes from what it writes. */
Report add_size_tables(Planner *p);

#endif
