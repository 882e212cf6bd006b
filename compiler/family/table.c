/* All that apply to a step compete. The order only decides which of them names its config id, so a new family goes
 * after the others of its kind, or released tuning files would stop matching. */
#include "family/family.h"

#define FAMILIES(X)                                                                                                    \
  X(map)                                                                                                               \
  X(transpose)                                                                                                         \
  X(window)                                                                                                            \
  X(rows)                                                                                                              \
  X(gemm_registers)                                                                                                    \
  X(gemm_bytes)                                                                                                        \
  X(gemm_fields)                                                                                                       \
  X(gemm_blocks)                                                                                                       \
  X(gemm_row)                                                                                                          \
  X(winograd)                                                                                                          \
  X(gemm_tensor)                                                                                                       \
  X(gemm_local)                                                                                                        \
  X(gemm_private)                                                                                                      \
  X(gemm_persistent)                                                                                                   \
  X(gemm_grouped)                                                                                                      \
  X(gemm_halo)                                                                                                         \
  X(gemm_stream)                                                                                                       \
  X(attention_tensor)                                                                                                  \
  X(attention)                                                                                                         \
  X(attention_wgmma)                                                                                                   \
  X(attention_split)                                                                                                   \
  X(scan)                                                                                                              \
  X(scan_lanes)                                                                                                        \
  X(heap)                                                                                                              \
  X(sort)                                                                                                              \
  X(insertion)                                                                                                         \
  X(radix_select)                                                                                                      \
  X(scatter)                                                                                                           \
  X(suppress)

#define DECLARE(name) extern const Family name##_family;
FAMILIES(DECLARE)

#define ROW(name) &name##_family,
const Family *const families[] = {FAMILIES(ROW) NULL};
