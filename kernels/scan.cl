/* Running totals along each of ROWS rows of LENGTH. A TEAM of work-items within a sub-group takes that many
 * neighbouring elements at a time. SPLIT teams share a row: each totals its STRETCH, then goes over it again, starting
 * from the totals of those before it. Neighbouring teams have neighbouring rows.
 *
 * Hooks: start(), join(left, right), load(row, column), store(row, column, result). */

#define TOGETHER (THREADS / TEAM / SPLIT)

/* Replaces *own by the total of the team's values up to it, and returns the total of them all. */
INLINE Number scan_team(PARAMETERS, Number *own) {
  Number all = *own;
#if TEAM > 1
  UNROLL
  for (int distance = 1; distance < TEAM; distance *= 2) {
    union {
      Number value;
      uint words[CEIL_DIV(sizeof(Number), 4)];
    } other = {all};
    EACH(i, sizeof other / 4) other.words[i] = exchange(other.words[i], distance);
    if (THREAD & distance) *own = join(ARGUMENTS, other.value, *own);
    all = join(ARGUMENTS, all, other.value);
  }
#endif
  return all;
}

INLINE Number load_within(PARAMETERS, int row, int column) {
  const Number value = load(ARGUMENTS, row, WITHIN(column, LENGTH, SPLIT * STRETCH));
  return LENGTH == SPLIT * STRETCH || column < LENGTH ? value : start(ARGUMENTS);
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int team = THREAD / TEAM, part = team / TOGETHER, first = part * STRETCH + THREAD % TEAM;
  const int wanted = index * TOGETHER + team % TOGETHER, row = WITHIN(wanted, ROWS, TOGETHER);
  Number total = start(ARGUMENTS);
#if SPLIT > 1
  local Number *totals = (local Number *)shared;
  OPEN_UNROLL("unroll 8") for (int i = 0; i < STRETCH; i += TEAM) {
    total = join(ARGUMENTS, total, load_within(ARGUMENTS, row, first + i));
  }
  total = scan_team(ARGUMENTS, &total);
  if (THREAD % TEAM == 0) totals[team] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = start(ARGUMENTS);
  for (int i = team % TOGETHER; i < team; i += TOGETHER) total = join(ARGUMENTS, total, totals[i]);
#endif

  /* Several loads come before the first store, which they would otherwise wait for. */
  for (int i = 0; i < STRETCH; i += AHEAD * TEAM) {
    Number values[AHEAD];
    EACH(j, AHEAD) values[j] = load_within(ARGUMENTS, row, first + i + j * TEAM);
    EACH(j, AHEAD) {
      const int column = first + i + j * TEAM;
      const Number all = scan_team(ARGUMENTS, values + j);
      if (wanted < ROWS && column < LENGTH) store(ARGUMENTS, row, column, join(ARGUMENTS, total, values[j]));
      total = join(ARGUMENTS, total, all);
    }
  }
}
