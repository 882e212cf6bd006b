/* A node is the same in every lane, and then a scalar; or it is a vector. A load or store of consecutive elements is
 * one access. What no vector can do, a gather or a 64-bit type, is printed as scalars in a loop over the lanes. */
#include "codegen/hook.h"

#include "codegen/spelling.h"
#include "ir/index.h"
#include <stdlib.h>
#include <string.h>

enum { LONGEST_INLINE = 56 };

typedef struct {
  Context *ctx;
  Plan *plan;
  const Step *step;
  const Hook *hook;
  uint32_t varying; /* the slots that differ among lanes */
  Map shared;       /* the nodes that are used twice */
  bool rounds;      /* to integers, where the last bit of a quotient counts */
  int variables;
} Printer;

/* The hook's body, or a loop over the lanes inside it. `names` is its variable table. */
typedef struct Scope {
  Printer *p;
  struct Scope *outer;
  Text text;
  Map names;
} Scope;

static const char *value(Scope *s, Expr e);

static bool varies(const Scope *s, Expr e) { return e->vars & s->p->varying; }
static int lanes_of(const Scope *s, Expr e) { return !s->outer && varies(s, e) ? s->p->hook->lanes : 1; }
static const char *fresh_name(Printer *p) { return format(p->ctx, "v%d", p->variables++); }
static const char *type_of(const Scope *s, Expr e, int lanes) {
  return spell_vector(s->p->ctx, spell_scalar_type(e), lanes);
}
static Expr at_lane(Expr e, int lane) { return ex_bind(e, SLOT_LANE, ex_index(e->graph, lane)); }

/* Without the parentheses around all of it. */
static const char *bare(Context *ctx, const char *text) {
  int depth = 0;
  for (const char *c = text; *text == '(' && *c; c++) {
    depth += (*c == '(') - (*c == ')');
    if (!depth) return c[1] ? text : copy_string(ctx, text + 1, (size_t)(c - text - 1));
  }
  return text;
}

static const char *declare(Scope *s, Expr e, const char *text) {
  if (!strchr(text, '(') && !strchr(text, '[')) return text;
  const char *name = fresh_name(s->p);
  text_printf(&s->text, "%sconst %s %s = %s;\n", s->outer ? "    " : "  ", type_of(s, e, lanes_of(s, e)), name,
              bare(s->p->ctx, text));
  map_put(s->p->ctx, &s->names, e, name);
  return name;
}

static const char *named(Scope *s, Expr e) {
  if (s->outer && !varies(s, e)) return named(s->outer, e);
  return ex_is_const(e) ? value(s, e) : declare(s, e, value(s, e));
}

static const char *widened(Scope *s, Expr e, const char *text, int lanes) {
  if (lanes == lanes_of(s, e)) return text;
  return format(s->p->ctx, "(%s)(%s%s)", type_of(s, e, lanes), e->type == TYPE_BOOL ? "-" : "",
                e->type == TYPE_BOOL ? text : bare(s->p->ctx, text));
}

