/* The algorithm of attention.cl with wgmma, in halves. A group owns GROUP_QUERIES, 64 for each warpgroup. BLOCK of the
 * KEYS, with their values, lie in each of STAGES, of STAGE_BYTES, in local memory.
 *
 * A query or a key is D_PIECES of 16 bytes, and a value W_PIECES. Each matrix lies as panels of 8 pieces a row, which
 * are permuted by the row's number as in tensor_blocks.cl. The weights reach the second product in registers.
 *
 * SPLIT groups share the keys of the same queries.
 *
 * The hooks are those of attention_tensor.cl. */

#define PANEL_BYTES(rows) ((rows)*128)
#define VALUES_AT (CEIL_DIV(D_PIECES, 8) * PANEL_BYTES(BLOCK))

#define FETCH(load, to, first, rows, total, pieces)                                                                    \
  EACH(i, CEIL_DIV(rows *pieces, THREADS)) {                                                                           \
    const uint v = i * THREADS + THREAD, row = v / pieces, piece = v % pieces;                                         \
    local uchar *place = to + piece / 8 * PANEL_BYTES(rows) + row * 128 + (piece ^ row) % 8 * 16;                      \
    if (rows * pieces % THREADS == 0 || row < rows)                                                                    \
      load(ARGUMENTS, batch, WITHIN(first + row, total, rows), piece, place);                                          \
  }

INLINE void fetch_keys(PARAMETERS, local uchar *stage, int batch, int key) {
  FETCH(load_key, stage, key, BLOCK, KEYS, D_PIECES)
  FETCH(load_value, stage + VALUES_AT, key, BLOCK, KEYS, W_PIECES)
  END_COPIES();
}

#define EXPANDED(macro, ...) macro(__VA_ARGS__)

/* A descriptor counts 16 bytes. The first product replaces the sums, and the others add to them. */
INLINE void multiply_keys(float *s, const local uchar *queries, const local uchar *keys) {
  WGMMA_BEGIN();
  EACH(d, D_PIECES / 2) {
    ulong rows = wgmma_descriptor(queries) + d / 4 * PANEL_BYTES(GROUP_QUERIES) / 16 + d % 4 * 2;
    ulong columns = wgmma_descriptor(keys) + d / 4 * PANEL_BYTES(BLOCK) / 16 + d % 4 * 2;
    if (d)
      WGMMA_HALVES(BLOCK, s, rows, columns);
    else
      EXPANDED(WGMMA_N, BLOCK, "k16.f32.f16.f16", "0, 1, 1, 0, 0", "+f", s, rows, columns);
  }
  WGMMA_END();
  WGMMA_AWAIT(0);
  EACH(i, BLOCK / 2) KEEP("+f", s[i]);
}

