/* A node as its lowering sees it. Its operands' number and types and its attributes' names have been checked against
 * the operator table; the functions here read the rest and refuse what is out of range. Messages need not name the
 * node, which is the context's place. */
#ifndef OPS_NODE_H
#define OPS_NODE_H

#include <inttypes.h>

#include "base/text.h"
#include "onnx/model.h"
#include "ops/build.h"

/* The bound of a size, step or pad: the product of two cannot overflow. */
#define MAX_EXTENT (((int64_t)1 << 31) - 1)

/* `in` and `out` have at least this many entries, so a lowering may look at any that its operator defines. */
enum { NODE_PORTS = 20 };

typedef struct Node {
  Context *ctx;
  Graph *graph;
  int opset;
  int variant; /* from the table, for a lowering that serves several operators */
  int inputs, outputs;
  Tensor **in; /* NULL where omitted */
  Tensor **out;
  OnnxAttrs attrs;
  Map *narrow; /* see narrow_type() */
  struct Scope *scope;
} Node;

/* The next steps that end several refusals. */
#define EXPORT_FOR_INFERENCE "; export the model for inference (in PyTorch, after model.eval())"
#define USE_ANOTHER_TYPE "; export the model with float32, float16 or integers of 8 bits or more there"

#define REQUIRE(n, condition, ...) ((condition) ? (void)0 : fail((n)->ctx, __VA_ARGS__))

typedef struct {
  const int64_t *at; /* NULL when the list was not given */
  int count;
} Ints;

/* As a fallback: the attribute has no default. */
#define REQUIRED INT64_MIN

const OnnxAttr *attr_find(const Node *n, const char *name, OnnxAttrKind kind); /* NULL when absent */
int64_t attr_int(const Node *n, const char *name, int64_t fallback, int64_t lowest, int64_t highest);
bool attr_flag(const Node *n, const char *name, bool fallback);
int attr_axis(const Node *n, const char *name, int64_t fallback, int rank);
double attr_float(const Node *n, const char *name, double fallback);
const char *attr_string(const Node *n, const char *name);            /* required */
int attr_choice(const Node *n, const char *name, const char *words); /* which word; the first is the default */
Type attr_type(const Node *n, const char *name, int64_t fallback_code);
Ints attr_ints(const Node *n, const char *name);

int word_position(const char *words, const char *word); /* in a list separated by spaces, or -1 */

/* A role is what messages call an operand, such as "the bias". Checks pass an omitted one. */
const char *describe(const Node *n, const Tensor *t, const char *role);
void expect_rank(const Node *n, const Tensor *t, const char *role, int lowest, int highest);
void expect_shape(const Node *n, const Tensor *t, const char *role, Shape shape);
void expect_scalar(const Node *n, const Tensor *t, const char *role); /* one element */
void expect_list(const Node *n, const Tensor *t, const char *role);   /* a number, or a short row of them */
void expect_broadcast(const Node *n, const Tensor *t, const char *role, Shape to);
void expect_type(const Node *n, const Tensor *t, const char *role, Type type);
void expect_indices(const Node *n, Tensor *t, const char *role, int64_t lowest, int64_t end); /* if it is constant */
void expect_places(const Node *n, Tensor *t, const char *role, Expr size); /* likewise, from either end of an axis */
void expect_ints(const Node *n, Ints list, const char *role, int count, int64_t lowest, int64_t highest);
Shape checked_shape(Context *ctx, Shape shape); /* within a model's limits; demands that no size is negative */

/* Operands that must be known at compile time. */
double constant_number(const Node *n, Tensor *t, const char *role, int64_t position);
int64_t constant_int(const Node *n, Tensor *t, const char *role);
Ints constant_ints(const Node *n, Tensor *t, const char *role);

Ints input_or_attr(const Node *n, int input, const char *name); /* for an attribute that became an input */

/* The same for operands that may also follow from ranged sizes, as the result of Shape does. An element that
 * follows from data becomes a count, which must not be negative (ops/counted.h). */
typedef struct {
  const Expr *at; /* NULL when the list was not given */
  int count;
} Sizes;

Expr size_operand(const Node *n, Tensor *t, const char *role);
Sizes size_operands(const Node *n, Tensor *t, const char *role);
Sizes sizes_or_attr(const Node *n, int input, const char *name);
Shape shape_operand(const Node *n, Tensor *t, const char *role);
void expect_sizes(const Node *n, Sizes list, const char *role, int count, int64_t lowest, int64_t highest);

int checked_axis(const Node *n, int64_t axis, int rank);
AxisSet checked_axes(const Node *n, Ints list, int rank);                /* no axis twice */
int listed_axes(const Node *n, Ints list, int rank, int axes[MAX_RANK]); /* in order, all by default; their count */

/* An element-wise operator: an operand's element, broadcast against all the operands, and the result. */
Shape common_shape(const Node *n);
Expr element(const Node *n, int input);
void set_elements(Node *n, Expr body); /* of the first operand's type */

/* A node with the same attributes and other operands, for an operator that is defined by another. */
Node node_on(const Node *n, Tensor *a, Tensor *b, Tensor *c);

/* Inlines a graph that sees the names around the node. It takes the node's inputs, and gives its outputs. */
void lower_subgraph(Node *n, const OnnxGraph *graph);

/* x after the graph in that attribute, which must keep its type and shape; x itself when there is none. */
Tensor *through_subgraph(Node *n, const char *name, Tensor *x);

void keep_in_fp32(const Node *n); /* whatever the node makes from here on, as if --keep-fp32 named it */

Tensor *position_of_extreme(Tensor *x, AxisSet axes, bool keep_axes, Op extreme, bool last); /* as by ArgMax */
Tensor *gathered(const Node *n, Tensor *data, Tensor *indices, int axis);                    /* as by Gather */

/* Integers of 2 and 4 bits have no Type. They are read as int8 or uint8 by a map over their packed bytes, and the
 * tensor is marked with its ONNX type, which only some operators take. */
enum { ONNX_UINT4 = 21, ONNX_INT4 = 22, ONNX_UINT2 = 25, ONNX_INT2 = 26 };
bool narrow_storage(int code, Type *type);
int narrow_type(const Map *narrow, const Tensor *t); /* 0 for an ordinary tensor */
int onnx_type_of(const Map *narrow, const Tensor *t);
Tensor *mark_narrow(Map *narrow, Tensor *t, int code);
Expr unpack_field(Expr byte, Expr position, int bits); /* field `position` of a uint8, the lowest first */
Expr float_from_bits(Expr bits, Type type);            /* from an integer of its width */
Tensor *import_tensor(Graph *graph, Map *narrow, const OnnxTensor *stored);

#define OPERATOR(name, since, lowering, variant, types, inputs, attributes) void lowering(Node *n);
#include "ops/operators.def"

#endif
