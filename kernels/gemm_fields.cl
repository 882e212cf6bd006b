/* The arithmetic of register_tiles.cl on a weight whose WORDS hold FIELDS of K each, of BITS that count from 0 once
 * FLIP is xor-ed into their byte. A panel is PANEL_WORDS rows of NV vectors of words.
 *
 * Hooks: load_scale(n, word) and load_zero(n, word), with LANES along N. */

INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return a * b + sum; }

/* For vector x of the panel that starts at vector n. The fields of a word share all but the last line. */
INLINE Vector load_field(PARAMETERS, int n, int x, int word, int field) {
  const global Words *words = (const global Words *)WORDS + ((ptrdiff_t)n * PANEL_WORDS + (ptrdiff_t)word * NV + x);
  if (field == 0) PREFETCH((const global uchar *)words + AHEAD_BYTES);
  const int column = WITHIN(n + x, CEIL_DIV(N, LANES), NV);
  const Vector scale = load_scale(ARGUMENTS, column, word), offset = -load_zero(ARGUMENTS, column, word) * scale;
  return TO_FLOATS((*words ^ (int)(FLIP * 0x01010101u)) >> field * BITS & ((1 << BITS) - 1)) * scale + offset;
}
