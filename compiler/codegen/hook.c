/* A node is the same in every lane, and then a scalar; or it is a vector. What no vector can do, a gather or a 64-bit
 * type, is printed as scalars in a loop over the lanes. */
#include "codegen/hook.h"

#include "codegen/printer.h"
#include "codegen/spelling.h"
#include "ir/index.h"
#include <stdlib.h>
#include <string.h>

enum { LONGEST_INLINE = 56 };

const char *fresh_name(Printer *p) { return format(p->ctx, "v%d", p->variables++); }
const char *type_of(const Scope *s, Expr e, int lanes) { return spell_vector(s->p->ctx, spell_scalar_type(e), lanes); }

const char *bare(Context *ctx, const char *text) {
  int depth = 0;
  for (const char *c = text; *text == '(' && *c; c++) {
    depth += (*c == '(') - (*c == ')');
    if (!depth) return c[1] ? text : copy_string(ctx, text + 1, (size_t)(c - text - 1));
  }
  return text;
}

const char *declare(Scope *s, Expr e, const char *text) {
  if (!strchr(text, '(') && !strchr(text, '[')) return text;
  const char *name = fresh_name(s->p);
  text_printf(&s->text, "%sconst %s %s = %s;\n", s->outer ? "    " : "  ", type_of(s, e, lanes_of(s, e)), name,
              bare(s->p->ctx, text));
  map_put(s->p->ctx, &s->names, e, name);
  return name;
}

const char *named(Scope *s, Expr e) {
  if (s->outer && !varies(s, e)) return named(s->outer, e);
  return ex_is_const(e) ? expr_text(s, e) : declare(s, e, expr_text(s, e));
}

const char *widened(Scope *s, Expr e, const char *text, int lanes) {
  if (lanes == lanes_of(s, e)) return text;
  return format(s->p->ctx, "(%s)(%s%s)", type_of(s, e, lanes), e->type == TYPE_BOOL ? "-" : "",
                e->type == TYPE_BOOL ? text : bare(s->p->ctx, text));
}

