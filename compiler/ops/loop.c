/* Loop. Exporters pass constants and counters through a loop as carried values, and end it by comparing a counter. So
 * the body is first asked which of its values really change, and whether its condition only counts. */
#include <math.h>
#include <string.h>

#include "ir/interval.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ops/attempt.h"
#include "ops/counted.h"
#include "ops/ragged.h"
#include "ops/sequence.h"
#include "ops/shape_values.h"
#include "ops/subgraph.h"
#include "ops/walk.h"

enum { TRIP_COUNT, CONDITION, FIRST_VALUE }; /* of the node's inputs; the body's start with the turn instead */
enum { GOES_ON, FIRST_RESULT };              /* of the body's outputs */

typedef enum {
  CHANGES,
  STAYS,
  COUNTS, /* an integer that moves by a fixed step, from a size */
  GROWS,  /* a sequence that gets an item in each turn, and is not read */
} Course;

typedef struct {
  Course course;
  Tensor *first;
  Expr start; /* of one that counts */
  int64_t step;
  int place; /* among the carried values, or for one that grows the stacks */
} Variable;

typedef struct {
  Node *node;
  OnnxGraph body; /* a copy, in which a sequence that grows gives only its new item */
  int count, scan_outputs;
  Variable *variables;
  Recurrence turns;
  bool watches_condition;
} Loop;

/* ---- What the body's names tell ---- */

static const OnnxNode *producer_of(const OnnxGraph *body, const char *name) {
  for (const OnnxNode *node = body->nodes.at; node != END_OF(body->nodes); node++)
    if (node->outputs.count && !strcmp(node->outputs.at[0], name)) return node;
  return NULL;
}

static bool is_operator(const OnnxNode *node, const char *op, int inputs) {
  return node && !*node->domain && !strcmp(node->op, op) && node->inputs.count == inputs;
}

static const char *without_identities(const OnnxGraph *body, const char *name) {
  for (int i = 0; i < body->nodes.count && is_operator(producer_of(body, name), "Identity", 1); i++)
    name = producer_of(body, name)->inputs.at[0];
  return name;
}

static bool is_own_input(const Loop *loop, int variable, const char *name) {
  return !strcmp(without_identities(&loop->body, name), loop->body.inputs.at[FIRST_VALUE + variable].name);
}

static bool reads_own_input(const Loop *loop, int variable) {
  Context *ctx = loop->node->ctx;
  Map read = {0};
  for (int i = 0; i < loop->body.outputs.count; i++) map_put_string(ctx, &read, loop->body.outputs.at[i].name, loop);
  needed_nodes(ctx, &loop->body, &read, &(Map){0});
  return map_get_string(&read, loop->body.inputs.at[FIRST_VALUE + variable].name);
}

static void take_only_new_item(Loop *loop, int variable) {
  const char **result = &loop->body.outputs.at[FIRST_RESULT + variable].name;
  const OnnxNode *insert = producer_of(&loop->body, without_identities(&loop->body, *result));
  bool appends = is_operator(insert, "SequenceInsert", 2) && is_own_input(loop, variable, insert->inputs.at[0]);
  if (appends) *result = insert->inputs.at[1];
  REQUIRE(loop->node, appends && !reads_own_input(loop, variable),
          "the body may only add one item to the end of the sequence '%s', unless the loop has at most %d turns",
          loop->body.inputs.at[FIRST_VALUE + variable].name, MAX_UNROLLED_TURNS);
}

/* ---- Lowering the body ---- */

static Tensor *counter_at(const Variable *counter, Expr value) {
  return filled(counter->first->type, counter->first->shape, value);
}

static Tensor *value_in_turn(const Variable *variable, Expr turn, Tensor *const *carried) {
  if (variable->course == COUNTS) return counter_at(variable, ex_add(variable->start, ix_mul(turn, variable->step)));
  return variable->course == CHANGES ? carried[variable->place] : variable->first;
}

