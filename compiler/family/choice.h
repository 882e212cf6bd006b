/* The choice of a family and a tiling for each step. */
#ifndef FAMILY_CHOICE_H
#define FAMILY_CHOICE_H

#include "family/family.h"

typedef struct {
  const Map *settings;   /* from config id to the settings that are asked for; may be NULL */
  bool lists_candidates; /* for the tuner */
  bool adds_alternates;  /* for sizes below the initial ones */
  Map warned;            /* config ids whose settings were not valid */
} Choices;

/* Builds the step with the settings that are asked for, if they are valid, and else with the cheapest tiling. An
 * alternate may follow it. */
void build_best_family(Planner *p, const Work *work, Choices *choices);

#endif
