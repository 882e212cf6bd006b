/* The state that lower.c and its helpers share while one model is lowered. */
#ifndef OPS_WALK_H
#define OPS_WALK_H

#include "ops/declared.h"
#include "ops/table.h"

/* Bounds what unrolling and inlining may create. */
enum { MAX_TENSORS = 8000000 };

typedef Vec(const OnnxNode *) NodeList;

typedef struct {
  Context *ctx;
  Graph *graph;
  const OnnxModel *model;
  const LowerOptions *options;
  OnnxNames outputs; /* the model's, or those of --cut-to */
  NodeList needed;   /* the main graph's nodes between the cuts and those outputs */
  Map operators;     /* by name */
  Map functions;     /* by function_key() */
  Map narrow;
  Map picked;    /* from a mask to the places of its true elements */
  Map draws;     /* from the name of a random node to how often it has been lowered */
  Map sequences; /* from a handle to its Sequence */
  Map keep_fp32; /* the option's names, each to a bool that says whether a node had it */
  Map cuts;      /* the names of the main graph's tensors that become inputs */
  Map surveyed;  /* from a function to the nodes that it expands to */
  int64_t nodes; /* counted so far, with functions inlined */
} Lowering;

/* A name's value. An initializer becomes a tensor when it is first used. Both are NULL for an omitted argument. */
typedef struct {
  Tensor *tensor;
  const OnnxTensor *stored;
} Value;

/* The main graph, a function's body, or a branch, which sees the names of the scope around it. */
typedef struct Scope {
  Lowering *lowering;
  struct Scope *outer;
  Map values;
  const OnnxOpsets *opsets;
  const OnnxFunction *function; /* with `arguments`, what attribute references mean */
  OnnxAttrs arguments;
  const char *path; /* of the calls that led here, for messages */
  bool keep_fp32;
  int depth;
} Scope;

const char *function_key(Context *ctx, const char *domain, const char *name, const char *overload);
const char *node_name(const OnnxNode *node);
const char *qualified_name(Context *ctx, const OnnxNode *node); /* of its operator */
OnnxNames operand_names(Context *ctx, const OnnxNode *node);    /* with all that its branches read */
const OnnxFunction *find_function(const Lowering *l, const OnnxNode *node);
const Operator *find_operator(const Lowering *l, const OnnxNode *node);

/* The nodes that the names in `wanted` depend on, in order, not looking behind those in `given`. Every name that they
 * read joins `wanted`. */
NodeList needed_nodes(Context *ctx, const OnnxGraph *graph, Map *wanted, const Map *given);
NodeList output_nodes(Context *ctx, const OnnxGraph *graph);

/* Fails with all the operators that cannot be lowered, or when functions expand too far. Branches are left until they
 * are taken. */
void survey_nodes(Lowering *l, NodeList nodes);

/* unsupported.c. These look into functions and all branches. `met` is the node that could not be lowered. */
_Noreturn void refuse_unsupported(const Lowering *l, const OnnxNode *met);
bool holds_unsupported(const Lowering *l, const OnnxNode *node);

void scope_define(Scope *scope, const char *name, Tensor *tensor);
void scope_define_initializers(Scope *scope, const OnnxGraph *graph);
Tensor *scope_tensor(Scope *scope, const char *name);
Tensor *define_input(Scope *scope, const char *name, Type type, Shape shape);
void define_cut(Scope *scope, const char *name, const Tensor *replaced); /* an input like it, but for --shape */
void lower_nodes(Scope *scope, NodeList nodes);

#endif