/* A turn is only taken while the condition holds. */
static Node call_in_turn(const Loop *loop, Expr turn, Tensor *const *carried) {
  const Node *n = loop->node;
  Node call = body_call(n, &loop->body);
  call.in[TRIP_COUNT] = filled(TYPE_I64, (Shape){0}, turn);
  call.in[CONDITION] =
      tensor_map(TYPE_BOOL, n->in[CONDITION] ? n->in[CONDITION]->shape : (Shape){0}, ex_bool(n->graph, true));
  for (int i = 0; i < loop->count; i++) call.in[FIRST_VALUE + i] = value_in_turn(&loop->variables[i], turn, carried);
  return call;
}

static Tensor *condition_after(const Node *call) {
  Tensor *condition = tensor_result(call, GOES_ON);
  expect_scalar(call, condition, "the body's condition");
  expect_type(call, condition, "the body's condition", TYPE_BOOL);
  return condition;
}

static void take_turn(void *user, Expr turn, Tensor **carried, Tensor **rows) {
  Loop *loop = user;
  Node call = call_in_turn(loop, turn, carried);
  lower_subgraph(&call, &loop->body);
  if (loop->watches_condition) loop->turns.goes_on = condition_after(&call);
  for (int i = 0; i < loop->count; i++) {
    const Variable *variable = &loop->variables[i];
    if (variable->course == GROWS) rows[variable->place] = tensor_result(&call, FIRST_RESULT + i);
    if (variable->course != CHANGES) continue;
    bool is_sequence = sequence_behind(call.scope, carried[variable->place]); /* only when it is unrolled */
    carried[variable->place] = is_sequence ? call.out[FIRST_RESULT + i] : tensor_result(&call, FIRST_RESULT + i);
    REQUIRE(&call, carried[variable->place], "the body has no output %d", FIRST_RESULT + i + 1);
  }
  for (int i = 0; i < loop->scan_outputs; i++) rows[i] = tensor_result(&call, FIRST_RESULT + loop->count + i);
}

static void list_variables(Loop *loop) {
  Context *ctx = loop->node->ctx;
  Recurrence *turns = &loop->turns;
  *turns = (Recurrence){.take_turn = take_turn, .user = loop, .stack_count = loop->scan_outputs};
  turns->carried = NEW_ARRAY(ctx, Tensor *, loop->count);
  turns->stacks = NEW_ARRAY(ctx, Stack, loop->scan_outputs + loop->count);
  for (Variable *variable = loop->variables; variable < loop->variables + loop->count; variable++) {
    if (variable->course == GROWS) variable->place = turns->stack_count++;
    if (variable->course == CHANGES) turns->carried[variable->place = turns->carried_count++] = variable->first;
  }
}

/* ---- Questions to the body ---- */

typedef struct {
  Loop *loop;
  int output;
  Expr turn;
  Expr answer; /* that output's one element as a size; or NULL */
} Question;

static void lower_one_output(Context *ctx, void *user) {
  Question *question = user;
  Loop *loop = question->loop;
  Graph *graph = loop->node->graph;
  list_variables(loop);
  Region *region = begin_region(graph, ex_index(graph, MAX_TURNS));
  Tensor **carried = NEW_ARRAY(ctx, Tensor *, loop->turns.carried_count);
  for (int i = 0; i < loop->turns.carried_count; i++) carried[i] = carry(region, loop->turns.carried[i]).value;
  question->turn = region->turn;

  OnnxGraph part = loop->body;
  part.outputs.at += question->output;
  part.outputs.count = 1;
  Node call = call_in_turn(loop, region->turn, carried);
  lower_subgraph(&call, &part);
  Tensor *result = tensor_result(&call, 0);
  if (tensor_elements(result) == 1 && !type_is_float(result->type)) question->answer = element_as_size(result, 0);
}

static Question ask(Loop *loop, int output) {
  Question question = {loop, .output = output};
  if (!explore(loop->node, lower_one_output, &question)) question.answer = NULL;
  return question;
}

