/* The arithmetic of register_tiles.cl in a CPU's float units. Bytes are multiplied as floats too, in which 256 products
 * add up exactly, and are totalled as integers. */

INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return a * b + sum; }

INLINE Vector read_panel(const global uchar *panel, ptrdiff_t place) { return ((const global Vector *)panel)[place]; }
