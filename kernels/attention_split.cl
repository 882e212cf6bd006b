/* Attention of a few QUERIES, as in decoding. So many HEADS in a row of the batch have the same KEYS, and a group takes
 * a set of their queries, TOGETHER, so that it reads each key once for them all.
 *
 * PARTS groups share a set's keys, and take BLOCKs of them in turn. A TEAM of work-items has K0 keys of a block, 8
 * columns each, and a softmax of its own. Those are joined, first the teams' in local memory, and then the groups' by
 * the last to arrive, always in one order. A record holds two columns' sums, their greatest score and their total
 * weight.
 *
 * Hooks: load_query(batch, query, column), load_key and load_value(batch, key, column) with 8 lanes, zero past the
 * DEPTH or the WIDTH; score(batch, query, key, dot); seen_keys(batch, query); store(batch, query, column, sum) with 2.
 */

#define TEAMS (THREADS / TEAM)
#define BLOCK (TEAMS * K0)
#define SHARING (HEADS * QUERIES)
#define SETS CEIL_DIV(SHARING, TOGETHER) /* with the same keys */
#define RECORDS (TOGETHER * TEAM * 4)

/* Of a set's r-th query. */
INLINE int place_of(int set, int r) { return set % SETS * TOGETHER + r; }
INLINE int batch_of(int set, int r) {
  return set / SETS * HEADS + WITHIN(place_of(set, r), SHARING, TOGETHER) / QUERIES;
}
INLINE int query_of(int set, int r) { return WITHIN(place_of(set, r), SHARING, TOGETHER) % QUERIES; }

INLINE int key_of(int first, int i) { return first + i * TEAMS + THREAD / TEAM; }

/* The newest key may not be written yet, which does no harm to a prefetch. */
INLINE void begin(PARAMETERS, uint index, local uchar *shared) {
  const int batch = index / PARTS / SETS * HEADS;
  NO_UNROLL
  for (int first = index % PARTS * BLOCK; first < KEYS; first += PARTS * BLOCK) {
    EACH(i, K0) {
      const int key = LESSER(key_of(first, i), KEYS - 1);
      preload_key(ARGUMENTS, batch, key, THREAD % TEAM);
      preload_value(ARGUMENTS, batch, key, THREAD % TEAM);
    }
  }
}

INLINE float dot_in_team(float8 query, float8 key) {
  const float4 four = query.lo * key.lo + query.hi * key.hi;
  float sum = four.x + four.y + (four.z + four.w);
  UNROLL
  for (int distance = TEAM / 2; distance; distance /= 2) sum += as_float(exchange(as_uint(sum), distance));
  return sum;
}

/* A query may take much to compute, as with a rotation, so each team computes one for all. They lie behind the records.
 */
INLINE void load_queries(PARAMETERS, int set, float8 *queries, local uchar *shared) {
#if TOGETHER > 1
  local float8 *all = (local float8 *)((local float4 *)shared + TEAMS * RECORDS);
  const int own = LESSER(THREAD / TEAM, TOGETHER - 1);
  const float8 query = load_query(ARGUMENTS, batch_of(set, own), query_of(set, own), THREAD % TEAM);
  if (THREAD < TOGETHER * TEAM) all[THREAD] = query;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(r, TOGETHER) queries[r] = all[r * TEAM + THREAD % TEAM];
#else
  queries[0] = load_query(ARGUMENTS, batch_of(set, 0), query_of(set, 0), THREAD % TEAM);
#endif
}

/* A key past the last is a copy of that one, with no value and no weight. */
INLINE void load_block(PARAMETERS, int set, int first, float8 *keys, float8 *values) {
  const int batch = set / SETS * HEADS;
  EACH(i, K0) keys[i] = load_key(ARGUMENTS, batch, LESSER(key_of(first, i), KEYS - 1), THREAD % TEAM);
  EACH(i, K0) {
    values[i] = 0;
    if (key_of(first, i) < KEYS) values[i] = load_value(ARGUMENTS, batch, key_of(first, i), THREAD % TEAM);
  }
}

INLINE void add_block(PARAMETERS, int set, int first, const float8 *keys, const float8 *values, const float8 *queries,
                      float8 *out, float *most, float *totals) {
  float weights[TOGETHER][K0];
  EACH(i, K0) EACH(r, TOGETHER) {
    const int key = key_of(first, i);
    const float dot = dot_in_team(queries[r], keys[i]);
    const float scored = score(ARGUMENTS, batch_of(set, r), query_of(set, r), LESSER(key, KEYS - 1), dot);
    weights[r][i] = key < KEYS ? scored : -INFINITY;
  }
  EACH(r, TOGETHER) {
    const float before = most[r];
    EACH(i, K0) most[r] = __builtin_fmaxf(most[r], weights[r][i]);
    const float scale = exp_1(before - most[r]);
    totals[r] *= scale;
    out[r] *= scale;
    EACH(i, K0) totals[r] += weights[r][i] = exp_1(weights[r][i] - most[r]);
  }
  EACH(i, K0) EACH(r, TOGETHER) out[r] += weights[r][i] * values[i];
}

