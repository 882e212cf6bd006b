/* Numbers as int32 that sort as they do. */
#ifndef IR_SORT_KEY_H
#define IR_SORT_KEY_H

#include "ir/expr.h"

/* Whether sort_key() gives an int32, or something that one can hold. */
static inline bool has_sort_key(Type type) { return type_size(type) < 4 || type == TYPE_F32 || type == TYPE_I32; }

/* An int32 in the order of the floats, with NaN last and both zeros equal; or the value itself if it is no float. */
Expr sort_key(Expr x);

#endif
