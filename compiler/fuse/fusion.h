/* Fusion's result: which tensors are computed together, which of them reach memory, and in what type. */
#ifndef FUSE_FUSION_H
#define FUSE_FUSION_H

#include "ir/axes.h"

/* One reduction over the columns of a group. */
typedef struct {
  Op combine;
  Expr term;
} Pass;

/* What precision.c decides for a group. */
typedef struct {
  bool half_operands;  /* its root may multiply halves, as tensor cores do */
  bool half_products;  /* and may round their products, and sums of a few, to halves */
  bool half_weights;   /* the weight that its root multiplies by is stored as halves */
  bool may_transform;  /* its root may round as Winograd's method does, and not as a plain sum */
  bool small_elements; /* it mostly moves halves or bytes, so wants more lanes */
} GroupPrecision;

/* The work of one step. It runs over `domain`, and each member has one element at each point of it, or of its rows. */
typedef struct {
  int id;
  int level; /* see ir/counts.h */
  Axes domain;
  Region *region; /* those of all its members */
  const Branch *branch;
  Tensor *root;  /* a tensor that needs a template of its own, with its operands inlined; or NULL */
  Slots columns; /* those that the passes reduce */
  Vec(Pass) passes;
  Tensors members;
  bool live; /* whether any member is stored */
  GroupPrecision precision;

  /* While it grows, for counting its kernel's arguments. */
  Map reads; /* the tensors that it loads */
  int open;  /* members that may yet need a buffer */
} Group;

typedef enum {
  ROLE_MEMORY, /* an input or a weight */
  ROLE_INLINE, /* computed again by each reader */
  ROLE_MEMBER,
  ROLE_ASSEMBLED, /* a concatenation or a store, which its parts write; its group is no earlier than theirs */
} Role;

/* What fusion made of one tensor. */
typedef struct {
  Role role;
  bool view;      /* only moves elements or widens bytes, so that readers outside its group read its source */
  bool output;    /* of the graph */
  bool row_major; /* an output is about to be made from it, in that order */

  /* Of a member, in terms of its group's domain. */
  Group *group;
  Coords at;
  Expr valid; /* false at points that a slice leaves out */
  Expr value;
  bool per_row; /* it has one element for all the columns */

  bool stored;
  const char *reason; /* why */
  Type storage;       /* its type in memory */
  bool half_if_large; /* a float32 that is a half there, or would be with more elements */
  bool compared;      /* with an extreme of its own, so it must keep its exact value */
  bool sealed;        /* and so has a buffer, from which all its readers load it */
} Fused;

typedef struct {
  Graph *graph;
  Tensors order;  /* those that fusion met, each after its operands */
  Fused *tensors; /* by id */
  int tensor_count;
  Vec(Group *) groups; /* the live ones are in an order that can run */
} Fusion;

/* What one more step costs, in instructions of one lane: for any reader, and where the reader is a map. */
typedef struct {
  int64_t usual, for_map;
} StepCosts;

Fusion fuse(Graph *graph, int arguments, StepCosts step_costs); /* `arguments` is the most that a kernel may have */

static inline Fused *fused(const Fusion *fusion, const Tensor *t) { return &fusion->tensors[t->id]; }

/* Whether a contraction's first factor is a weight, and its second is not. */
bool weight_is_lhs(const Group *group);

Exprs group_exprs(const Fusion *fusion, const Group *group); /* its passes' terms, and its stored members' values */

#endif
