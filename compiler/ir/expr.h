/* Expressions: one typed DAG for values and indices. Nodes are immutable and interned, so equal expressions are the
 * same pointer, and the constructors simplify as they build. No float is rewritten in a way that changes its value.
 *
 * Values of type float16 do not exist: a load from such a tensor gives float32, and a store rounds. */
#ifndef IR_EXPR_H
#define IR_EXPR_H

#include "base/containers.h"
#include "ir/slots.h"

/* What passes may ask of an operator. The order of the operators means nothing. */
typedef enum {
  TRAIT_COMMUTES = 1 << 0,
  TRAIT_COMPARES = 1 << 1,   /* gives a bool */
  TRAIT_ROUNDS = 1 << 2,     /* to a whole number of the same type */
  TRAIT_REPEATABLE = 1 << 3, /* gives the same bits wherever it is computed, as a * b + c need not */
  TRAIT_PERIODIC = 1 << 4,   /* so a large operand needs all its digits */
  TRAIT_SATURATES = 1 << 5,  /* turns a mask's huge negative number into an ordinary one */
} Trait;

/* X(enum, name, operands, cost in simple instructions, traits).
 * - Both operands of a binary operator have one type. Sized integers wrap.
 * - DIV and REM truncate, as in C (REM is fmod on floats), and an integer over 0 gives 0. FLOORDIV and FLOORMOD are
 *   for indices, by a positive constant. SIZE_DIV and SIZE_MOD are the same by a size, where one below 1 counts as 1.
 * - A kernel's float32 DIV and SQRT may be 3 ulp off. EXACT_DIV and EXACT_SQRT are correctly rounded.
 * - MIN and MAX return NaN when either operand is NaN. ROUND takes ties to even. POW is for floats.
 * - AND, OR, XOR and NOT are logical on bool and bitwise on integers. A shift by the type's width or more gives 0, or
 *   the sign.
 * - CAST from a float to an integer truncates, and what it gives out of range is undefined, as in ONNX. */
#define OPS(X)                                                                                                         \
  X(CONST, "const", 0, 0, TRAIT_REPEATABLE)                                                                            \
  X(VAR, "var", 0, 0, TRAIT_REPEATABLE)                                                                                \
  X(DIM, "dim", 0, 0, TRAIT_REPEATABLE)                                                                                \
  X(TURN, "turn", 0, 0, TRAIT_REPEATABLE)                                                                              \
  X(COUNT, "count", 0, 0, TRAIT_REPEATABLE)                                                                            \
  X(LOAD, "load", 0, 1, TRAIT_REPEATABLE)                                                                              \
  X(CAST, "cast", 1, 1, TRAIT_REPEATABLE)                                                                              \
  X(BITCAST, "bitcast", 1, 0, TRAIT_REPEATABLE)                                                                        \
  X(ROUND_HALF, "round_half", 1, 2, TRAIT_REPEATABLE)                                                                  \
  X(NEG, "neg", 1, 1, TRAIT_REPEATABLE)                                                                                \
  X(NOT, "not", 1, 1, TRAIT_REPEATABLE)                                                                                \
  X(ABS, "abs", 1, 1, TRAIT_REPEATABLE)                                                                                \
  X(FLOOR, "floor", 1, 1, TRAIT_ROUNDS | TRAIT_REPEATABLE)                                                             \
  X(CEIL, "ceil", 1, 1, TRAIT_ROUNDS | TRAIT_REPEATABLE)                                                               \
  X(ROUND, "rint", 1, 1, TRAIT_ROUNDS | TRAIT_REPEATABLE)                                                              \
  X(SQRT, "sqrt", 1, 4, 0)                                                                                             \
  X(EXACT_SQRT, "exact_sqrt", 1, 4, 0)                                                                                 \
  X(EXP, "exp", 1, 10, TRAIT_SATURATES)                                                                                \
  X(EXPM1, "expm1", 1, 16, 0)                                                                                          \
  X(LOG, "log", 1, 16, 0)                                                                                              \
  X(LOG1P, "log1p", 1, 16, 0)                                                                                          \
  X(ERF, "erf", 1, 16, TRAIT_SATURATES)                                                                                \
  X(SIN, "sin", 1, 16, TRAIT_PERIODIC)                                                                                 \
  X(COS, "cos", 1, 16, TRAIT_PERIODIC)                                                                                 \
  X(TAN, "tan", 1, 16, TRAIT_PERIODIC)                                                                                 \
  X(ASIN, "asin", 1, 16, 0)                                                                                            \
  X(ACOS, "acos", 1, 16, 0)                                                                                            \
  X(ATAN, "atan", 1, 16, 0)                                                                                            \
  X(SINH, "sinh", 1, 16, 0)                                                                                            \
  X(COSH, "cosh", 1, 16, 0)                                                                                            \
  X(TANH, "tanh", 1, 16, TRAIT_SATURATES)                                                                              \
  X(ASINH, "asinh", 1, 16, 0)                                                                                          \
  X(ACOSH, "acosh", 1, 16, 0)                                                                                          \
  X(ATANH, "atanh", 1, 16, 0)                                                                                          \
  X(ADD, "add", 2, 1, TRAIT_COMMUTES)                                                                                  \
  X(SUB, "sub", 2, 1, 0)                                                                                               \
  X(MUL, "mul", 2, 1, TRAIT_COMMUTES)                                                                                  \
  X(DIV, "div", 2, 4, 0)                                                                                               \
  X(EXACT_DIV, "exact_div", 2, 4, 0)                                                                                   \
  X(REM, "rem", 2, 16, 0)                                                                                              \
  X(FLOORDIV, "floordiv", 2, 2, 0)                                                                                     \
  X(FLOORMOD, "floormod", 2, 2, 0)                                                                                     \
  X(SIZE_DIV, "size_div", 2, 3, 0)                                                                                     \
  X(SIZE_MOD, "size_mod", 2, 4, 0)                                                                                     \
  X(POW, "pow", 2, 32, 0)                                                                                              \
  X(MIN, "min", 2, 1, TRAIT_COMMUTES | TRAIT_REPEATABLE)                                                               \
  X(MAX, "max", 2, 1, TRAIT_COMMUTES | TRAIT_REPEATABLE)                                                               \
  X(AND, "and", 2, 1, TRAIT_COMMUTES)                                                                                  \
  X(OR, "or", 2, 1, TRAIT_COMMUTES)                                                                                    \
  X(XOR, "xor", 2, 1, TRAIT_COMMUTES)                                                                                  \
  X(SHL, "shl", 2, 1, 0)                                                                                               \
  X(SHR, "shr", 2, 1, 0)                                                                                               \
  X(LT, "lt", 2, 1, TRAIT_COMPARES)                                                                                    \
  X(LE, "le", 2, 1, TRAIT_COMPARES)                                                                                    \
  X(EQ, "eq", 2, 1, TRAIT_COMMUTES | TRAIT_COMPARES)                                                                   \
  X(NE, "ne", 2, 1, TRAIT_COMMUTES | TRAIT_COMPARES)                                                                   \
  X(SELECT, "select", 3, 1, TRAIT_REPEATABLE)

