/* The tensor graph. A tensor defines each of its elements from its coordinates: the variables
 * coords_of(graph, &shape, 0). Axes that are summed or searched, `inner`, take the slots after those.
 *
 * A tensor that depends on no input and no ranged size (ir/sizes.h) is constant; ir/eval.h computes it when somebody
 * asks. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/expr.h"

typedef enum {
  TENSOR_INPUT,
  TENSOR_DATA,
  TENSOR_MAP,
  TENSOR_REDUCE,
  TENSOR_CONTRACT,
  TENSOR_SCAN,
  TENSOR_SORT,
  TENSOR_SCATTER,
  TENSOR_SUPPRESS,
  TENSOR_ATTENTION, /* found by rewrite/attention.c */
  TENSOR_STORE,     /* what a region has written; see ir/region.h */
  TENSOR_CARRIED,   /* a store, as a turn of that region finds it */
  TENSOR_MEMORY,    /* a buffer, as one axis that the steps' hooks load from */
} TensorKind;

/* A branch of an If whose condition holds for a whole run. Its tensors are computed, and its demands count, only if it
 * is taken, so a load of one from outside has a guard. */
typedef struct Branch {
  const struct Branch *outer; /* or NULL */
  Expr taken;                 /* a relation of sizes, which includes the outer one's */
} Branch;

/* The model's node that a tensor was lowered from. Its strings are for messages and never reach kernel text. */
typedef struct {
  const char *node; /* its name, or else its first output's */
  const char *op;   /* from the operator table, so safe in an identifier */
  bool keep_fp32;
  const Branch *branch; /* or NULL */
} Origin;

/* In place of an operator that combines an old value with a new one: keep the new one. */
#define COMBINE_REPLACE OP_SELECT

/* A tensor's place in a concatenation whose parts are written straight into it, in a state, or in a store; see
 * rewrite/concatenations.c, ops/state.c and ir/region.h. */
typedef struct {
  Tensor *whole; /* NULL for most tensors */
  int axis;
  int64_t offset;
  bool is_part; /* else it is a concatenation of parts, which nothing need compute */

  /* In a state or a store. */
  Expr place, inside; /* unless NULL: where along the axis the element at its coordinates lies, and whether it does */
  bool comes_last;    /* it replaces values that other steps read */
} Home;

/* How a map is an older tensor with a part put into it, as a cache is with its new rows. Past both, it holds nothing
 * that matters. ops/state.c can then write just the part. */
typedef struct {
  Tensor *base, *part;
  int axis;
  Expr place; /* along the axis, of the element at the part's coordinates */
} Splice;

enum { MOST_BYTE_BLOCK = 32 }; /* two shorts hold the sums of so many bytes times fields of 4 bits */

typedef Vec(Tensor *) Tensors;

struct Tensor {
  Graph *graph;
  int id; /* its place in graph->tensors */
  TensorKind kind;
  Type type;
  Shape shape, inner;
  bool constant;
  bool reads_input; /* else it follows from constants and sizes */
  bool pinned;      /* a rewrite made it in order to have it in memory as it is, so it is never inlined */
  Home home;
  Region *region;              /* the innermost that it must be computed in; or NULL */
  const Branch *branch;        /* likewise */
  Tensors *sources;            /* STORE, CARRIED: the parts that must be written first, which count as its operands */
  const Splice *splice;        /* or NULL */
  const struct Choice *choice; /* or NULL; see ops/branch.h */
  const Origin *origin;        /* never NULL */
  const char *name;            /* of the model's value that it is, or NULL */
  const void *data;            /* row-major; a TENSOR_DATA's, or the evaluator's copy */

  Expr body; /* MAP, REDUCE, SCAN, SORT: an element. SCATTER: an update. ATTENTION: a score. SUPPRESS: a conflict. */
  union {
    struct {
      Expr lhs, rhs; /* CONTRACT: the factors */
    };
    struct {
      Expr query, key; /* ATTENTION */
    };
    struct {
      Expr base, target; /* SCATTER: an element before the updates, and the position of an update */
    };
    struct {
      Expr candidates, most_kept; /* SUPPRESS */
    };
  };
  Expr values;     /* ATTENTION */
  Op combine;      /* REDUCE, CONTRACT, SCAN, SCATTER */
  int byte_block;  /* CONTRACT: unless 0, lhs may be rounded to bytes in such blocks; see rewrite/byte_blocks.c */
  bool paired;     /* CONTRACT: only a map for each side of its columns reads it; see rewrite/gates.c */
  bool descending; /* SORT */
  int serial;      /* SCATTER: how many of the last inner axes may hit one element */
  bool nan_is_0;   /* ATTENTION: a row whose softmax is NaN, as when all of it is masked, gives zeros */
};

typedef struct {
  const char *name;
  Tensor *tensor;
} Port;

typedef Vec(Port) Ports;

/* What a run does with one of the bundle's states. */
typedef struct {
  int index;
  Tensor *store;   /* an input of no port, as large as the state may ever be */
  Tensor *written; /* the map whose home is there; or NULL */
  bool reads;
  Shape before, after;      /* the first if it reads, and the second if it writes */
  int dimensions[MAX_RANK]; /* which one each axis of `before` sets; or -1 */
} StateUse;

typedef struct {
  const char *name;
  SizeRange range;
  Expr steps, size; /* its leaf, which counts steps, and its value */
} Dimension;

/* A size that the device computes; see ir/counts.h. */
typedef struct {
  const char *name;
  Expr leaf;     /* a constant if it can have only one value, which is still checked */
  Tensor *value; /* one int64 */
  Expr limit;    /* a size without counts that it is expected to stay within, and which launches are sized for */
  int level;     /* the first that may use it; set by find_levels() */
} Count;