/* c[64 x n] += p[64 x 16] * b[16 x n], where b lies with n fastest. p is in the operands that follow the sums. */
#define WGMMA_WEIGHTS(n, p_operands, c, p, b)                                                                          \
  ASM("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" SUMS_##n "}, {%1, " p_operands "}, %0, 1, 1, 1, 1;"   \
      : "+l"(b), "+r"(p[0]), OPERANDS_##n("+f", c), "+r"(p[1]), "+r"(p[2]), "+r"(p[3]))

INLINE void multiply_values(float *out, float s[][4], const local uchar *values) {
  uint p[BLOCK / 16][4];
  EACH(j, BLOCK / 16) pack_weights(p[j], s, j);
  EACH(j, BLOCK / 16) EACH(i, 4) KEEP("+r", p[j][i]);
  EACH(i, 4 * W_PIECES) KEEP("+f", out[i]);
  WGMMA_BEGIN();
  EACH(j, BLOCK / 16) EACH(panel, CEIL_DIV(W_PIECES, 8)) {
    ulong rows = wgmma_descriptor(values) + (panel * PANEL_BYTES(BLOCK) + j * PANEL_BYTES(16)) / 16;
    if (panel < W_PIECES / 8)
      WGMMA_WEIGHTS(64, "%34, %35, %36", out + panel * 32, p[j], rows);
    else
      WGMMA_WEIGHTS(32, "%18, %19, %20", out + panel * 32, p[j], rows);
  }
  WGMMA_END();
  WGMMA_AWAIT(0);
  EACH(i, 4 * W_PIECES) KEEP("+f", out[i]);
}

/* As gather_parts() of split_k.cl, but that each part is weighed by its greatest score. */
INLINE bool join_parts(PARAMETERS, float out[][4], float *most, float *totals, int tile, int part) {
#if SPLIT > 1
  const int pitch = (W_PIECES + 1) * THREADS;
  global float4 *parts = (global float4 *)PARTIALS + tile * SPLIT * pitch + THREAD;
  parts[part * pitch] = (float4)(most[0], most[1], totals[0], totals[1]);
  EACH(j, W_PIECES) parts[part * pitch + (j + 1) * THREADS] = (float4)(ELEMENTS(4, out[j]));
  if (!arrives_last(ARRIVALS + tile, SPLIT)) return false;

  float4 rows[SPLIT];
  float2 greatest = -FLT_MAX, total = 0;
  EACH(i, SPLIT) rows[i] = as_float4(load_fresh(parts + i * pitch));
  EACH(i, SPLIT) greatest = max_2(greatest, rows[i].lo);
  EACH(i, SPLIT) rows[i].lo = exp_2(rows[i].lo - greatest);
  EACH(i, SPLIT) total += rows[i].lo * rows[i].hi;
  UNPACK_2(totals, total);
  EACH(j, W_PIECES) {
    float4 sum = 0;
    EACH(i, SPLIT) sum += rows[i].xxyy * as_float4(load_fresh(parts + i * pitch + (j + 1) * THREADS));
    UNPACK_4(out[j], sum);
  }
#endif
  return true;
}

INLINE void tile(PARAMETERS, int index, local uchar *shared) {
  const int whole = index / SPLIT, part = index % SPLIT;
  const int2 origin = place_of_tile(whole SIZE_ARGUMENTS);
  const int batch = origin.x, top = origin.y;
  const int query = top + THREAD / 32 * 16 + THREAD % 32 / 4;
  local uchar *queries = shared + (-local_address(shared) & (SWIZZLE_BYTES - 1));
  local uchar *stages = queries + CEIL_DIV(D_PIECES, 8) * PANEL_BYTES(GROUP_QUERIES);
  float out[W_PIECES][4], most[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {0, 0};
  EACH(j, W_PIECES) EACH(e, 4) out[j][e] = 0;
  const int seen = seen_keys(ARGUMENTS, batch, LESSER(top + GROUP_QUERIES, QUERIES) - 1);
  const int open = open_keys(ARGUMENTS, batch, top);
  if (!part || part * BLOCK < seen) fetch_keys(ARGUMENTS, stages, batch, part * BLOCK);
  FETCH(load_query, queries, top, GROUP_QUERIES, QUERIES, D_PIECES) /* last, as it may have to wait for what it reads */
  END_COPIES();
  NO_UNROLL
  for (int turn = 0, block = part; block < CEIL_DIV(seen, BLOCK); turn++, block += SPLIT) {
    const local uchar *stage = stages + (turn & 1) * STAGE_BYTES;
    AWAIT_COPIES(0);
    WGMMA_PUBLISH();
    barrier(CLK_LOCAL_MEM_FENCE);
    if ((block + SPLIT) * BLOCK < seen)
      fetch_keys(ARGUMENTS, stages + (~turn & 1) * STAGE_BYTES, batch, (block + SPLIT) * BLOCK);
    float s[BLOCK / 8][4];
    multiply_keys(s[0], queries + THREAD / 128 * PANEL_BYTES(64), stage);
    weigh(ARGUMENTS, s, out, most, totals, batch, query, block * BLOCK, open);
    multiply_values(out[0], s, stage + VALUES_AT);
  }
  if (SPLIT > 1) AWAIT_COPIES(0); /* of the queries, where this part has no keys */
  if (join_parts(ARGUMENTS, out, most, totals, whole, part)) store_rows(ARGUMENTS, out, totals, batch, query);
}