typedef enum {
#define X(id, name, operands, cost, traits) OP_##id,
  OPS(X)
#undef X
} Op;

const char *op_name(Op op);
int op_cost(Op op);
bool op_has(Op op, Trait trait);

typedef struct Graph Graph;
typedef struct Tensor Tensor;
typedef struct Region Region;
typedef const struct ExprNode *Expr;

/* A float is held in f, rounded to its type; every other type in i, a uint64 as its bits. */
typedef union {
  int64_t i;
  double f;
} Scalar;

/* The planner weighs its choices at a few rising values of the dimensions, of which three have names. */
enum { SAMPLE_SMALL = 1, SAMPLE_MIDDLE = 3, SAMPLE_LARGEST = 6, SIZE_SAMPLES };

/* The three at which tilings are weighed. The usual one also decides what is short enough for a chain. */
typedef struct {
  int small, usual, large;
} WeighedSamples;

struct ExprNode {
  Graph *graph;
  Op op;
  Type type;
  int id;         /* in order of creation, so greater than its operands' */
  int count;      /* of args */
  Slots vars;     /* those of the variables that it depends on */
  bool loads;     /* whether there is a load in it */
  bool ranged;    /* whether there is a dimension or a count in it, or a variable with a limit */
  bool counted;   /* whether there is a count in it; see ir/counts.h */
  bool is_size;   /* an index or a bool that follows from dimensions and counts alone; see ir/sizes.h */
  bool has_turn;  /* whether the turn of a loop is in it; that counts as a ranged size, but only kernels know it */
  int64_t lo, hi; /* an index's range, inclusive */
  Expr limit;     /* of a variable over a ranged axis: the size that it stays below */
  int64_t samples[SIZE_SAMPLES]; /* of a size: its value at each */
  union {
    Scalar value;   /* CONST */
    int64_t slot;   /* VAR. DIM, COUNT: its place in graph->dimensions or graph->counts. */
    Region *region; /* TURN */
    Tensor *tensor; /* LOAD: args are its coordinates, then its guard */
  };
  Expr arg[];
};

/* One expression for each axis of a tensor. */
typedef struct {
  int rank;
  Expr at[MAX_RANK];
} Coords;

