/* Passes over the COLUMNS of each of ROWS rows, each seeing the results of those before it: reductions, softmax, norms
 * and matrix-vector products. There are at most MOST_COLUMNS.
 *
 * SPLIT work-items share a row, and each does REPEAT rows. The lanes run along the columns, or with ALONG_ROWS along
 * the rows; neighbouring work-items do likewise. They combine through local memory, and the last SHUFFLED within a
 * sub-group. Hooks of pass n, which keeps a Sum##n and ends with a Result##n: start##n(), add##n(row, column, RESULTS,
 * sum), join##n(left, right) and after the last pass: store_row(row, RESULTS), store_element(row, column, RESULTS).
 *
 * With SUBGROUP_JOINS, SUBGROUP_JOIN##n is the same as join##n over a sub-group, on a device that has SUBGROUPS. */

#define TOGETHER (THREADS / SPLIT)
#define PITCH (ALONG_ROWS ? TOGETHER : 1) /* between the work-items of one row */
#if ALONG_ROWS
#define JOINED_LANES 1 /* of a Sum, that make one Result */
#else
#define JOINED_LANES LANES
#endif

#ifdef LONG_TERMS
#define SOME_UNROLL NO_UNROLL
#elif defined(COLUMNS_AT_ONCE)
#define UNROLL_TEXT(words) OPEN_UNROLL(#words)
#define UNROLL_BY(count) UNROLL_TEXT(unroll count)
#define SOME_UNROLL UNROLL_BY(COLUMNS_AT_ONCE)
#elif defined(COLUMNS_A_BATCH)
#define SOME_UNROLL UNROLL
#elif LANES <= 2 && MOST_COLUMNS > 16 * SPLIT
#define SOME_UNROLL OPEN_UNROLL("unroll 16") /* for enough bytes to be on their way */
#elif MOST_COLUMNS > 16 * SPLIT
#define SOME_UNROLL OPEN_UNROLL("unroll 4")
#else
#define SOME_UNROLL OPEN_UNROLL("unroll")
#endif

/* A budget of registers allows so many COLUMNS_AT_ONCE. Mesa heeds no pragma, and unrolls any short loop that it can
 * count, so this one starts at a 0 that it cannot see. */
#ifdef COLUMNS_AT_ONCE
#define FIRST_TURN (MOST_COLUMNS / SPLIT > COLUMNS_AT_ONCE ? (int)get_group_id(1) : 0)
#else
#define FIRST_TURN 0
#endif

/* Clang unrolls a loop with inline PTX by a count only if that is known to divide its turns, and else wholly or not at
 * all. So whole batches of turns come first, in a loop of their own. */
#ifdef COLUMNS_A_BATCH
#define BATCHED_TURNS (COLUMNS / (SPLIT * COLUMNS_A_BATCH) * COLUMNS_A_BATCH)
#define IN_BATCHES(statement)                                                                                          \
  NO_UNROLL                                                                                                            \
  for (int i = 0; i < BATCHED_TURNS; i += COLUMNS_A_BATCH) {                                                           \
    EACH(j, COLUMNS_A_BATCH) {                                                                                         \
      const int column = (i + j) * SPLIT + part;                                                                       \
      statement;                                                                                                       \
    }                                                                                                                  \
  }
#else
#define BATCHED_TURNS 0
#define IN_BATCHES(statement)
#endif

#define EACH_COLUMN(statement)                                                                                         \
  IN_BATCHES(statement)                                                                                                \
  SOME_UNROLL for (int i = FIRST_TURN + BATCHED_TURNS; i < COLUMNS / SPLIT; i++) {                                     \
    const int column = i * SPLIT + part;                                                                               \
    statement;                                                                                                         \
  }                                                                                                                    \
  if (part < COLUMNS % SPLIT) {                                                                                        \
    const int column = COLUMNS / SPLIT * SPLIT + part;                                                                 \
    statement;                                                                                                         \
  }

#if defined(SUBGROUP_JOINS) && defined(SUBGROUPS) &&                                                                   \
    (defined(cl_khr_subgroups) || defined(cl_intel_subgroups) || defined(__opencl_c_subgroups))
/* The driver chooses how many work-items make a sub-group, and which, so they are numbered by sub-groups. Where each
 * lies within a row, it leaves one result for the others to read. At any other size, each work-item leaves its own. */
#define ITEM ((int)(get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id()))
#define ITEMS_A_RESULT (SPLIT % get_max_sub_group_size() ? 1 : (int)get_max_sub_group_size())
#define KEEPING_NAN(reduce, x) select(reduce(x), NAN, sub_group_any(x != x))
#define COMBINE_IN_MEMORY(n)                                                                                           \
  const Result##n joined = SUBGROUP_JOIN##n(total);                                                                    \
  local Result##n *theirs = (local Result##n *)shared + (ITEM - part);                                                 \
  theirs[part] = ITEMS_A_RESULT > 1 ? joined : total;                                                                  \
  barrier(CLK_LOCAL_MEM_FENCE);                                                                                        \
  total = ((LOADED_ONCE local Result##n *)theirs)[0];                                                                  \
  NO_UNROLL                                                                                                            \
  for (int other = ITEMS_A_RESULT; other < SPLIT; other += ITEMS_A_RESULT)                                             \
    total = join##n(ARGUMENTS, total, ((LOADED_ONCE local Result##n *)theirs)[other]);                                 \
  barrier(CLK_LOCAL_MEM_FENCE);
#elif SPLIT > SHUFFLED
#define ITEM THREAD
#define COMBINE_IN_MEMORY(n)                                                                                           \
  local Result##n *mine = (local Result##n *)shared + THREAD;                                                          \
  *mine = total;                                                                                                       \
  UNROLL                                                                                                               \
  for (int distance = SPLIT / 2; distance >= SHUFFLED; distance /= 2) {                                                \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                                      \
    if (part < distance) *mine = total = join##n(ARGUMENTS, total, mine[distance * PITCH]);                            \
  }                                                                                                                    \
  barrier(CLK_LOCAL_MEM_FENCE);                                                                                        \
  total = ((LOADED_ONCE local Result##n *)mine)[(part % SHUFFLED - part) * PITCH];                                     \
  barrier(CLK_LOCAL_MEM_FENCE);
#else
#define ITEM THREAD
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

#define DECLARE(n) EACH_ITS_OWN Result##n result##n = 0;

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
  const int part = ALONG_ROWS ? ITEM / TOGETHER : ITEM % SPLIT;
  NO_UNROLL
  for (int iteration = 0; iteration < REPEAT; iteration++) {
    const int wanted = (index * REPEAT + iteration) * TOGETHER + (ALONG_ROWS ? ITEM % TOGETHER : ITEM / SPLIT);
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
