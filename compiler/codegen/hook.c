/* A node is the same in every lane, and then a scalar; or it is a vector. What no vector can do, a gather or a 64-bit
 * type, is printed as scalars in a loop over the lanes. */
#include "codegen/hook.h"

#include "codegen/one_row.h"
#include "codegen/printer.h"
#include "codegen/spelling.h"
#include "ir/index.h"
#include <stdlib.h>
#include <string.h>

enum { LONGEST_INLINE = 56 };

static const char *as_name(Printer *p, const char *text) {
  map_put(p->ctx, &p->names, text, text);
  return text;
}

const char *fresh_name(Printer *p) { return as_name(p, format(p->ctx, "v%d", p->variables++)); }
const char *type_of(const Block *s, Expr e, int lanes) { return spell_type(s->p->ctx, held_type(e), lanes); }

const char *bare(Context *ctx, const char *text) {
  int depth = 0;
  for (const char *c = text; *text == '(' && *c; c++) {
    depth += (*c == '(') - (*c == ')');
    if (!depth) return c[1] ? text : copy_string(ctx, text + 1, (size_t)(c - text - 1));
  }
  return text;
}

const char *declare(Block *s, Expr e, const char *text) {
  if (map_get(&s->p->names, text)) return text;
  const char *name = fresh_name(s->p);
  text_printf(&s->text, "%sconst %s %s = %s;\n", s->indent, type_of(s, e, lanes_of(s, e)), name, bare(s->p->ctx, text));
  map_put(s->p->ctx, &s->texts, e, name);
  return name;
}

const char *named(Block *s, Expr e) {
  if (s->outer && !varies(s, e)) return named(s->outer, e);
  return ex_is_const(e) ? expr_text(s, e) : declare(s, e, expr_text(s, e));
}

const char *widened(Block *s, Expr e, const char *text, int lanes) {
  if (lanes == lanes_of(s, e)) return text;
  const char *type = type_of(s, e, lanes);
  if (e->type == TYPE_BOOL) return format(s->p->ctx, "(%s)(-%s)", type, text);
  return format(s->p->ctx, "(%s)(%s)", type, bare(s->p->ctx, text));
}

static int by_last_variable(const void *left, const void *right) {
  Expr a = ((const Term *)left)->atom, b = ((const Term *)right)->atom;
  if (a->vars != b->vars) return a->vars < b->vars ? -1 : 1;
  return a->id - b->id;
}

static bool sum_fits_int(const Sum *sum) {
  double bound = (double)llabs(sum->constant);
  for (int i = 0; i < sum->count; i++)
    bound += (double)llabs(sum->terms[i].factor) * (double)max_i64(-sum->terms[i].atom->lo, sum->terms[i].atom->hi);
  return bound <= INT32_MAX;
}

bool is_sum(Expr e) {
  return e->type == TYPE_INDEX && (e->op == OP_ADD || (e->op == OP_MUL && ex_is_const(e->arg[1])));
}

/* A template's inner loops run over a hook's later indices, so the terms that they leave alone come first. */
const char *sum_value(Block *s, Expr e, bool is_address) {
  Context *ctx = s->p->ctx;
  Sum sum;
  sum_of(&sum, e);
  qsort(sum.terms, (size_t)sum.count, sizeof *sum.terms, by_last_variable);
  bool needs_long = !sum_fits_int(&sum);
  s->p->plan->int64 |= needs_long;
  const char *cast = is_address ? "(ptrdiff_t)" : "";
  if (needs_long) cast = "(long)";

  const char *text = sum.terms[0].factor < 0 ? "-" : "";
  for (int i = 0; i < sum.count; i++) {
    long long factor = sum.terms[i].factor;
    if (i) text = format(ctx, "%s %c ", text, factor < 0 ? '-' : '+');
    text = format(ctx, "%s%s%s", text, cast, named(s, sum.terms[i].atom));
    if (llabs(factor) != 1) text = format(ctx, "%s * %lld", text, llabs(factor));
  }
  if (sum.constant) text = format(ctx, "%s %c %lld", text, sum.constant < 0 ? '-' : '+', llabs(sum.constant));
  bool narrows = needs_long && !is_address && held_type(e) == TYPE_I32;
  return format(ctx, narrows ? "((int)(%s))" : "(%s)", text);
}