static inline Type value_type(Type element) { return element == TYPE_F16 ? TYPE_F32 : element; }

Expr ex_scalar(Graph *graph, Type type, Scalar value);
Expr ex_index(Graph *graph, int64_t value);
Expr ex_bool(Graph *graph, bool value);
Expr ex_number(Graph *graph, Type type, double value);
Expr ex_like(Expr other, double value);           /* a constant of other's type */
Expr ex_lowest(Graph *graph, Type type);          /* -infinity for floats */
Expr ex_highest(Graph *graph, Type type);         /* infinity for floats */
Expr ex_identity(Graph *graph, Op op, Type type); /* of ADD, MUL, MIN or MAX */

Expr ex_var(Graph *graph, int slot, int64_t extent); /* an index from 0 to extent - 1 */
Expr ex_var_below(int slot, Expr size);              /* the same for a size */
Expr ex_value(Graph *graph, int slot, Type type);    /* a value that a kernel supplies, such as its sum */

/* Coordinates must lie inside the tensor wherever the guard holds; elsewhere nothing is read and the value is 0. A
 * select does not guard: both its branches are computed. */
Expr ex_load(Tensor *tensor, Coords at);
Expr ex_load_if(Expr guard, Tensor *tensor, Coords at);

/* To TYPE_F16 it rounds and gives a float32. To TYPE_INDEX it saturates at ±2^40, so data cannot overflow an index. */
Expr ex_cast(Expr x, Type type);
Expr ex_bitcast(Expr x, Type type); /* between a float32 or float64 and an integer of its size */
Expr ex_unary(Op op, Expr x);
Expr ex_binary(Op op, Expr a, Expr b);
Expr ex_select(Expr condition, Expr then, Expr otherwise);
Expr ex_rebuild(Expr e, const Expr *args); /* e's operator on other operands */

static inline Expr ex_add(Expr a, Expr b) { return ex_binary(OP_ADD, a, b); }
static inline Expr ex_sub(Expr a, Expr b) { return ex_binary(OP_SUB, a, b); }
static inline Expr ex_mul(Expr a, Expr b) { return ex_binary(OP_MUL, a, b); }
static inline Expr ex_div(Expr a, Expr b) { return ex_binary(OP_DIV, a, b); }
static inline Expr ex_min(Expr a, Expr b) { return ex_binary(OP_MIN, a, b); }
static inline Expr ex_max(Expr a, Expr b) { return ex_binary(OP_MAX, a, b); }
static inline Expr ex_and(Expr a, Expr b) { return ex_binary(OP_AND, a, b); }
static inline Expr ex_or(Expr a, Expr b) { return ex_binary(OP_OR, a, b); }
static inline Expr ex_lt(Expr a, Expr b) { return ex_binary(OP_LT, a, b); }
static inline Expr ex_le(Expr a, Expr b) { return ex_binary(OP_LE, a, b); }
static inline Expr ex_eq(Expr a, Expr b) { return ex_binary(OP_EQ, a, b); }
static inline Expr ex_ne(Expr a, Expr b) { return ex_binary(OP_NE, a, b); }
static inline Expr ex_not(Expr x) { return ex_unary(OP_NOT, x); }

/* Index arithmetic with a constant. */
static inline Expr ix_add(Expr x, int64_t c) { return ex_add(x, ex_index(x->graph, c)); }
static inline Expr ix_mul(Expr x, int64_t c) { return ex_mul(x, ex_index(x->graph, c)); }
static inline Expr ix_div(Expr x, int64_t c) { return ex_binary(OP_FLOORDIV, x, ex_index(x->graph, c)); }
static inline Expr ix_mod(Expr x, int64_t c) { return ex_binary(OP_FLOORMOD, x, ex_index(x->graph, c)); }
static inline Expr ix_below(Expr x, int64_t c) { return ex_lt(x, ex_index(x->graph, c)); }
Expr ix_inside(Expr x, Expr size);                  /* 0 <= x < size */
Expr ix_within(Expr x, int64_t start, int64_t end); /* start <= x < end */
Expr ix_clamp(Expr x, int64_t lowest, int64_t highest);

/* The variables in slots first_slot, first_slot + 1, ... that run over a shape. */
Coords coords_of(Graph *graph, const Shape *shape, int first_slot);
Expr coords_flatten(Graph *graph, Coords at, const Shape *shape); /* the row-major position, at the real sizes */
Coords coords_unflatten(Expr position, const Shape *shape);

static inline bool ex_is_const(Expr e) { return e->op == OP_CONST; }
bool ex_is(Expr e, double value); /* whether it is that constant; -0 is not 0 */
Coords load_coords(Expr load);
static inline Expr load_guard(Expr load) { return load->arg[load->count - 1]; }

#endif
