/* Passes over the COLUMNS of each of ROWS rows, each seeing the results of those before it: reductions, softmax, norms
 * and matrix-vector products. There are at most MOST_COLUMNS.
 *
 * SPLIT work-items share a row, and each does REPEAT rows. The lanes run along the columns, or with ALONG_ROWS along
 * the rows; neighbouring work-items do likewise. They combine through local memory, and the last SHUFFLED within a
 * sub-group. Hooks of pass n, which keeps a Sum##n and ends with a Result##n: start##n(), add##n(row, column, RESULTS,
 * sum), join##n(left, right) and after the last pass: store_row(row, RESULTS), store_element(row, column, RESULTS). */

#define TOGETHER (THREADS / SPLIT)
#define PITCH (ALONG_ROWS ? TOGETHER : 1) /* between the work-items of one row */
#if ALONG_ROWS
#define JOINED_LANES 1 /* of a Sum, that make one Result */
#else
#define JOINED_LANES LANES
#endif

#ifdef LONG_TERMS
#define SOME_UNROLL NO_UNROLL
#elif LANES <= 2 && MOST_COLUMNS > 16 * SPLIT
#define SOME_UNROLL OPEN_UNROLL("unroll 16") /* for enough bytes to be on their way */
#elif MOST_COLUMNS > 16 * SPLIT
#define SOME_UNROLL OPEN_UNROLL("unroll 4")
#else
#define SOME_UNROLL OPEN_UNROLL("unroll")
#endif

#define EACH_COLUMN(statement)                                                                                         \
  SOME_UNROLL for (int i = 0; i < COLUMNS / SPLIT; i++) {                                                              \
    const int column = i * SPLIT + part;                                                                               \
    statement;                                                                                                         \
  }                                                                                                                    \
  if (part < COLUMNS % SPLIT) {                                                                                        \
    const int column = COLUMNS / SPLIT * SPLIT + part;                                                                 \
    statement;                                                                                                         \
  }

#if SPLIT > SHUFFLED
#define COMBINE_IN_MEMORY(n)                                                                                           \
  local Result##n *mine = (local Result##n *)shared + THREAD;                                                          \
  *mine = total;                                                                                                       \
  UNROLL                                                                                                               \
  for (int distance = SPLIT / 2; distance >= SHUFFLED; distance /= 2) {                                                \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                                      \
    if (part < distance) *mine = join##n(ARGUMENTS, *mine, mine[distance * PITCH]);                                    \
  }                                                                                                                    \
  barrier(CLK_LOCAL_MEM_FENCE);                                                                                        \
  total = ((LOADED_ONCE local Result##n *)mine)[(part % SHUFFLED - part) * PITCH];                                     \
  barrier(CLK_LOCAL_MEM_FENCE);
#else
#define COMBINE_IN_MEMORY(n)
#endif

#if SHUFFLED > 1
#define COMBINE_IN_REGISTERS(n)                                                                                        \
  UNROLL                                                                                                               \
  for (int distance = SHUFFLED / 2; distance; distance /= 2) {                                                         \
    union {                                                                                                            \
      Result##n value;                                                                                                 \
      uint words[sizeof(Result##n) / 4];                                                                               \
    } other = {total};                                                                                                 \
    EACH(i, sizeof total / 4) other.words[i] = exchange(other.words[i], distance * PITCH);                             \
    total = join##n(ARGUMENTS, total, other.value);                                                                    \
  }
#else
#define COMBINE_IN_REGISTERS(n)
#endif

#define DECLARE(n) Result##n result##n = 0;

#define PASS(n)                                                                                                        \
  {                                                                                                                    \
    Sum##n sum = start##n(ARGUMENTS);                                                                                  \
    EACH_COLUMN(sum = add##n(ARGUMENTS, row, column, RESULTS, sum))                                                    \
    LANES_OF(Result##n, JOINED_LANES, parts, sum);                                                                     \
    Result##n total = parts[0];                                                                                        \
    UNROLL                                                                                                             \
    for (int lane = 1; lane < JOINED_LANES; lane++) total = join##n(ARGUMENTS, total, parts[lane]);                    \
    COMBINE_IN_MEMORY(n)                                                                                               \
    COMBINE_IN_REGISTERS(n)                                                                                            \
    result##n = total;                                                                                                 \
  }

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int part = ALONG_ROWS ? THREAD / TOGETHER : THREAD % SPLIT;
  NO_UNROLL
  for (int iteration = 0; iteration < REPEAT; iteration++) {
    const int wanted = (index * REPEAT + iteration) * TOGETHER + (ALONG_ROWS ? THREAD % TOGETHER : THREAD / SPLIT);
    if (THREADS == 1 && wanted >= ROWS) break;
    const int row = LESSER(wanted, ROWS - 1);
    PASSES(DECLARE)
    PASSES(PASS)
    if (wanted < ROWS) {
      if (part == 0) store_row(ARGUMENTS, row, RESULTS);
      EACH_COLUMN(store_element(ARGUMENTS, row, column, RESULTS))
    }
  }
}
