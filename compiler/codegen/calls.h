/* How a unit's kernel calls its steps, and counts their tiles. */
#ifndef CODEGEN_CALLS_H
#define CODEGEN_CALLS_H

#include "plan/plan.h"

typedef struct {
  Text *out;
  const Unit *unit;
  const char *const *prefixes;
  const char *tile; /* the function that computes one */
} Entry;

const char *pointer_type(Context *ctx, Argument argument);

int find_pointer(const Unit *unit, Argument argument); /* to it or to its pool, in the unit's signature */

/* function(the step's buffers, tile, local memory). A watched step's says whether to raise its flags. */
void emit_call(const Entry *entry, const char *indent, int index, const char *function, const char *tile);

/* That of begin(), if it has one. `awaited` is how many of a chain's tiles it will wait for, or NULL. */
void emit_begin(const Entry *entry, const char *indent, int index, const char *tile, const char *awaited);

const char *spell_tiles(const Entry *entry, const Step *step); /* NULL where their count is fixed */

/* `more` and the tiles of the steps from `first` to before `end`. */
const char *count_tiles(const Entry *entry, int first, int end, long long more);

static inline bool starts_phase(const Unit *unit, int index) {
  return index && unit->steps.at[index]->phase != unit->steps.at[index - 1]->phase;
}

/* Opens the loop in which a group of a GPU's chain draws each `tile`. */
void begin_drawing(const Entry *entry);

#endif
