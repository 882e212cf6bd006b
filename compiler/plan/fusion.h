/* Fusion's result: which tensors are computed together, and which of them reach memory. */
#ifndef PLAN_FUSION_H
#define PLAN_FUSION_H

#include "plan/axes.h"
#include "plan/plan.h"

/* Variables above those of any tensor: a vector's lane, and the results of a group's root or passes. */
enum { SLOT_LANE = 2 * MAX_RANK - 1, SLOT_RESULT, MOST_PASSES = 5 };

typedef struct {
  Op combine;
  Expr term;
} Pass;

/* The work of one step. It runs over `domain`, and each member has one element at each point of it, or of its rows. */
typedef struct {
  int id;
  Axes domain;
  Tensor *root;     /* a tensor that needs a template of its own, with its operands inlined; or NULL */
  uint32_t columns; /* the slots that the passes reduce */
  Vec(Pass) passes;
  Tensors members;
  Map reads; /* the tensors that it loads */
  int open;  /* members that may yet need a buffer */
  bool live;
} Group;

typedef enum {
  ROLE_MEMORY, /* an input or a weight */
  ROLE_INLINE, /* computed again by each reader */
  ROLE_MEMBER,
} Role;

/* Where a member's elements lie in its group's domain. */
typedef struct {
  Bindings bindings; /* its coordinates, always in range */
  Expr valid;        /* false at points that a slice leaves out */
  bool per_row;
} Placement;

typedef struct {
  Role role;
  int reducers;          /* the readers that are reductions */
  int readers, unread;   /* all, and those that fusion has yet to meet */
  int cost, size, reads; /* of computing an element again: instructions, nodes and tensors read */
  bool view;             /* only moves elements or widens bytes, so that readers outside its group read its source */
  bool output, escapes, stored;
  bool row_major;     /* an output is about to be made from it, in that order */
  bool wide;          /* may lie outside the range of a half */
  bool exact;         /* must not be stored as a half */
  bool sealed;        /* has a buffer, from which all its readers load it */
  const char *reason; /* why it is stored */

  Group *group;
  Coords at;
  Expr valid, value;
  bool per_row;
} Node;

typedef struct {
  Graph *graph;
  const PlanOptions *options;
  Node *nodes; /* by tensor id */
  int node_count;
  Vec(Group *) groups;
} Fusion;

/* The live groups come out in an order that can run. */
Fusion fuse(Graph *graph, const PlanOptions *options);

static inline Node *node_of(const Fusion *fusion, const Tensor *t) { return &fusion->nodes[t->id]; }

/* Places a tensor over `space` whose expression e reads members of the group, so that each of those reads meets the
 * member's element at the same point. Gives e in terms of the domain, or NULL where there is no such place. */
Expr place_in_group(const Fusion *fusion, const Group *group, const Axes *space, Expr e, Placement *placement);

/* Sets Node.exact and Node.sealed. */
void seal_compared_tensors(const Fusion *fusion, const Tensors *order);

/* For --precision fp16: sets Node.wide and more of Node.exact, and reports the weights that overflow a half. */
void mark_wide_tensors(const Fusion *fusion, const Tensors *order);

#endif