/* What a node needs of the sizes, and the compiler cannot prove. */
typedef struct {
  Expr relation;
  Expr left, right; /* if it is that these two are equal */
  const Origin *origin;
} Demand;

typedef Vec(Demand) Demands;

struct Graph {
  Context *ctx;
  Tensors tensors;
  Ports inputs, outputs; /* an output may be any tensor: an input, a constant, or another output's */
  Vec(StateUse) states;
  Tensor *random_key; /* or NULL; see graph_random_key() */
  Vec(Dimension) dimensions;
  Vec(Count) counts;
  Demands demands, checks; /* those that the loader tests, and those with a count, which the device does */
  WeighedSamples samples;  /* those that the steps now being planned are for */
  int sample;              /* the one at which likely sizes are taken */
  const Origin *origin;    /* given to new tensors */
  Region *region;          /* the one that is being built */
  bool fp16;               /* --precision fp16 */
  struct {
    Expr *slots;
    int count, capacity;
  } interned;
};

Graph *graph_create(Context *ctx);
void graph_output(Graph *graph, const char *name, Tensor *tensor);
Tensors graph_results(const Graph *graph); /* what a run must store: its counts, its outputs, and what goes to states */

/* Two int32 that the loader changes for each run: an input of no port. To the evaluator they are those of a runtime's
 * first run, zeros. */
Tensor *graph_random_key(Graph *graph);

/* All of these fail on a negative extent or more than MAX_ELEMENTS. A body's type is value_type(type). */
Tensor *tensor_input(Graph *graph, const char *name, Type type, Shape shape);
Tensor *tensor_data(Graph *graph, Type type, Shape shape, const void *data); /* borrows data, which may be unaligned */

/* Keep a body small, loading from at most MAX_OPERANDS tensors: build a long Concat or Sum as a tree of maps. */
enum { MAX_OPERANDS = 8 };
Tensor *tensor_map(Type type, Shape shape, Expr body);

/* combine is OP_ADD, OP_MUL, OP_MIN or OP_MAX, over all of inner; with no elements it gives ex_identity(). */
Tensor *tensor_reduce(Type type, Shape shape, Shape inner, Op combine, Expr body);

/* The sum over inner of lhs * rhs. Each factor is ex_load() at coordinates linear in the variables, such as
 * y * stride + ky * dilation, so that the geometry can be read back; padding and the like belong in the map that it
 * loads. Axes of the result that only lhs depends on are M, only rhs N, and both, batch. Weights go in rhs. Factors
 * are cast to value_type(type) before they are multiplied, so bytes may sum into int32. */
Tensor *tensor_contract(Type type, Shape shape, Shape inner, Expr lhs, Expr rhs);

/* The running combination of body along the last axis, each element included. */
Tensor *tensor_scan(Type type, Shape shape, Op combine, Expr body);

/* int64 positions that put the last axis of body in order, the first `keep` of each row. body runs over `from`. Equal
 * elements keep their order, and NaN is the largest. */
Tensor *tensor_sort(Shape from, Expr keep, bool largest_first, Expr body);

/* base, with update combined into the element at row-major position `target` for each point of `over`, in row-major
 * order. Both run over coords_of(graph, &over, 0). A target outside base is skipped. Points that differ before the
 * last `serial` axes must have different targets. combine is one of reduce's, or COMBINE_REPLACE. */
Tensor *tensor_scatter(Tensor *base, Shape over, int serial, Op combine, Expr target, Expr update);

/* Bools that say which elements of each row are kept. Its first `candidates` are taken in order, until `most_kept` are
 * kept, and each is unless it conflicts with a kept one. `conflict` runs over the shape and then over that other
 * element, and reads the first only through a few floats. The two indices may depend on the row. */
Tensor *tensor_suppress(Shape shape, Expr conflict, Expr candidates, Expr most_kept);

/* An attention is the sum over keys of softmax(body) * values, where body reads the sum over depth of query * key as
 * the value in SLOT_DOT, and inner is [keys, depth]. This gives the same as the other kinds of tensor. */
Tensor *attention_spelled_out(const Tensor *attention);

Tensor *tensor_in_store(Graph *graph, TensorKind kind, Type type, Shape shape); /* for ir/region.c */
Tensor *tensor_memory(Graph *graph, Type type, int64_t elements);

/* The body of a map of that shape which puts the parts one after another along an axis. */
Expr concatenation(const Shape *shape, Tensor *const *parts, int count, int axis);

void become_map(Tensor *t, Expr body); /* in place, so that its readers stay as they are */

/* Whether it sums, searches or scatters, and so cannot be computed inside another tensor's load. */
static inline bool tensor_needs_kernel(const Tensor *t) { return t->kind != TENSOR_MAP && (t->body || t->lhs); }

/* Whether a load of it must stay one, even where its value is known: that load may be all that makes a reader wait for
 * a state to be written. */
static inline bool tensor_must_be_loaded(const Tensor *t) { return !t->constant && (t->pinned || t->home.is_part); }

/* Whether the command line lets a float32 tensor become halves. fuse/precision.c decides whether it does. */
static inline bool tensor_may_be_half(const Tensor *t) { return t->graph->fp16 && !t->origin->keep_fp32; }

static inline Coords tensor_coords(const Tensor *t) { return coords_of(t->graph, &t->shape, 0); }
static inline int64_t tensor_elements(const Tensor *t) { return shape_elements(&t->shape); } /* at most */
static inline int64_t tensor_bytes(const Tensor *t) { return tensor_elements(t) * type_size(t->type); }

#endif