static bool divides_by_size(Expr e) { return e->op == OP_SIZE_DIV || e->op == OP_SIZE_MOD; }

static bool has_vector_form(Expr e) {
  Sum sum;
  if (is_sum(e)) sum_of(&sum, e);
  bool fits = fits_vector(e) && !divides_by_size(e) && (!is_sum(e) || sum_fits_int(&sum));
  for (int i = 0; i < e->count; i++) fits &= fits_vector(e->arg[i]);
  return fits;
}

Block begin_lanes(Block *s, const char *indent) { return (Block){s->p, s, {.ctx = s->p->ctx}, {0}, indent}; }

void end_lanes(Block *loop, const char *before, const char *last) {
  const char *outside = loop->indent + strlen("  ");
  text_printf(&loop->outer->text, "%s%sEACH_LANE(%d) {\n%s%s%s;\n%s}\n", outside, before, loop->p->hook->lanes,
              text_string(&loop->text), loop->indent, last, outside);
  text_release(&loop->text);
  map_release(loop->p->ctx, &loop->texts);
}

const char *lane_of(Block *loop, Expr e, const char *vector) {
  Printer *p = loop->p;
  const char *array = fresh_name(p), *lane = format(p->ctx, "%s[lane]", array);
  text_printf(&loop->outer->text, "  LANES_OF(%s, %d, %s, %s);\n", type_of(loop, e, 1), p->hook->lanes, array, vector);
  map_put(p->ctx, &loop->texts, e, lane);
  return lane;
}

/* As each source of a channel shuffle does. Unrolled, a loop over the lanes loses those turns and all their tests. */
static bool skips_fixed_lanes(Expr e) {
  if (e->op != OP_LOAD) return false;
  Exprs nodes = ex_nodes(load_guard(e));
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->type == TYPE_BOOL && nodes.at[i]->vars == one_slot(SLOT_LANE)) return true;
  return false;
}

const char *by_lanes(Block *s, Expr e, const char *whole, const char *at_once) {
  Context *ctx = s->p->ctx;
  int lanes = s->p->hook->lanes;
  Block loop = begin_lanes(s, "      ");
  const char *element = expr_text(&loop, e), *name = fresh_name(s->p), *type = type_of(s, e, lanes);
  text_printf(&s->text, "  %s %s;\n  ", type, name);
  if (whole) text_printf(&s->text, "if (%s) %s = %s;\n  else ", bare(ctx, whole), name, at_once);
  text_printf(&s->text, "{\n    NEW_LANES(%s, %d, each);\n", type_of(s, e, 1), lanes);
  if (!whole && s->p->plan->machine.cpu && skips_fixed_lanes(e)) text_printf(&s->text, "    UNROLL\n");
  end_lanes(&loop, "", format(ctx, "each[lane] = %s%s", e->type == TYPE_BOOL ? "-" : "", element));
  text_printf(&s->text, "    %s = VECTOR_OF(%s, %d, each);\n  }\n", name, type_of(s, e, 1), lanes);
  return name;
}

static const char *variable_value(Block *s, Expr e) {
  Printer *p = s->p;
  const Hook *hook = p->hook;
  if (e->slot == SLOT_LANE) return as_name(p, s->outer ? "lane" : format(p->ctx, "LANES_%d", hook->lanes));
  for (int i = 0; i < hook->inputs.count; i++) {
    HookInput input = hook->inputs.at[i];
    if (input.slot != e->slot) continue;
    if (s->outer) return lane_of(s, e, input.name);
    bool is_element = i >= hook->inputs.count - hook->sum_count; /* of `sums`, which the hook overwrites */
    return is_element ? input.name : as_name(p, input.name);
  }
  fail(p->ctx, "internal error: the hook %s has no input for slot %d", hook->name, (int)e->slot);
}

