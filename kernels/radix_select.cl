/* The places of the first KEPT of a row's LENGTH elements, by a group. It counts the ranks by their highest digit,
 * finds the digit of the last one that is kept, and goes on within that until no more than ROOM ranks are left. One or
 * two digits mostly do. Then it sorts those that are left, so the order in which they were found does not matter.
 *
 * Local memory holds the counts of the DIGITS, their sums by FAN and by FAN again, and a Cut; the ranks that are left
 * then take the place of the counts, which has COUNT_BYTES.
 * Hooks: that of ranks.cl, and store(row, column, place). */

#define DIGITS (1 << DIGIT_BITS)
#define TOP_SHIFT (64 - DIGIT_BITS)

/* The words of a Cut: the digit of the last rank that is kept, and how many ranks have a lower one, and that one. */
#define CUT_DIGIT 0
#define CUT_BELOW 1
#define CUT_AT 2
#define CUT_FOUND 3 /* counts the ranks as they are collected */

INLINE void count_digits(PARAMETERS, int row, ulong least, int shift, local int *counts) {
  for (int i = THREAD; i < DIGITS; i += THREADS) counts[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  OPEN_UNROLL("unroll 4")
  for (int column = THREAD; column < LENGTH / LANES; column += THREADS) {
    IN_REGISTERS(ulong, ranks, LANES);
    load_ranks(ARGUMENTS, row, column, ranks);
    EACH(lane, LANES) {
      const ulong digit = (ranks[lane] - least) >> shift;
      if (digit < DIGITS) atomic_inc(counts + (int)digit);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

/* Neighbours start at different terms, to spare the banks. */
INLINE void add_up(const local int *terms, local int *sums, int count) {
  for (int i = THREAD; i < count; i += THREADS) {
    int sum = 0;
    EACH(j, FAN) sum += terms[i * FAN + ((j + i / 2) & (FAN - 1))];
    sums[i] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

/* Passes over counts while they leave *below under `wanted`, and returns how many. */
INLINE int pass_over(const local int *counts, int count, int wanted, int *below) {
  int passed = 0, total = *below;
  EACH(i, FAN) {
    if (i < count) total += counts[i];
    passed += total < wanted;
    *below = total < wanted ? total : *below;
  }
  return passed;
}

INLINE void find_cut(const local int *counts, local int *sums, int wanted, local int *cut) {
  local int *top = sums + DIGITS / FAN;
  add_up(counts, sums, DIGITS / FAN);
  add_up(sums, top, DIGITS / FAN / FAN);
  if (THREAD == 0) {
    int below = 0, digit = pass_over(top, DIGITS / FAN / FAN, wanted, &below);
    digit = digit * FAN + pass_over(sums + digit * FAN, FAN, wanted, &below);
    digit = digit * FAN + pass_over(counts + digit * FAN, FAN, wanted, &below);
    cut[CUT_DIGIT] = digit;
    cut[CUT_BELOW] = below;
    cut[CUT_AT] = counts[digit];
    cut[CUT_FOUND] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void collect(PARAMETERS, int row, ulong greatest, local ulong *left, local int *found) {
  OPEN_UNROLL("unroll 4")
  for (int column = THREAD; column < LENGTH / LANES; column += THREADS) {
    IN_REGISTERS(ulong, ranks, LANES);
    load_ranks(ARGUMENTS, row, column, ranks);
    int count = 0;
    EACH(lane, LANES) count += ranks[lane] <= greatest;
    if (!count) continue;
    int next = atomic_add(found, count);
    EACH(lane, LANES) if (ranks[lane] <= greatest) left[next++] = ranks[lane];
  }
}

/* The network of sort.cl. */
INLINE void sort_ranks(local ulong *ranks, uint count) {
  NO_UNROLL
  for (uint run = 1; run < count; run *= 2) {
    NO_UNROLL
    for (uint distance = run; distance; distance /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      EACH(turn, CEIL_DIV(ROOM / 2, THREADS)) {
        const uint pair = turn * THREADS + THREAD;
        const uint i = 2 * pair - (pair & (distance - 1)), j = i ^ (distance == run ? 2 * run - 1 : distance);
        if (j >= count) continue;
        const ulong a = ranks[i], b = ranks[j];
        if (b < a) ranks[i] = b, ranks[j] = a;
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void tile(PARAMETERS, int row, local uchar *shared) {
  local int *counts = (local int *)shared, *sums = (local int *)(shared + COUNT_BYTES);
  local int *cut = sums + DIGITS / FAN + DIGITS / FAN / FAN;
  const LOADED_ONCE local int *known = cut;

  /* The first digit stands apart, since it needs neither a test nor the place. */
  count_digits(ARGUMENTS, row, 0, TOP_SHIFT, counts);
  find_cut(counts, sums, KEPT, cut);
  int shift = TOP_SHIFT, below = known[CUT_BELOW], count = below + known[CUT_AT];
  ulong least = (ulong)known[CUT_DIGIT] << shift;
  NO_UNROLL
  while (count > ROOM) {
    shift = max(shift - DIGIT_BITS, 0);
    count_digits(ARGUMENTS, row, least, shift, counts);
    find_cut(counts, sums, KEPT - below, cut);
    least += (ulong)known[CUT_DIGIT] << shift;
    below += known[CUT_BELOW];
    count = below + known[CUT_AT];
  }

  local ulong *left = (local ulong *)shared;
  collect(ARGUMENTS, row, least + (((ulong)1 << shift) - 1), left, cut + CUT_FOUND);
  sort_ranks(left, count);
  for (int i = THREAD; i < KEPT; i += THREADS) store(ARGUMENTS, row, i, PLACE_OF(left[i]));
}
