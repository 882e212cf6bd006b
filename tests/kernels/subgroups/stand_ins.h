/* Sub-groups of any SIZE in plain OpenCL C, with their work-items scattered over the group, as OpenCL allows. They talk
 * through the upper half of a step's local memory, which rows.cl leaves alone. A test adds SPOIL to each result, to
 * show that they are called. */
#define STAND_IN_PLACE ((uint)((get_local_id(0) * 5 + 3) % get_local_size(0)))
#define get_max_sub_group_size() min((uint)SIZE, (uint)get_local_size(0))
#define get_sub_group_id() (STAND_IN_PLACE / SIZE)
#define get_sub_group_local_id() (STAND_IN_PLACE % SIZE)

#define STAND_IN(type, name, joined)                                                                                   \
  static inline __attribute__((overloadable, always_inline)) type name(type a, local uchar *shared) {                  \
    local type *all = (local type *)shared + get_local_size(0);                                                        \
    const uint first = get_sub_group_id() * SIZE;                                                                      \
    all[STAND_IN_PLACE] = a;                                                                                           \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                                      \
    a = all[first];                                                                                                    \
    for (uint i = first + 1; i < first + SIZE && i < get_local_size(0); i++) {                                         \
      const type b = all[i];                                                                                           \
      a = joined;                                                                                                      \
    }                                                                                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                                      \
    return a + SPOIL;                                                                                                  \
  }
STAND_IN(float, stand_in_add, a + b)
STAND_IN(float, stand_in_min, fmin(a, b)) /* which drops a NaN, as a driver's may */
STAND_IN(float, stand_in_max, fmax(a, b))
STAND_IN(int, stand_in_add, a + b)
STAND_IN(int, stand_in_min, min(a, b))
STAND_IN(int, stand_in_max, max(a, b))

#define sub_group_reduce_add(x) stand_in_add(x, shared)
#define sub_group_reduce_min(x) stand_in_min(x, shared)
#define sub_group_reduce_max(x) stand_in_max(x, shared)
#define sub_group_any(x) stand_in_max((int)(x), shared)