/* An index of 32 bits that is computed from one of 64. */
static bool narrows_index(Expr e) {
  if (e->type != TYPE_INDEX || held_type(e) != TYPE_I32) return false;
  for (int i = 0; i < e->count; i++)
    if (!fits_vector(e->arg[i])) return true;
  return false;
}

/* The step's argument, or NULL if it has no such one. */
static const char *size_value(Printer *p, Expr size, SizeForm form) {
  int place = find_size_argument(&p->step->sizes, (SizeArgument){size, .form = form});
  return place < 0 ? NULL : as_name(p, format(p->ctx, "size%d", place));
}

/* The reciprocal is exact for any int that is not negative; docs/format.md gives it. */
static const char *quotient_by_size(Block *s, Expr x, Expr size) {
  Context *ctx = s->p->ctx;
  const char *a = named(s, x), *reciprocal = size_value(s->p, size, SIZE_RECIPROCAL);
  if (reciprocal && x->lo >= 0 && held_type(x) == TYPE_I32) {
    s->p->plan->int64 = true;
    return format(ctx, "((int)((ulong)(uint)%s * (uint)%s >> %s))", a, reciprocal, size_value(s->p, size, SIZE_SHIFT));
  }
  const char *b = named(s, ix_at_least(size, 1));
  return format(ctx, "(%s < 0 ? (%s + 1) / %s - 1 : %s / %s)", a, a, b, a, b);
}

static const char *size_division_value(Block *s, Expr e) {
  Context *ctx = s->p->ctx;
  const char *text = quotient_by_size(s, e->arg[0], e->arg[1]);
  if (e->op == OP_SIZE_MOD)
    text = format(ctx, "(%s - %s * %s)", named(s, e->arg[0]), text, named(s, ix_at_least(e->arg[1], 1)));
  return narrows_index(e) ? format(ctx, "((int)%s)", text) : text;
}

/* Vectors cannot divide by a size. */
static const char *divided_lanes(Block *s, Expr e) {
  Expr whole = ex_bool(e->graph, true), simpler = within_one_row(s, e, &whole);
  if (simpler == e || !fits_vector(e) || !fits_vector(simpler)) return by_lanes(s, e, NULL, NULL);
  const char *text = widened(s, simpler, expr_text(s, simpler), s->p->hook->lanes);
  return by_lanes(s, e, expr_text(s, whole), text);
}

static const char *operator_value(Block *s, Expr e) {
  int lanes = lanes_of(s, e);
  if (lanes > 1 && divides_by_size(e)) return divided_lanes(s, e);
  if (lanes > 1 && !has_vector_form(e)) return by_lanes(s, e, NULL, NULL);
  if (is_sum(e)) return sum_value(s, e, false);
  if (divides_by_size(e)) return size_division_value(s, e);
  const char *operands[3];
  for (int i = 0; i < e->count; i++) {
    operands[i] = repeats_operands(e) ? named(s, e->arg[i]) : expr_text(s, e->arg[i]);
    if (!takes_scalar(e, i)) operands[i] = widened(s, e->arg[i], operands[i], lanes);
  }
  if (e->op == OP_SELECT) lanes = lanes_of(s, e->arg[0]);
  const char *text = spell_operator(s->p->plan, e, lanes, operands);
  return narrows_index(e) ? format(s->p->ctx, "((int)%s)", text) : text;
}

const char *expr_text(Block *s, Expr e) {
  Printer *p = s->p;
  if (s->outer && !varies(s, e)) return named(s->outer, e);
  const char *text = map_get(&s->texts, e);
  if (text) return text;
  p->plan->fp64 |= e->type == TYPE_F64;
  p->plan->int64 |= held_type(e) == TYPE_I64 || held_type(e) == TYPE_U64;
  if (ex_is_const(e)) return spell_constant(p->ctx, e);
  if (e->op == OP_VAR) return variable_value(s, e);
  if (e->is_size && held_type(e) == TYPE_I32 && (text = size_value(p, e, SIZE_ITSELF))) return text;
  CHECK(p->ctx, e->op != OP_DIM && e->op != OP_COUNT);
  text = e->op == OP_LOAD ? load_value(s, e) : operator_value(s, e);
  if (map_get(&p->shared, e) || strlen(text) > LONGEST_INLINE) text = declare(s, e, text);
  map_put(p->ctx, &s->texts, e, text);
  return text;
}

