/* An attention's axes, and the hooks that its families share. */
#ifndef STEP_ATTENTION_H
#define STEP_ATTENTION_H

#include "step/hook.h"

typedef struct {
  const Group *group;
  const Tensor *root;
  Axes batch, queries, keys;
  Axes depth, width; /* of a key, and of a value */
  Expr flops;
} Attention;

Attention attention_of(const Group *group);
static inline bool may_lack_keys(const Attention *a) { return axes_count(a->root->graph, &a->keys)->lo < 1; }
Axes attention_store_order(const Attention *a);
const char *describe_attention(const Planner *p, const Attention *a); /* for a config id */

typedef struct {
  const char *name;
  int lanes;
  const Axes *rows, *columns;
  bool along_rows;        /* else the lanes run along the columns */
  int64_t padded_columns; /* how far the template may read, where that is past them */
} MatrixHook;

/* name(batch, row, column), which gives e. */
Hook *add_matrix_hook(Planner *p, Step *step, const Attention *a, MatrixHook how, Expr e);

/* name(batch, query, key, dot), with lanes along the queries. */
void add_score_hook(Planner *p, Step *step, const Attention *a, const char *name, int lanes, Expr score);

/* That as score(), and store(batch, query, column, sum) with lanes along the width. */
void add_score_and_store(Planner *p, Step *step, const Attention *a, int score_lanes, int store_lanes);

/* seen_keys(batch, query): how many of the first keys that query, and those before it, may have any weight on. */
void add_seen_keys(Planner *p, Step *step, const Attention *a);

/* open_keys(batch, query): how many of the first keys the mask hides neither from that query nor from later ones; and
 * open_score(), which is score() for those. */
void add_open_keys(Planner *p, Step *step, const Attention *a);

bool is_causal(const Attention *a); /* whether later queries see more keys */

typedef struct {
  int64_t depth, width;
} PaddedHead;

/* For tensor cores: kernels/online_softmax.cl, its hooks, and those that stage queries, keys and values. */
void add_online_softmax(Planner *p, Step *step, const Attention *a, PaddedHead head, int group_queries);

void finish_attention(Planner *p, Step *step, const Attention *a, int64_t queries_a_tile);

/* The same, but that it returns the count of tiles and leaves the step open. */
Expr define_attention(Planner *p, Step *step, const Attention *a, int64_t queries_a_tile);

#endif
