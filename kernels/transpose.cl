/* Element-wise work that reads along one side of a matrix and writes along the other: for each of a batch, ROWS x
 * COLUMNS results, whose operands lie column by column. A group takes a block of HEIGHT x WIDTH through local memory,
 * where its columns are PITCH apart.
 *
 * Hooks: load(batch, row, column) with LOAD_LANES down a column; store(batch, row, column, loaded) with STORE_LANES
 * along a row. Both divide their sides. */

#define DOWN CEIL_DIV(ROWS, HEIGHT)
#define ACROSS CEIL_DIV(COLUMNS, WIDTH)

/* Past the matrix it loads the last row or column again, since a branch would keep the loads apart. */
INLINE void load_block(PARAMETERS, int batch, int top, int left, local Number *block) {
  const int height = HEIGHT / LOAD_LANES, count = WIDTH * height;
  EACH(i, CEIL_DIV(count, THREADS)) {
    const uint item = i * THREADS + THREAD;
    const int x = LESSER(item / height, WIDTH - 1), y = item % height;
    const Loaded loaded = load(ARGUMENTS, batch, WITHIN(top / LOAD_LANES + y, ROWS / LOAD_LANES, height),
                               WITHIN(left + x, COLUMNS, WIDTH));
    LANES_OF(Number, LOAD_LANES, lanes, loaded);
    if (count % THREADS == 0 || item < count)
      EACH(lane, LOAD_LANES) block[x * PITCH + y * LOAD_LANES + lane] = lanes[lane];
  }
}

INLINE void store_block(PARAMETERS, int batch, int top, int left, const local Number *block) {
  const int width = WIDTH / STORE_LANES, count = HEIGHT * width;
  EACH(i, CEIL_DIV(count, THREADS)) {
    const uint item = i * THREADS + THREAD;
    const int y = item / width, x = item % width, column = left / STORE_LANES + x;
    if (count % THREADS && item >= count) continue;
    if ((ROWS % HEIGHT && top + y >= ROWS) || (COLUMNS % WIDTH && column >= COLUMNS / STORE_LANES)) continue;
    NEW_LANES(Number, STORE_LANES, lanes);
    EACH(lane, STORE_LANES) lanes[lane] = block[(x * STORE_LANES + lane) * PITCH + y];
    store(ARGUMENTS, batch, top + y, column, (Stored)(ELEMENTS(STORE_LANES, lanes)));
  }
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int batch = index / (DOWN * ACROSS), top = index / ACROSS % DOWN * HEIGHT, left = index % ACROSS * WIDTH;
  load_block(ARGUMENTS, batch, top, left, (local Number *)shared);
  barrier(CLK_LOCAL_MEM_FENCE);
  store_block(ARGUMENTS, batch, top, left, (local Number *)shared);
}