/* ---- Joining softmaxes ---- */

#define NO_RECORD (float4)(0, 0, -FLT_MAX, 0) /* not -infinity, which a masked score cannot be measured from */

INLINE float4 join(float4 joined, const float4 *records, int count) {
  float most = joined.z;
  EACH(i, count) most = __builtin_fmaxf(most, records[i].z);
  joined *= exp_1(joined.z - most);
  EACH(i, count) joined += records[i] * exp_1(records[i].z - most);
  return (float4)(joined.xy, most, joined.w);
}

/* A record's number counts queries, then pairs within 8 columns, then a team's work-items, which spares the banks. */
INLINE local float4 *team_record(local uchar *shared, int team, int record) {
  return (local float4 *)shared + (record / TEAM * TEAMS + team) * TEAM + record % TEAM;
}

INLINE float4 join_teams(local uchar *shared, int record) {
  float4 joined = NO_RECORD, records[LESSER(TEAMS, 16)];
  NO_UNROLL
  for (int first = 0; first < TEAMS; first += 16) {
    EACH(i, LESSER(TEAMS, 16)) records[i] = *team_record(shared, first + i, record);
    joined = join(joined, records, LESSER(TEAMS, 16));
  }
  return joined;
}

INLINE void store_record(PARAMETERS, int set, int record, float4 joined) {
  const int r = record / (4 * TEAM), column = record % TEAM * 4 + record / TEAM % 4;
  if (place_of(set, r) >= SHARING || 2 * column >= WIDTH) return;
  const float2 sum = NAN_IS_0 && !(joined.w > 0) ? (float2)0 : joined.xy * divide_1(1, joined.w);
  store(ARGUMENTS, batch_of(set, r), query_of(set, r), column, sum);
}

#define EACH_RECORD                                                                                                    \
  NO_UNROLL                                                                                                            \
  for (uint record = THREAD; record < RECORDS; record += THREADS)

#if MOST_PARTS > 1
INLINE void join_parts(PARAMETERS, int set, int part, local uchar *shared) {
  global float4 *partials = (global float4 *)PARTIALS + set * MOST_PARTS * RECORDS;
  EACH_RECORD partials[part * RECORDS + record] = join_teams(shared, record);
  if (!arrives_last(ARRIVALS + set, PARTS)) return;
  EACH_RECORD {
    float4 joined = NO_RECORD, records[JOINED_AT_ONCE];
    NO_UNROLL
    for (int first = 0; first < PARTS; first += JOINED_AT_ONCE) {
      const global float4 *from = partials + first * RECORDS + record;
      EACH(i, JOINED_AT_ONCE) {
        records[i] = NO_RECORD;
        if (first + i < PARTS) records[i] = as_float4(load_fresh(from + i * RECORDS));
      }
      joined = join(joined, records, JOINED_AT_ONCE);
    }
    store_record(ARGUMENTS, set, record, joined);
  }
}
#endif

INLINE void tile(PARAMETERS, uint index, local uchar *shared) {
  const int set = index / PARTS, part = index % PARTS;
  float8 queries[TOGETHER], out[TOGETHER];
  float most[TOGETHER], totals[TOGETHER];
  EACH(r, TOGETHER) out[r] = 0, most[r] = -FLT_MAX, totals[r] = 0;
  if (KEYS > 0) {
    /* The first block waits neither for the queries nor to learn whether it is seen. */
    int first = part * BLOCK, seen = 0;
    float8 keys[K0], values[K0];
    load_block(ARGUMENTS, set, first, keys, values);
    EACH(r, TOGETHER) seen = max(seen, seen_keys(ARGUMENTS, batch_of(set, r), query_of(set, r)));
    load_queries(ARGUMENTS, set, queries, shared);
    NO_UNROLL
    while (true) {
      add_block(ARGUMENTS, set, first, keys, values, queries, out, most, totals);
      first += PARTS * BLOCK;
      if (first >= seen) break;
      load_block(ARGUMENTS, set, first, keys, values);
    }
  }

  EACH(r, TOGETHER) {
    LANES_OF(float, 8, sums, out[r]);
    EACH(j, 4) {
      const int record = (r * 4 + j) * TEAM + THREAD % TEAM;
      *team_record(shared, THREAD / TEAM, record) = (float4)(sums[2 * j], sums[2 * j + 1], most[r], totals[r]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#if MOST_PARTS > 1
  if (PARTS > 1) {
    join_parts(ARGUMENTS, set, part, shared);
    return;
  }
#endif
  EACH_RECORD store_record(ARGUMENTS, set, record, join_teams(shared, record));
}
