/* The arithmetic of a GPU's GEMMs: one term of A times 4 of a row of B, added to a Vector of sums.
 *
 * Where DOT names one of the dot_ functions the factors are bytes, and a term is a word with four of K. */

#ifdef DOT
/* A word for each of 4 columns, from 4 rows of them. */
INLINE int4 pack_columns(int4 a, int4 b, int4 c, int4 d) {
  return (a & 255) | (b & 255) << 8 | (c & 255) << 16 | d << 24;
}

INLINE int4 multiply_add(int a, int4 b, int4 c) {
  return (int4)(DOT(a, b.x, c.x), DOT(a, b.y, c.y), DOT(a, b.z, c.z), DOT(a, b.w, c.w));
}
#else
INLINE Vector multiply_add(Number a, Vector b, Vector c) { return a * b + c; }
#endif
