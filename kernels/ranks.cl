/* For templates that pick a row's first elements. A rank is an element's key and then its place, so no two are equal,
 * and the least comes first.
 *
 * Hook: load_keys(row, column), with LANES lanes. */

INLINE void load_ranks(PARAMETERS, int row, int column, ulong *ranks) {
  const Keys loaded = load_keys(ARGUMENTS, row, column);
  LANES_OF(int, LANES, keys, loaded);
  EACH(lane, LANES) ranks[lane] = (ulong)((uint)keys[lane] ^ 0x80000000) << 32 | (uint)(column * LANES + lane);
}

#define PLACE_OF(rank) (int)(uint)(rank)