static void count_uses(Printer *p, Expr e, Map *seen) {
  bool again = map_get(seen, e);
  map_put(p->ctx, again ? &p->shared : seen, e, e);
  for (int i = 0; i < e->count && !again; i++) count_uses(p, e->arg[i], seen);
}

static void emit_signature(Text *out, Block *s) {
  const Hook *hook = s->p->hook;
  const char *result = hook->result && !hook->staged ? type_of(s, hook->result, hook->lanes) : "void";
  text_printf(out, "INLINE %s %s(PARAMETERS", result, hook->name);
  int first_sum = hook->inputs.count - hook->sum_count;
  for (int i = 0; i < min_i64(hook->inputs.count, first_sum + 1); i++) {
    HookInput input = hook->inputs.at[i];
    Type type = input.type == TYPE_INDEX ? TYPE_I32 : register_type(input.type);
    const char *name = i == first_sum ? "*sums" : input.name;
    text_printf(out, ", %s %s", spell_type(out->ctx, type, input.vector ? hook->lanes : 1), name);
  }
  text_printf(out, "%s) {\n", hook->staged ? ", local uchar *to" : "");
}

static void find_shared_nodes(Printer *p) {
  const Hook *hook = p->hook;
  Map seen = {0};
  if (hook->result) count_uses(p, hook->result, &seen);
  for (int i = 0; i < hook->sums.count; i++) count_uses(p, hook->sums.at[i], &seen);
  for (int i = 0; i < hook->stores.count; i++) {
    count_uses(p, hook->stores.at[i].value, &seen);
    count_uses(p, hook->stores.at[i].position, &seen);
    count_uses(p, hook->stores.at[i].guard, &seen);
  }
  map_release(p->ctx, &seen);
}

static void emit_body(Block *s) {
  const Hook *hook = s->p->hook;
  Context *ctx = s->p->ctx;
  if (hook->stores.count > 1) { /* all values come before the first store, so that no load waits for one */
    for (int i = 0; i < hook->stores.count; i++)
      if (fits_vector(hook->stores.at[i].value)) named(s, hook->stores.at[i].value);
  }
  for (int i = 0; i < hook->stores.count; i++) emit_store(s, &hook->stores.at[i]);
  for (int i = 0; i < hook->prefetches.count; i++) emit_prefetch(s, hook->prefetches.at[i]);
  for (int i = 0; i < hook->sums.count; i++) {
    const char *sum = expr_text(s, hook->sums.at[i]);
    text_printf(&s->text, "  sums[%d] = %s;\n", i, bare(ctx, sum));
  }
  if (hook->result && hook->staged) {
    emit_staging(s, hook->result);
  } else if (hook->result) {
    const char *result = widened(s, hook->result, expr_text(s, hook->result), hook->lanes);
    text_printf(&s->text, "  return %s;\n", bare(ctx, result));
  }
}

void emit_hook(Text *out, Plan *plan, const Step *step, const Hook *hook) {
  Printer p = {out->ctx, plan, step, hook, .varying = one_slot(SLOT_LANE)};
  for (int i = 0; i < hook->inputs.count; i++)
    if (hook->inputs.at[i].vector) p.varying |= one_slot(hook->inputs.at[i].slot);
  find_shared_nodes(&p);

  Block s = {&p, .text = {.ctx = p.ctx}, .indent = "  "};
  emit_body(&s);
  emit_signature(out, &s);
  text_printf(out, "%s}\n\n", text_string(&s.text));
  text_release(&s.text);
  map_release(p.ctx, &s.texts);
  map_release(p.ctx, &p.shared);
  map_release(p.ctx, &p.names);
}