/* It is tried as a number that may be anything within 2^29 of 0, and must then stay there. */
static void try_as_counter(Loop *loop, int index) {
  enum { REACH = MAX_TURNS / 2, LARGEST_STEP = 1 << 16 };
  Variable *variable = &loop->variables[index], plain = *variable;
  Tensor *first = variable->first;
  bool is_integer = (first->type == TYPE_I32 || first->type == TYPE_I64) && tensor_elements(first) == 1;
  Expr start = is_integer ? element_as_size(first, 0) : NULL;
  if (!start || start->has_turn || start->lo < -REACH || start->hi >= REACH) return;

  *variable = (Variable){COUNTS, first, ex_index(first->graph, -REACH), .step = 1};
  Question next = ask(loop, FIRST_RESULT + index);
  Expr step = next.answer ? ex_sub(next.answer, ix_add(next.turn, -REACH)) : NULL;
  bool counts = step && ex_is_const(step) && step->lo >= -LARGEST_STEP && step->lo <= LARGEST_STEP;
  *variable = counts ? (Variable){COUNTS, first, start, .step = step->lo} : plain;
}

/* The turns that a condition allows if it is a < b, where the turn drives a up or b down; else NULL. */
static Expr turns_allowed_by(Expr condition, Expr turn) {
  if (condition->op == OP_SELECT && ex_is(condition->arg[1], 1) && ex_is(condition->arg[2], 0))
    condition = condition->arg[0];
  if (condition->op != OP_LT && condition->op != OP_LE) return NULL;
  Expr room = ix_add(ex_sub(condition->arg[1], condition->arg[0]), condition->op == OP_LE);
  Expr at_first = ex_replace(room, turn, ex_index(turn->graph, 0)), step = step_along_turn(room, turn);
  if (!step || !ex_is_const(step) || step->lo >= 0 || at_first->has_turn) return NULL;
  return ix_at_least(ix_add(ix_ceil_div(at_first, -step->lo), 1), 1);
}

/* ---- How many turns ---- */

/* As a value, from the node's own operands. Without a count it is past any limit. */
static Expr turns_asked_for(const Node *n) {
  Expr none = ex_index(n->graph, 0), turns = ex_index(n->graph, MAX_ELEMENTS);
  if (n->in[TRIP_COUNT]) turns = ex_min(ex_max(value_operand(n, n->in[TRIP_COUNT], "the trip count"), none), turns);
  if (!n->in[CONDITION]) return turns;
  Expr starts = ex_lt(none, value_operand(n, n->in[CONDITION], "the condition"));
  return ex_select(starts, turns, none);
}

/* Exporters give the node the same test as the body, for the turn before the first. */
static Expr fewer_turns(Expr asked, Expr allowed) {
  bool tests_first = asked->op == OP_SELECT && ex_is(asked->arg[2], 0);
  return tests_first ? ex_select(asked->arg[0], ex_min(asked->arg[1], allowed), asked->arg[2]) : ex_min(asked, allowed);
}

static double most_of(Expr value) { return fmin(interval_of(value).hi, (double)value->hi); }

/* The most turns of a loop that the data may end. */
static Expr most_turns(const Node *n, Expr asked) {
  enum { MOST_DERIVED_TURNS = 1 << 16 }; /* more would only be the range of a type, or an exporter's "for ever" */
  double most = most_of(asked);
  bool is_known = asked->is_size && !asked->has_turn && asked->hi < MAX_TURNS;
  bool is_bounded = most <= MOST_DERIVED_TURNS || (is_known && asked->ranged);
  int64_t bound = is_bounded ? own_bound(n) : given_bound(n);
  if (!is_bounded && bound < 0) ask_for_bound(n, filled(TYPE_I64, (Shape){0}, asked), "the number of turns");
  if (bound >= 0 && (double)bound < most) return ex_index(n->graph, min_i64(bound, MAX_TURNS));
  return is_known ? asked : ex_index(n->graph, (int64_t)fmin(most, MAX_TURNS));
}

/* ---- The node ---- */