static int by_last_variable(const void *left, const void *right) {
  Expr a = ((const Term *)left)->atom, b = ((const Term *)right)->atom;
  return a->vars != b->vars ? (a->vars < b->vars ? -1 : 1) : a->id - b->id;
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
const char *sum_value(Scope *s, Expr e, bool is_address) {
  Context *ctx = s->p->ctx;
  Sum sum;
  sum_of(&sum, e);
  qsort(sum.terms, (size_t)sum.count, sizeof *sum.terms, by_last_variable);
  bool wide = !sum_fits_int(&sum);
  s->p->plan->int64 |= wide;
  const char *text = "", *cast = wide ? "(long)" : is_address ? "(ptrdiff_t)" : "";
  for (int i = 0; i < sum.count; i++) {
    long long factor = sum.terms[i].factor;
    const char *atom = named(s, sum.terms[i].atom), *sign = factor < 0 ? (i ? " - " : "-") : i ? " + " : "";
    text = format(ctx, "%s%s%s%s", text, sign, cast, atom);
    if (llabs(factor) != 1) text = format(ctx, "%s * %lld", text, llabs(factor));
  }
  if (sum.constant) text = format(ctx, "%s %c %lld", text, sum.constant < 0 ? '-' : '+', llabs(sum.constant));
  return format(ctx, wide && !is_address && *spell_scalar_type(e) == 'i' ? "((int)(%s))" : "(%s)", text);
}

bool fits_vector(Expr e) {
  const char *type = spell_scalar_type(e);
  return !strcmp(type, "int") || !strcmp(type, "float");
}

static bool has_vector_form(Expr e) {
  Sum sum;
  if (is_sum(e)) sum_of(&sum, e);
  bool fits = fits_vector(e) && (!is_sum(e) || sum_fits_int(&sum));
  for (int i = 0; i < e->count; i++) fits &= fits_vector(e->arg[i]);
  return fits;
}

Scope begin_lanes(Scope *s) { return (Scope){s->p, s, {.ctx = s->p->ctx}, {0}}; }

void end_lanes(Scope *loop, const char *before, const char *last) {
  text_printf(&loop->outer->text, "  %sEACH_LANE(%d) {\n%s    %s;\n  }\n", before, loop->p->hook->lanes,
              text_string(&loop->text), last);
  text_release(&loop->text);
  map_release(loop->p->ctx, &loop->names);
}

const char *by_lanes(Scope *s, Expr e, const char *whole, const char *at_once) {
  Context *ctx = s->p->ctx;
  Scope loop = begin_lanes(s);
  const char *element = expr_text(&loop, e), *name = fresh_name(s->p);
  text_printf(&s->text, "  %s %s;\n", type_of(s, e, s->p->hook->lanes), name);
  if (whole) text_printf(&s->text, "  if (%s) %s = %s;\n", bare(ctx, whole), name, at_once);
  end_lanes(&loop, whole ? "else " : "",
            format(ctx, "LANE(%s, %s) = %s%s", spell_scalar_type(e), name, e->type == TYPE_BOOL ? "-" : "", element));
  return name;
}

static const char *variable_value(Scope *s, Expr e) {
  const Hook *hook = s->p->hook;
  if (e->slot == SLOT_LANE) return s->outer ? "lane" : format(s->p->ctx, "LANES_%d", hook->lanes);
  for (int i = 0; i < hook->inputs.count; i++) {
    HookInput input = hook->inputs.at[i];
    if (input.slot != e->slot) continue;
    return s->outer ? format(s->p->ctx, "LANE(%s, %s)", spell_register(input.type), input.name) : input.name;
  }
  fail(s->p->ctx, "internal error: the hook %s has no input for slot %d", hook->name, (int)e->slot);
}

static const char *operator_value(Scope *s, Expr e) {
  int lanes = lanes_of(s, e);
  if (lanes > 1 && !has_vector_form(e)) return by_lanes(s, e, NULL, NULL);
  if (is_sum(e)) return sum_value(s, e, false);
  const char *operands[3];
  bool rough = s->p->plan->half && s->p->plan->machine.capability;
  for (int i = 0; i < e->count; i++) {
    operands[i] = repeats_operands(e) ? named(s, e->arg[i]) : expr_text(s, e->arg[i]);
    bool may_stay_scalar = e->op == OP_SELECT ? i == 0 : e->type == TYPE_F32 && e->op >= OP_ADD && e->op <= OP_MUL;
    if (!may_stay_scalar) operands[i] = widened(s, e->arg[i], operands[i], lanes);
  }
  const char *text =
      spell_operator(s->p->plan, e, e->op == OP_SELECT ? lanes_of(s, e->arg[0]) : lanes, operands, rough);
  bool narrows = false; /* to an index of 32 bits from one of 64 */
  for (int i = 0; i < e->count && e->type == TYPE_INDEX && fits_vector(e); i++) narrows |= !fits_vector(e->arg[i]);
  return narrows ? format(s->p->ctx, "((int)%s)", text) : text;
}

const char *expr_text(Scope *s, Expr e) {
  Printer *p = s->p;
  if (s->outer && !varies(s, e)) return named(s->outer, e);
  const char *text = map_get(&s->names, e);
  if (text) return text;
  p->plan->fp64 |= e->type == TYPE_F64;
  p->plan->int64 |= strstr(spell_scalar_type(e), "long") != NULL;
  if (ex_is_const(e)) return spell_constant(p->ctx, e);
  if (e->op == OP_VAR) return variable_value(s, e);
  text = e->op == OP_LOAD ? load_value(s, e) : operator_value(s, e);
  if (map_get(&p->shared, e) || strlen(text) > LONGEST_INLINE) text = declare(s, e, text);
  map_put(p->ctx, &s->names, e, text);
  return text;
}

static void count_uses(Printer *p, Expr e, Map *seen) {
  bool again = map_get(seen, e);
  map_put(p->ctx, again ? &p->shared : seen, e, e);
  for (int i = 0; i < e->count && !again; i++) count_uses(p, e->arg[i], seen);
}

static void emit_signature(Text *out, Scope *s) {
  const Hook *hook = s->p->hook;
  const char *result = hook->result && !hook->staged ? type_of(s, hook->result, hook->lanes) : "void";
  text_printf(out, "INLINE %s %s(PARAMETERS", result, hook->name);
  int first_sum = hook->inputs.count - hook->sum_count;
  for (int i = 0; i < hook->inputs.count && i <= first_sum; i++) {
    HookInput input = hook->inputs.at[i];
    if (i == first_sum) input.name = "*sums";
    const char *type = input.type == TYPE_INDEX ? "int" : spell_register(input.type);
    text_printf(out, ", %s %s", spell_vector(out->ctx, type, input.vector ? hook->lanes : 1), input.name);
  }
  text_printf(out, "%s) {\n", hook->staged ? ", local uchar *to" : "");
}

void emit_hook(Text *out, Plan *plan, const Step *step, const Hook *hook) {
  Printer p = {out->ctx, plan, step, hook, .varying = 1U << SLOT_LANE};
  for (int i = 0; i < hook->inputs.count; i++)
    p.varying |= (uint32_t)hook->inputs.at[i].vector << hook->inputs.at[i].slot;
  Map seen = {0};
  if (hook->result) count_uses(&p, hook->result, &seen);
  for (int i = 0; i < hook->sums.count; i++) count_uses(&p, hook->sums.at[i], &seen);
  for (int i = 0; i < hook->stores.count; i++) {
    count_uses(&p, hook->stores.at[i].value, &seen);
    count_uses(&p, hook->stores.at[i].position, &seen);
    count_uses(&p, hook->stores.at[i].guard, &seen);
  }

  /* All values come before the first store, so that no load waits for one. */
  Scope s = {&p, NULL, {.ctx = p.ctx}, {0}};
  for (int i = 0; i < hook->stores.count && hook->stores.count > 1; i++)
    if (fits_vector(hook->stores.at[i].value)) named(&s, hook->stores.at[i].value);
  for (int i = 0; i < hook->stores.count; i++) emit_store(&s, &hook->stores.at[i]);
  for (int i = 0; i < hook->sums.count; i++) {
    const char *sum = expr_text(&s, hook->sums.at[i]);
    text_printf(&s.text, "  sums[%d] = %s;\n", i, bare(p.ctx, sum));
  }
  if (hook->result && hook->staged) {
    emit_staging(&s, hook->result);
  } else if (hook->result) {
    const char *result = widened(&s, hook->result, expr_text(&s, hook->result), hook->lanes);
    text_printf(&s.text, "  return %s;\n", bare(p.ctx, result));
  }
  emit_signature(out, &s);
  text_printf(out, "%s}\n\n", text_string(&s.text));
  text_release(&s.text);
  map_release(p.ctx, &s.names);
  map_release(p.ctx, &p.shared);
  map_release(p.ctx, &seen);
}