static const char *buffer_name(const Printer *p, const Tensor *memory) {
  int i = 0;
  while (p->step->arguments.at[i].buffer->memory != memory) i++;
  return format(p->ctx, "b%d", i);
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

static bool is_sum(Expr e) {
  return e->type == TYPE_INDEX && (e->op == OP_ADD || (e->op == OP_MUL && ex_is_const(e->arg[1])));
}

/* A template's inner loops run over a hook's later indices, so the terms that they leave alone come first. */
static const char *sum_value(Scope *s, Expr e, bool is_address) {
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

static bool fits_vector(Expr e) {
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

static Scope begin_lanes(Scope *s) { return (Scope){s->p, s, {.ctx = s->p->ctx}, {0}}; }

static void end_lanes(Scope *loop, const char *before, const char *last) {
  text_printf(&loop->outer->text, "  %sEACH_LANE(%d) {\n%s    %s;\n  }\n", before, loop->p->hook->lanes,
              text_string(&loop->text), last);
  text_release(&loop->text);
  map_release(loop->p->ctx, &loop->names);
}

/* Fills a new variable lane by lane, unless `whole`, a condition, lets `at_once` do it. */
static const char *by_lanes(Scope *s, Expr e, const char *whole, const char *at_once) {
  Context *ctx = s->p->ctx;
  Scope loop = begin_lanes(s);
  const char *element = value(&loop, e), *name = fresh_name(s->p);
  text_printf(&s->text, "  %s %s;\n", type_of(s, e, s->p->hook->lanes), name);
  if (whole) text_printf(&s->text, "  if (%s) %s = %s;\n", bare(ctx, whole), name, at_once);
  end_lanes(&loop, whole ? "else " : "",
            format(ctx, "LANE(%s, %s) = %s%s", spell_scalar_type(e), name, e->type == TYPE_BOOL ? "-" : "", element));
  return name;
}

/* Whether a guard that holds in the first and the last lane holds in all. */
static bool is_convex(const Scope *s, Expr guard) {
  int64_t stride;
  if (!varies(s, guard)) return true;
  if (guard->op == OP_AND) return is_convex(s, guard->arg[0]) && is_convex(s, guard->arg[1]);
  return (guard->op == OP_LT || guard->op == OP_LE) && guard->arg[0]->type == TYPE_INDEX &&
         index_stride(ex_sub(guard->arg[0], guard->arg[1]), SLOT_LANE, &stride) &&
         !(guard->vars & s->p->varying & ~(1U << SLOT_LANE));
}

static Expr in_all_lanes(const Scope *s, Expr guard) {
  Expr first = at_lane(guard, 0);
  return ex_and(first, at_lane(guard, s->p->hook->lanes - 1));
}

typedef enum { ACCESS_SCATTERED, ACCESS_CONSECUTIVE, ACCESS_ALIGNED, ACCESS_ALTERNATE } Access;

static Access access_of(const Scope *s, Type type, Expr position, Expr guard) {
  int64_t stride;
  int lanes = s->p->hook->lanes;
  if (!index_stride(position, SLOT_LANE, &stride) || stride != 1 || varies(s, at_lane(position, 0)))
    return ACCESS_SCATTERED;
  if (type_size(type) > 4 || type == TYPE_U32 || !is_convex(s, guard) || ex_is(in_all_lanes(s, guard), 0))
    return ACCESS_SCATTERED;
  if (index_alignment(at_lane(position, 0)) >= lanes) return ACCESS_ALIGNED;
  return s->p->plan->machine.capability ? ACCESS_SCATTERED : ACCESS_CONSECUTIVE;
}

/* kernels/nvidia.cl has its own loads and stores for these. */
static bool moves_as_words(const Scope *s, Type type, int lanes) {
  return s->p->plan->machine.capability && (type == TYPE_I8 || type == TYPE_U8) && (lanes == 4 || lanes == 8);
}

/* Summed at a pointer's width, neighbouring addresses share a register on a processor. */
static const char *offset(Scope *s, Expr position) {
  return s->p->plan->machine.cpu && is_sum(position) ? sum_value(s, position, true) : value(s, position);
}

static const char *pointer(Scope *s, const Tensor *memory, Expr position) {
  return format(s->p->ctx, "%s + %s", buffer_name(s->p, memory), offset(s, position));
}

static const char *read_memory(Scope *s, Expr load, Expr position, int lanes, Access access) {
  Context *ctx = s->p->ctx;
  Type type = load->tensor->type;
  if (type == TYPE_F16) return format(ctx, "load_half_%d(%s)", lanes, pointer(s, load->tensor, position));
  if (moves_as_words(s, type, lanes))
    return format(ctx, "load_%s_%d(%s)", spell_memory_type(type), lanes, pointer(s, load->tensor, position));
  if (lanes == 1)
    return format(ctx, type == TYPE_BOOL ? "(%s[%s] != 0)" : "%s[%s]", buffer_name(s->p, load->tensor),
                  bare(ctx, offset(s, position)));
  const char *text = format(ctx, "LOAD%s(%s, %d, %s)",
                            access == ACCESS_ALIGNED     ? "_ALIGNED"
                            : access == ACCESS_ALTERNATE ? "_ALTERNATE"
                                                         : "",
                            spell_memory_type(type), lanes, pointer(s, load->tensor, position));
  if (type_size(type) < 4) text = format(ctx, "convert_int%d(%s)", lanes, text);
  return type == TYPE_BOOL ? format(ctx, "(%s != 0)", text) : text;
}

/* Every other float, as under a stride of 2, is two vectors and a shuffle on a processor. */
static bool reads_alternately(const Scope *s, Expr load) {
  int64_t stride;
  return s->p->plan->machine.cpu && s->p->hook->lanes >= 4 && load->tensor->type == TYPE_F32 &&
         index_stride(load->arg[0], SLOT_LANE, &stride) && stride == 2 && !varies(s, at_lane(load->arg[0], 0)) &&
         is_convex(s, load_guard(load));
}

/* In how many lanes a convex guard holds when it holds in some but not all, if those are always the same first ones,
 * as at the end of a row that is no whole number of vectors. Else 0. */
static int lanes_left(const Scope *s, Expr guard) {
  int lanes = s->p->hook->lanes;
  if (guard->op == OP_AND) {
    int left = lanes_left(s, guard->arg[varies(s, guard->arg[1])]);
    return !varies(s, guard->arg[0]) || left == lanes_left(s, guard->arg[0]) ? left : 0;
  }
  Sum excess;
  sum_of(&excess, ex_sub(guard->arg[0], guard->arg[1]));
  for (int i = 0; i < excess.count; i++)
    if (varies(s, excess.terms[i].atom) ? excess.terms[i].factor != 1 : excess.terms[i].factor % lanes) return 0;
  return (int)(((guard->op == OP_LE) - excess.constant) & (lanes - 1));
}

/* A processor moves those lanes as a few shorter vectors. */
static int lanes_in_tail(const Scope *s, Expr guard, Type type, Access access) {
  return s->p->plan->machine.cpu && type != TYPE_BOOL && access != ACCESS_ALTERNATE ? lanes_left(s, guard) : 0;
}

/* The next piece of a tail, as the components of a vector. */
static const char *tail_piece(Context *ctx, int first, int count, int *lanes) {
  for (*lanes = 8; first + *lanes > count;) *lanes /= 2;
  return format(ctx, "s%.*s", *lanes, &"0123456789abcdef"[first]);
}

static const char *load_with_tail(Scope *s, Expr e, const char *whole, int count) {
  Context *ctx = s->p->ctx;
  const char *all = value(s, in_all_lanes(s, load_guard(e))), *some = value(s, at_lane(load_guard(e), 0));
  const char *name = fresh_name(s->p), *pieces = "";
  for (int first = 0, lanes; first < count; first += lanes) {
    const char *piece = tail_piece(ctx, first, count, &lanes);
    pieces = format(ctx, "%s%s%s.%s = %s", pieces, first ? ", " : "", name, piece,
                    read_memory(s, e, at_lane(e->arg[0], first), lanes, ACCESS_CONSECUTIVE));
  }
  text_printf(&s->text, "  %s %s = 0;\n  if (%s) %s = %s;\n  else if (%s) %s;\n", type_of(s, e, s->p->hook->lanes),
              name, bare(ctx, all), name, whole, bare(ctx, some), pieces);
  return name;
}

static const char *load_value(Scope *s, Expr e) {
  int lanes = lanes_of(s, e);
  Expr position = e->arg[0], guard = load_guard(e);
  Access access = lanes > 1 ? access_of(s, e->tensor->type, position, guard) : ACCESS_ALIGNED;
  if (access == ACCESS_SCATTERED && reads_alternately(s, e)) access = ACCESS_ALTERNATE;
  if (access == ACCESS_SCATTERED) return by_lanes(s, e, NULL, NULL);
  const char *text = read_memory(s, e, lanes > 1 ? at_lane(position, 0) : position, lanes, access);
  int tail = lanes_of(s, guard) > 1 ? lanes_in_tail(s, guard, e->tensor->type, access) : 0;
  if (tail) return load_with_tail(s, e, text, tail);
  if (lanes_of(s, guard) > 1) return by_lanes(s, e, value(s, in_all_lanes(s, guard)), text);
  if (!ex_is(guard, 1)) text = format(s->p->ctx, "(%s ? %s : (%s)0)", value(s, guard), text, type_of(s, e, lanes));
  return declare(s, e, text);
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
  bool rough = s->p->plan->half && s->p->plan->machine.capability && !s->p->rounds;
  for (int i = 0; i < e->count; i++) {
    operands[i] = repeats_operands(e) ? named(s, e->arg[i]) : value(s, e->arg[i]);
    bool may_stay_scalar = e->op == OP_SELECT ? i == 0 : e->type == TYPE_F32 && e->op >= OP_ADD && e->op <= OP_MUL;
    if (!may_stay_scalar) operands[i] = widened(s, e->arg[i], operands[i], lanes);
  }
  const char *text =
      spell_operator(s->p->plan, e, e->op == OP_SELECT ? lanes_of(s, e->arg[0]) : lanes, operands, rough);
  bool narrows = false; /* to an index of 32 bits from one of 64 */
  for (int i = 0; i < e->count && e->type == TYPE_INDEX && fits_vector(e); i++) narrows |= !fits_vector(e->arg[i]);
  return narrows ? format(s->p->ctx, "((int)%s)", text) : text;
}

static const char *value(Scope *s, Expr e) {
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

static const char *write_text(Scope *s, const Store *store, Expr position, int lanes, Access access, const char *text) {
  Context *ctx = s->p->ctx;
  const Tensor *memory = store->buffer->memory;
  const char *type = spell_memory_type(memory->type);
  if (memory->type == TYPE_F16 || moves_as_words(s, memory->type, lanes))
    return format(ctx, "store_%s_%d(%s, %s)", type_opencl_name(memory->type), lanes, pointer(s, memory, position),
                  bare(ctx, text));
  if (lanes == 1)
    return format(ctx, "%s[%s] = %s", buffer_name(s->p, memory), bare(ctx, offset(s, position)), bare(ctx, text));
  if (type_size(memory->type) < 4)
    text = format(ctx, "NARROW(%s, %d, %s%s)", type, lanes, memory->type == TYPE_BOOL ? "-" : "", text);
  return format(ctx, "STORE%s(%s, %d, %s, %s)", access == ACCESS_ALIGNED ? "_ALIGNED" : "", type, lanes,
                pointer(s, memory, position), bare(ctx, text));
}

static const char *write_memory(Scope *s, const Store *store, Expr position, int lanes, Access access) {
  return write_text(s, store, position, lanes, access, widened(s, store->value, value(s, store->value), lanes));
}

static const char *when(Scope *s, Expr guard, const char *statement) {
  return ex_is(guard, 1) ? statement : format(s->p->ctx, "if (%s) %s", bare(s->p->ctx, value(s, guard)), statement);
}

/* The value is computed as a vector even where it is stored lane by lane. */
static void store_by_lanes(Scope *s, const Store *store, const char *before) {
  Context *ctx = s->p->ctx;
  Expr e = store->value;
  Scope loop = begin_lanes(s);
  if (varies(s, e) && fits_vector(e) && e->op != OP_LOAD) {
    const char *lane = format(ctx, "LANE(%s, %s)", spell_scalar_type(e), named(s, e));
    map_put(ctx, &loop.names, e, e->type == TYPE_BOOL ? format(ctx, "(-%s)", lane) : lane);
  }
  end_lanes(&loop, before, when(&loop, store->guard, write_memory(&loop, store, store->position, 1, ACCESS_SCATTERED)));
}

static const char *write_tail(Scope *s, const Store *store, int count) {
  Context *ctx = s->p->ctx;
  const char *vector = widened(s, store->value, value(s, store->value), s->p->hook->lanes), *pieces = "";
  for (int first = 0, lanes; first < count; first += lanes) {
    const char *piece = format(ctx, "(%s).%s", vector, tail_piece(ctx, first, count, &lanes));
    pieces = format(ctx, "%s%s%s", pieces, first ? ", " : "",
                    write_text(s, store, at_lane(store->position, first), lanes, ACCESS_CONSECUTIVE, piece));
  }
  return when(s, at_lane(store->guard, 0), pieces);
}

static void emit_store(Scope *s, const Store *store) {
  int lanes = s->p->hook->lanes;
  Access access = lanes > 1 ? access_of(s, store->buffer->type, store->position, store->guard) : ACCESS_ALIGNED;
  if (access == ACCESS_SCATTERED) {
    store_by_lanes(s, store, "");
    return;
  }
  if (varies(s, store->guard)) named(s, store->value);
  const char *statement = write_memory(s, store, at_lane(store->position, 0), lanes, access);
  statement = when(s, in_all_lanes(s, store->guard), statement);
  bool partial = varies(s, store->guard) && !ex_is(in_all_lanes(s, store->guard), 1);
  int tail = partial ? lanes_in_tail(s, store->guard, store->buffer->type, access) : 0;
  if (tail)
    text_printf(&s->text, "  %s;\n  else %s;\n", statement, write_tail(s, store, tail));
  else if (partial)
    store_by_lanes(s, store, format(s->p->ctx, "%s;\n  else ", statement));
  else
    text_printf(&s->text, "  %s;\n", statement);
}

/* Whether the lanes where a guard holds are always the first ones. */
static bool is_prefix(const Scope *s, Expr guard) {
  if (!varies(s, guard)) return true;
  if (guard->op != OP_LT || guard->arg[0]->type != TYPE_INDEX || varies(s, guard->arg[1])) return false;
  Sum sum;
  sum_of(&sum, guard->arg[0]);
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom, rising = atom->op == OP_FLOORDIV ? atom->arg[0] : atom;
    if (varies(s, atom) && (rising->op != OP_VAR || sum.terms[i].factor < 0)) return false;
  }
  return true;
}

/* How many bytes to copy for a load, or NULL where it is not one aligned piece. */
static Expr bytes_to_copy(const Scope *s, Expr load) {
  int lanes = s->p->hook->lanes;
  if (load->op != OP_LOAD || type_size(load->tensor->type) * lanes != 16) return NULL;
  Expr guard = load_guard(load), uniform = ex_bool(load->graph, true), bytes = ex_index(load->graph, 0);
  for (; guard->op == OP_AND && varies(s, guard->arg[0]) != varies(s, guard->arg[1]);
       guard = guard->arg[varies(s, guard->arg[1])])
    uniform = ex_and(uniform, guard->arg[varies(s, guard->arg[0])]);
  if (!is_prefix(s, guard) || access_of(s, load->tensor->type, load->arg[0], uniform) != ACCESS_ALIGNED) return NULL;
  for (int lane = 0; lane < lanes; lane++)
    bytes = ex_add(bytes, ex_cast(ex_and(uniform, at_lane(guard, lane)), TYPE_INDEX));
  return ix_mul(bytes, 16 / lanes);
}

/* A factor that already lies in memory as the tensor cores want it is copied without passing through registers. */
static void emit_staging(Scope *s, Expr e) {
  bool padded = e->op == OP_SELECT && !varies(s, e->arg[0]) && !varies(s, e->arg[2]);
  Expr load = padded ? e->arg[1] : e, bytes = bytes_to_copy(s, load), computed = !bytes ? e : padded ? e->arg[2] : NULL;
  const char *copy = NULL, *rest = NULL;
  if (bytes) {
    const char *from = pointer(s, load->tensor, at_lane(load->arg[0], 0));
    copy = format(s->p->ctx, "stage_copy(to, %s, %s)", from, bare(s->p->ctx, value(s, bytes)));
    if (padded) copy = when(s, e->arg[0], copy);
  }
  if (computed) rest = widened(s, computed, value(s, computed), s->p->hook->lanes);
  if (copy) text_printf(&s->text, "  %s;\n", copy);
  if (rest)
    text_printf(&s->text, "  %sstage_%s(to, %s);\n", copy ? "else " : "", e->type == TYPE_F32 ? "halves" : "bytes",
                rest);
}

static void count_uses(Printer *p, Expr e, Map *seen) {
  bool again = map_get(seen, e),
       truncates = e->op == OP_CAST && type_is_float(e->arg[0]->type) && !type_is_float(e->type);
  p->rounds |= truncates || (e->op >= OP_FLOOR && e->op <= OP_ROUND);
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
    const char *sum = value(&s, hook->sums.at[i]);
    text_printf(&s.text, "  sums[%d] = %s;\n", i, bare(p.ctx, sum));
  }
  if (hook->result && hook->staged) {
    emit_staging(&s, hook->result);
  } else if (hook->result) {
    const char *result = widened(&s, hook->result, value(&s, hook->result), hook->lanes);
    text_printf(&s.text, "  return %s;\n", bare(p.ctx, result));
  }
  emit_signature(out, &s);
  text_printf(out, "%s}\n\n", text_string(&s.text));
  text_release(&s.text);
  map_release(p.ctx, &s.names);
  map_release(p.ctx, &p.shared);
  map_release(p.ctx, &seen);
}