static Tensor *grown_sequence(const Node *n, Tensor *first, Tensor *items) {
  const Sequence *sequence = sequence_behind(n->scope, first);
  expect_type(n, items, "an item", sequence->type);
  if (ex_is(sequence_length(n, sequence), 0)) return sequence_handle(n, (Sequence){sequence->type, .stack = items});
  Tensor *earlier = sequence_stack(n, sequence);
  REQUIRE(n, earlier, "the items of a sequence that a loop adds to must have one shape");
  expect_shape(n, earlier, "the sequence", shape_with_size(items->shape, 0, size_of(earlier, 0)));
  return sequence_handle(n, (Sequence){sequence->type, .stack = concatenated((Tensor *[]){earlier, items}, 2, 0)});
}

static Tensor *rows_taken(const Loop *loop, int stack, Expr taken) {
  return sliced_by_sizes(loop->turns.stacks[stack].rows, 0, ex_index(taken->graph, 0), taken);
}

/* `taken` is how many turns there were: a size, if there are stacks. */
static void give_results(const Loop *loop, Expr taken) {
  Node *n = loop->node;
  for (int i = 0; i < loop->count && i < n->outputs; i++) {
    const Variable *variable = &loop->variables[i];
    if (variable->course == GROWS)
      n->out[i] = grown_sequence(n, variable->first, rows_taken(loop, variable->place, taken));
    else
      n->out[i] = value_in_turn(variable, taken, loop->turns.carried);
  }
  for (int i = loop->count; i < n->outputs; i++) n->out[i] = rows_taken(loop, i - loop->count, taken);
}

static Loop read_loop(Node *n) {
  Loop loop = {n, *body_of(n), .count = (int)max_i64(n->inputs - FIRST_VALUE, 0)};
  loop.scan_outputs = loop.body.outputs.count - FIRST_RESULT - loop.count;
  REQUIRE(n, loop.body.inputs.count == FIRST_VALUE + loop.count, "'body' must have %d inputs",
          FIRST_VALUE + loop.count);
  REQUIRE(n, loop.scan_outputs >= 0 && n->outputs < loop.body.outputs.count,
          "'body' must give the condition, the %d carried values, and each further output of the node", loop.count);
  OnnxValues outputs = {0};
  for (int i = 0; i < loop.body.outputs.count; i++) PUSH(n->ctx, outputs, loop.body.outputs.at[i]);
  loop.body.outputs = outputs;
  loop.variables = NEW_ARRAY(n->ctx, Variable, loop.count);
  for (int i = 0; i < loop.count; i++) REQUIRE(n, n->in[FIRST_VALUE + i], "input %d is missing", FIRST_VALUE + i + 1);
  for (int i = 0; i < loop.count; i++) loop.variables[i] = (Variable){CHANGES, .first = n->in[FIRST_VALUE + i]};
  return loop;
}

static void find_courses(Loop *loop) {
  for (int i = 0; i < loop->count; i++) {
    Variable *variable = &loop->variables[i];
    if (is_own_input(loop, i, loop->body.outputs.at[FIRST_RESULT + i].name)) {
      variable->course = STAYS;
    } else if (sequence_behind(loop->node->scope, variable->first)) {
      take_only_new_item(loop, i);
      variable->course = GROWS;
    }
  }
  for (int i = 0; i < loop->count; i++)
    if (loop->variables[i].course == CHANGES) try_as_counter(loop, i);
}

/* From a limit that may be one past the bound, which a run then reports. */
static Expr checked_turns(const Node *n, Expr limit, Expr most) {
  REQUIRE(n, !n->graph->region,
          "within another loop, one that the data ends needs a trip count that shapes decide, and no scan output");
  Expr turns = counted_within(n, limit, most);
  REQUIRE(n, turns->lo <= most->hi, "the loop takes more turns than its bound of %" PRId64, most->hi);
  return turns;
}

