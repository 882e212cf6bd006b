/* Running totals along each of ROWS rows of LENGTH Vectors, each of LANES Numbers. A TEAM of work-items within a
 * sub-group takes that many neighbouring vectors at a time. SPLIT teams share a row: each totals its STRETCH, then goes
 * over it again, starting from the totals of those before it. Neighbouring teams have neighbouring rows.
 *
 * Hooks: start(), join(left, right), load(row, column), store(row, column, result). */

#define TOGETHER (THREADS / TEAM / SPLIT)

/* Returns the total of the team's values, and sets *before to that of those before `own`. */
INLINE Number scan_team(PARAMETERS, Number own, Number *before) {
  Number all = own;
  *before = start(ARGUMENTS);
#if TEAM > 1
  UNROLL
  for (int distance = 1; distance < TEAM; distance *= 2) {
    union {
      Number value;
      uint words[CEIL_DIV(sizeof(Number), 4)];
    } other = {all};
    EACH(i, sizeof other / 4) other.words[i] = exchange(other.words[i], distance);
    if (THREAD & distance) *before = join(ARGUMENTS, other.value, *before);
    all = join(ARGUMENTS, all, other.value);
  }
#endif
  return all;
}

INLINE Vector load_within(PARAMETERS, int row, int column) {
  const Vector loaded = load(ARGUMENTS, row, WITHIN(column, LENGTH, SPLIT * STRETCH));
  return LENGTH == SPLIT * STRETCH || column < LENGTH ? loaded : (Vector)start(ARGUMENTS);
}

INLINE Number total_of_lanes(PARAMETERS, Vector vector) {
  LANES_OF(Number, LANES, lanes, vector);
  Number total = lanes[0];
  EACH(lane, LANES - 1) total = join(ARGUMENTS, total, lanes[lane + 1]);
  return total;
}

INLINE Vector scan_lanes(PARAMETERS, Number *running, Vector vector) {
  LANES_OF(Number, LANES, lanes, vector);
  EACH(lane, LANES) *running = lanes[lane] = join(ARGUMENTS, *running, lanes[lane]);
  return (Vector)(ELEMENTS(LANES, lanes));
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int team = THREAD / TEAM, part = team / TOGETHER, first = part * STRETCH + THREAD % TEAM;
  const int wanted = index * TOGETHER + team % TOGETHER, row = WITHIN(wanted, ROWS, TOGETHER);
  Number total = start(ARGUMENTS), before;
#if SPLIT > 1
  local Number *totals = (local Number *)shared;
  OPEN_UNROLL("unroll 8") for (int i = 0; i < STRETCH; i += TEAM) {
    total = join(ARGUMENTS, total, total_of_lanes(ARGUMENTS, load_within(ARGUMENTS, row, first + i)));
  }
  total = scan_team(ARGUMENTS, total, &before);
  if (THREAD % TEAM == 0) totals[team] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = start(ARGUMENTS);
  for (int i = team % TOGETHER; i < team; i += TOGETHER) total = join(ARGUMENTS, total, totals[i]);
#endif

  /* Several loads come before the first store, which they would otherwise wait for. */
  for (int i = 0; i < STRETCH; i += AHEAD * TEAM) {
    Vector loaded[AHEAD];
    EACH(j, AHEAD) loaded[j] = load_within(ARGUMENTS, row, first + i + j * TEAM);
    EACH(j, AHEAD) {
      const int column = first + i + j * TEAM;
      const Number all = scan_team(ARGUMENTS, total_of_lanes(ARGUMENTS, loaded[j]), &before);
      Number running = join(ARGUMENTS, total, before);
      const Vector results = scan_lanes(ARGUMENTS, &running, loaded[j]);
      if (wanted < ROWS && column < LENGTH) store(ARGUMENTS, row, column, results);
      total = TEAM > 1 ? join(ARGUMENTS, total, all) : running; /* alone, it keeps the row's own order and rounding */
    }
  }
}