/* Returns how many turns there were. */
static Expr run_until_data_ends(Loop *loop, Expr asked) {
  Recurrence *turns = &loop->turns;
  Expr most = most_turns(loop->node, asked), limit = ex_min(asked, ix_add(most, 1));
  if (!loop->watches_condition && !loop->node->graph->region) {
    turns->turns = checked_turns(loop->node, limit, most);
    take_turns(turns);
    return turns->turns;
  }
  turns->turns = most;
  turns->limit = limit;
  loop_over_turns(turns);
  bool may_pass_bound = most != asked && (double)most->lo < most_of(asked);
  return may_pass_bound || turns->stack_count ? checked_turns(loop->node, turns->limit, most) : turns->limit;
}

/* Returns the most turns that it takes, as a value. */
static Expr study_loop(Loop *loop) {
  find_courses(loop);
  Question goes_on = ask(loop, GOES_ON);
  Expr turns = turns_asked_for(loop->node);
  Expr allowed = goes_on.answer ? turns_allowed_by(goes_on.answer, goes_on.turn) : NULL;
  if (goes_on.answer && ex_is(goes_on.answer, 0)) allowed = ex_index(turns->graph, 1);
  loop->watches_condition = !allowed && !(goes_on.answer && ex_is(goes_on.answer, 1));
  list_variables(loop);
  return allowed ? fewer_turns(turns, allowed) : turns;
}

static bool is_count_known(const Loop *loop, Expr turns) {
  return !loop->watches_condition && turns->is_size && !turns->has_turn && turns->hi <= MAX_TURNS;
}

/* Three ways to lower it, which are tried in this order. */
typedef struct {
  Node *node;
  bool may_be_ragged; /* as the first finds: it only makes sequences, of items that do not depend on one another */
} Ways;

static void lower_as_loop(Context *ctx, void *user) {
  (void)ctx;
  Ways *ways = user;
  Loop loop = read_loop(ways->node);
  Expr turns = study_loop(&loop);
  if (is_count_known(&loop, turns)) {
    ways->may_be_ragged =
        !loop.turns.carried_count && !loop.scan_outputs && !ways->node->graph->region && turns->hi > 1;
    loop.turns.turns = turns;
    take_turns(&loop.turns);
  } else {
    turns = run_until_data_ends(&loop, turns);
  }
  give_results(&loop, turns);
}

static void lower_ragged(Context *ctx, void *user) {
  Node *n = ((Ways *)user)->node;
  Loop loop = read_loop(n);
  Expr turns = study_loop(&loop);
  loop.turns.turns = turns;
  int *axes = NEW_ARRAY(ctx, int, loop.turns.stack_count);
  join_ragged_rows(n, &loop.turns, axes);
  for (int i = 0; i < n->outputs; i++) {
    const Variable *variable = &loop.variables[i];
    n->out[i] = value_in_turn(variable, turns, loop.turns.carried);
    if (variable->course != GROWS) continue;
    const Sequence *first = sequence_behind(n->scope, variable->first);
    Tensor *joined = loop.turns.stacks[variable->place].rows;
    REQUIRE(n, ex_is(sequence_length(n, first), 0),
            "where the data decides its items' lengths, a sequence must start empty");
    expect_type(n, joined, "an item", first->type);
    n->out[i] = sequence_handle(n, (Sequence){first->type, .joined = joined, .joined_axis = axes[variable->place]});
  }
}

/* Here shapes and sequences may change as they like, but the compiler must know each condition. */
static void lower_unrolled(Context *ctx, void *user) {
  Node *node = ((Ways *)user)->node;
  Loop loop = read_loop(node);
  Expr asked = turns_asked_for(node);
  if (!ex_is_const(asked)) fail(ctx, "the number of turns is not fixed");
  list_variables(&loop);
  loop.watches_condition = true;
  loop.turns.turns = asked;
  unroll_turns(&loop.turns);
  give_results(&loop, loop.turns.turns);
}

void lower_loop(Node *n) {
  Ways ways = {n, .may_be_ragged = false};
  const char *failure = attempt(n, lower_as_loop, &ways);
  if (failure && ways.may_be_ragged) failure = attempt(n, lower_ragged, &ways);
  if (failure && attempt(n, lower_unrolled, &ways)) fail_again(n, failure);
}
