#include "driver/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "driver/names.h"
#include "target/target.h"

/* X(enum, flag, its value or "", help). */
// clang-format off
#define FLAGS(X)                                                                                                       \
  X(OUTPUT, "-o", "OUT.gfb", "the bundle to write")                                                                    \
  X(GRAPH, "--graph", "NAME=MODEL", "one of several graphs, which share their weights and their state")                \
  X(STATE, "--state", "OUTPUT=INPUT", "keep an output on the device as the next run's input; * stands for any text")   \
  X(DIM, "--dim", "NAME=N|MIN..MAX[/STEP]", "a dimension's size or range; lists with commas compile the cross product")                  \
  X(SHAPE, "--shape", "INPUT=1x3x224x224", "an input's whole shape, in which a size may be a range too")                                                   \
  X(BOUND, "--bound", "[NODE=]N", "the most that data may make a size, where no operand bounds it")                     \
  X(CONST, "--const", "INPUT=VALUE", "fix an input's value: numbers with commas, or a .npy or .pb file")                                   \
  X(CUT_FROM, "--cut-from", "TENSOR", "make this tensor an input")                                                     \
  X(CUT_TO, "--cut-to", "TENSOR", "make this tensor an output, in place of the model's")                               \
  X(PRECISION, "--precision", "fp32|fp16", "of weights and activations; inputs and outputs keep their types")          \
  X(KEEP_FP32, "--keep-fp32", "NODE", "exempt a node from fp16, Winograd's rounding and byte activations")                                                       \
  X(TARGET, "--target", "TARGET", "native, portable, cpu, nvidia or nvidia:sm_NN; by default the first two")           \
  X(DEVICE, "--device", "INDEX|TEXT", "for native, --tune and --verify; by default the first GPU")                     \
  X(REMOTE, "--remote", "COMMAND", "use the device behind 'ssh board gpufuse serve'; repeat it for several")          \
  X(TUNE, "--tune", "EFFORT", "none (the default), rapid, normal or exhaustive")                                       \
  X(TUNING_FILE, "--tuning-file", "FILE", "use these tuning results, and add new ones")                                \
  X(NO_CHAINS, "--no-chains", "", "give each step a launch of its own, as for a profile by layer") \
  X(HEADER, "--header", "FILE.h", "write the inputs' and outputs' names, sizes and shapes as C constants")             \
  X(DEPFILE, "--depfile", "FILE", "write the files that were read as a Make rule")                                     \
  X(EXPLAIN, "--explain", "", "print each launch, and why each buffer exists")                                         \
  X(DOT, "--dot", "FILE", "draw the launches and buffers for Graphviz")                                                \
  X(EMIT_CL, "--emit-cl", "DIR", "write the OpenCL C of each program")                                                 \
  X(DUMP_IR, "--dump-ir", "", "print the tensor graph and the plan")                                                   \
  X(VERIFY, "--verify", "", "run the bundle against the host evaluator")                                               \
  X(INPUT, "--input", "INPUT=FILE", "a sample, for fp16's ranges and for --verify; repeat it for several")             \
  X(SELF_TEST, "--self-test", "", "store a few right answers, by which the loader checks a driver")                    \
  X(REPORT, "--report", "", "take no model; describe, check and time the device")                                      \
  X(LIST_OPS, "--list-ops", "", "print the table of operators")                                                        \
  X(VERSION, "--version", "", "print the version")                                                                     \
  X(HELP, "--help", "", "print this text")
// clang-format on

typedef enum {
#define X(id, name, value, help) FLAG_##id,
  FLAGS(X)
#undef X
} Flag;

static const struct {
  const char *name, *value, *help;
} FLAG_TABLE[] = {
#define X(id, name, value, help) {name, value, help},
    FLAGS(X)
#undef X
};

const char *compiler_version(void) { return "gpufusec " GPUFUSE_VERSION; }

void print_help(Text *out) {
  text_printf(out, "Usage: gpufusec MODEL -o OUT.gfb [OPTION...]\n"
                   "       gpufusec --graph NAME=MODEL... -o OUT.gfb [OPTION...]\n"
                   "       gpufusec --report [--remote COMMAND]\n"
                   "Compiles an ONNX model (.onnx, .onnxtxt or its folder) to a bundle of OpenCL kernels.\n\n");
  for (int i = 0; i < COUNT_OF(FLAG_TABLE); i++)
    text_printf(out, "  %-26s %s\n", format(out->ctx, "%s %s", FLAG_TABLE[i].name, FLAG_TABLE[i].value),
                FLAG_TABLE[i].help);
  text_printf(out, "\nExamples:\n"
                   "  gpufusec net.onnx -o net.gfb\n"
                   "  gpufusec net.onnx -o net.gfb --dim batch=1,8 --target nvidia:sm_90 --target portable\n"
                   "  gpufusec net.onnx -o net.gfb --dim batch=1..32 --dim seq=1,2..512\n"
                   "  gpufusec net.onnx -o net.gfb --precision fp16 --verify --input image=cat.npy\n"
                   "  gpufusec net.onnx -o net.gfb --tune rapid --tuning-file net.tuning\n"
                   "  gpufusec net.onnx -o net.gfb --remote 'ssh board gpufuse serve' --verify\n\n"
                   "The exit status is 0, 1 for a bad or unsupported input, or 2 for wrong usage.\n");
}

static _Noreturn void bad_value(Context *ctx, Flag flag, const char *value) {
  fail(ctx, "%s takes %s, not '%s'", FLAG_TABLE[flag].name, FLAG_TABLE[flag].value, value);
}

static OnnxNames names_of(Context *ctx, const char *const *list) {
  OnnxNames names = {0};
  for (; *list; list++) PUSH(ctx, names, *list);
  return names;
}

static int choose(Context *ctx, Flag flag, const char *value, const char *const *choices) {
  for (int i = 0; choices[i]; i++)
    if (!strcmp(value, choices[i])) return i;
  fail(ctx, "%s does not take '%s'%s", FLAG_TABLE[flag].name, value,
       suggestion_or_list(ctx, value, names_of(ctx, choices)));
}

/* Reads a number of the flag's `text`, and steps over it. */
static int64_t parse_size(Context *ctx, Flag flag, const char *text, char **at) {
  if (!isdigit((unsigned char)**at)) bad_value(ctx, flag, text);
  int64_t value = strtoll(*at, at, 10);
  if (value > MAX_ELEMENTS) fail(ctx, "%s %s is past the limit of 2^40 elements", FLAG_TABLE[flag].name, text);
  return value;
}

/* N, or MIN..MAX[/STEP]. */
static SizeRange parse_range(Context *ctx, Flag flag, const char *text, char **at) {
  const char *name = FLAG_TABLE[flag].name;
  int64_t min = parse_size(ctx, flag, text, at);
  if (strncmp(*at, "..", 2) != 0) return (SizeRange){min, min, 1};
  *at += 2;
  SizeRange range = {min, parse_size(ctx, flag, text, at), 1};
  if (**at == '/') {
    ++*at;
    range.step = parse_size(ctx, flag, text, at);
  }
  if (range.max < range.min) fail(ctx, "%s %s: a range goes from the least size to the greatest", name, text);
  if (range.max > INT32_MAX) fail(ctx, "%s %s: a range must end below 2^31", name, text);
  if (!range.step || (range.max - range.min) % range.step)
    fail(ctx, "%s %s: steps of %lld do not lead from %lld to %lld", name, text, (long long)range.step,
         (long long)range.min, (long long)range.max);
  return range.min == range.max ? (SizeRange){min, min, 1} : range;
}

/* NAME=SIZE,SIZE,... with any of the separators. The name ends at the last '=', and the list may be empty. */
static DimValues parse_numbers(Context *ctx, Flag flag, const char *text, const char *separators) {
  const char *equals = strrchr(text, '=');
  if (!equals || equals == text) bad_value(ctx, flag, text);
  DimValues list = {.name = copy_string(ctx, text, (size_t)(equals - text))};
  for (char *at = (char *)equals + 1; *at;) {
    if (list.values.count && !strchr(separators, *at++)) bad_value(ctx, flag, text);
    PUSH(ctx, list.values, parse_range(ctx, flag, text, &at));
  }
  return list;
}

static void add_dim(Context *ctx, Options *o, const char *text) {
  DimValues dim = parse_numbers(ctx, FLAG_DIM, text, ",");
  if (!dim.values.count) bad_value(ctx, FLAG_DIM, text);
  int64_t sets = dim.values.count;
  for (int i = 0; i < o->dims.count; i++) {
    if (!strcmp(o->dims.at[i].name, dim.name))
      fail(ctx, "--dim names '%s' twice; list its values in one, as in %s=1,8", dim.name, dim.name);
    sets *= o->dims.at[i].values.count;
  }
  if (sets > MAX_SHAPE_SETS)
    fail(ctx, "--dim asks for %lld sets of shapes, and the limit is %d", (long long)sets, MAX_SHAPE_SETS);
  bool has_range = false;
  for (int i = 0; i < dim.values.count; i++) has_range |= dim.values.at[i].min < dim.values.at[i].max;
  for (int i = 0; i < dim.values.count; i++) {
    if (!dim.values.at[i].max && !has_range) fail(ctx, "--dim %s: a dimension's value must be at least 1", text);
    for (int k = 0; k < i; k++)
      if (!memcmp(&dim.values.at[k], &dim.values.at[i], sizeof(SizeRange)))
        fail(ctx, "--dim %s lists a value twice", text);
  }
  PUSH(ctx, o->dims, dim);
}

static void add_shape(Context *ctx, Options *o, const char *text) {
  DimValues list = parse_numbers(ctx, FLAG_SHAPE, text, "xX");
  if (list.values.count > MAX_MODEL_RANK)
    fail(ctx, "--shape %s has more than the limit of %d axes", text, MAX_MODEL_RANK);
  for (int i = 0; i < o->lower.shapes.count; i++)
    if (!strcmp(o->lower.shapes.at[i].input, list.name)) fail(ctx, "--shape names '%s' twice", list.name);
  ShapeBinding binding = {.input = list.name};
  for (int i = 0; i < list.values.count; i++) {
    SizeRange range = list.values.at[i];
    shape_append(ctx, &binding.shape, range.max);
    if (range.min < range.max) binding.ranges[i] = range;
  }
  PUSH(ctx, o->lower.shapes, binding);
}

static void add_bound(Context *ctx, Options *o, const char *text) {
  const char *equals = strrchr(text, '=');
  char *at = (char *)(equals ? equals + 1 : text);
  BoundBinding bound = {copy_string(ctx, text, equals ? (size_t)(equals - text) : 0),
                        parse_size(ctx, FLAG_BOUND, text, &at)};
  if (*at || equals == text) bad_value(ctx, FLAG_BOUND, text);
  if (bound.most > INT32_MAX) fail(ctx, "--bound %s: a bound must be below 2^31", text);
  for (int i = 0; i < o->lower.bounds.count; i++)
    if (!strcmp(o->lower.bounds.at[i].node, bound.node)) fail(ctx, "--bound %s: that bound is given twice", text);
  PUSH(ctx, o->lower.bounds, bound);
}

static void add_file(Context *ctx, Flag flag, OnnxNames *list, const char *text) {
  const char *equals = strchr(text + 1, '=');
  if (!equals || !equals[1]) bad_value(ctx, flag, text);
  PUSH(ctx, *list, text);
}

static void add_name(Context *ctx, OnnxNames *list, const char *name) {
  if (!names_hold(*list, name)) PUSH(ctx, *list, name);
}

static void add_graph(Context *ctx, Options *o, const char *name, const char *path) {
  for (int i = 0; i < o->graphs.count; i++)
    if (!strcmp(o->graphs.at[i].name, name)) fail(ctx, "two graphs are named '%s'", name);
  PUSH(ctx, o->graphs, (GraphFile){name, path});
}

/* The name goes into labels, which have commas between their parts. */
static void add_named_graph(Context *ctx, Options *o, const char *text) {
  size_t length = strcspn(text, "=,");
  if (!length || text[length] != '=' || !text[length + 1]) bad_value(ctx, FLAG_GRAPH, text);
  add_graph(ctx, o, copy_string(ctx, text, length), text + length + 1);
  o->has_named_graphs = true;
}

static int count_stars(const char *text) {
  int stars = 0;
  for (; *text; text++) stars += *text == '*';
  return stars;
}

static void add_state(Context *ctx, Options *o, const char *text) {
  const char *equals = strchr(text + 1, '=');
  if (!equals || !equals[1]) bad_value(ctx, FLAG_STATE, text);
  StatePattern pattern = {copy_string(ctx, text, (size_t)(equals - text)), equals + 1};
  if (count_stars(pattern.output) > 1 || count_stars(pattern.output) != count_stars(pattern.input))
    fail(ctx, "--state %s: each side must have one *, or neither any", text);
  PUSH(ctx, o->states, pattern);
}

static void set_once(Context *ctx, Flag flag, const char **option, const char *value) {
  if (*option && strcmp(*option, value) != 0) fail(ctx, "%s is given twice", FLAG_TABLE[flag].name);
  *option = value;
}

static void apply(Context *ctx, Options *o, Flag flag, const char *value) {
  if (flag != FLAG_REPORT && flag != FLAG_REMOTE && flag != FLAG_DEVICE && flag != FLAG_TARGET)
    o->compiling_flag = FLAG_TABLE[flag].name;
  switch (flag) {
  case FLAG_OUTPUT: set_once(ctx, flag, &o->output, value); break;
  case FLAG_GRAPH: add_named_graph(ctx, o, value); break;
  case FLAG_STATE: add_state(ctx, o, value); break;
  case FLAG_DIM: add_dim(ctx, o, value); break;
  case FLAG_SHAPE: add_shape(ctx, o, value); break;
  case FLAG_BOUND: add_bound(ctx, o, value); break;
  case FLAG_CONST: add_file(ctx, flag, &o->consts, value); break;
  case FLAG_CUT_FROM: add_name(ctx, &o->lower.cut_from, value); break;
  case FLAG_CUT_TO: add_name(ctx, &o->lower.cut_to, value); break;
  case FLAG_PRECISION: o->half = choose(ctx, flag, value, (const char *[]){"fp32", "fp16", NULL}); break;
  case FLAG_KEEP_FP32: add_name(ctx, &o->lower.keep_fp32, value); break;
  case FLAG_TARGET:
    if (!target_name_is_valid(ctx, value)) (void)choose(ctx, flag, value, target_names(ctx));
    add_name(ctx, &o->targets, value);
    break;
  case FLAG_DEVICE: set_once(ctx, flag, &o->device, value); break;
  case FLAG_REMOTE: PUSH(ctx, o->remotes, remote_create(ctx, value)); break;
  case FLAG_TUNE: o->tune = (Effort)choose(ctx, flag, value, EFFORT_NAMES); break;
  case FLAG_TUNING_FILE: set_once(ctx, flag, &o->tuning_file, value); break;
  case FLAG_HEADER: set_once(ctx, flag, &o->header, value); break;
  case FLAG_DEPFILE: set_once(ctx, flag, &o->depfile, value); break;
  case FLAG_EXPLAIN: o->explain = true; break;
  case FLAG_DOT: set_once(ctx, flag, &o->dot, value); break;
  case FLAG_EMIT_CL: set_once(ctx, flag, &o->emit_cl, value); break;
  case FLAG_NO_CHAINS: o->no_chains = true; break;
  case FLAG_DUMP_IR: o->dump_ir = true; break;
  case FLAG_VERIFY: o->verify = true; break;
  case FLAG_INPUT: add_file(ctx, flag, &o->inputs, value); break;
  case FLAG_SELF_TEST: o->self_test = true; break;
  case FLAG_REPORT: o->report = true; break;
  case FLAG_LIST_OPS: o->list_ops = true; break;
  case FLAG_VERSION: o->version = true; break;
  case FLAG_HELP: o->help = true; break;
  }
}

static Flag find_flag(Context *ctx, const char *name) {
  if (!strcmp(name, "-h")) return FLAG_HELP;
  if (!strcmp(name, "--output")) return FLAG_OUTPUT;
  OnnxNames known = {0};
  for (int i = 0; i < COUNT_OF(FLAG_TABLE); i++) {
    if (!strcmp(name, FLAG_TABLE[i].name)) return (Flag)i;
    PUSH(ctx, known, FLAG_TABLE[i].name);
  }
  PUSH(ctx, known, "--output");
  const char *guess = suggestion(ctx, name, known);
  fail(ctx, "there is no option '%s'%s", name, guess ? guess : "");
}

/* Takes "--flag=value" or "--flag value" from a list that ends with NULL. Returns how many words that was. */
static int parse_flag(Context *ctx, Options *o, char **words) {
  size_t length = strcspn(words[0], "=");
  Flag flag = find_flag(ctx, copy_string(ctx, words[0], length));
  const char *name = FLAG_TABLE[flag].name, *joined = words[0][length] ? words[0] + length + 1 : NULL;
  if (!*FLAG_TABLE[flag].value) {
    if (joined) fail(ctx, "%s takes no value", name);
    apply(ctx, o, flag, "");
    return 1;
  }
  const char *value = joined ? joined : words[1];
  if (!value || !*value || (!joined && (!strncmp(value, "--", 2) || !strcmp(value, "-o"))))
    fail(ctx, "%s needs a value: %s %s", name, name, FLAG_TABLE[flag].value);
  apply(ctx, o, flag, value);
  return joined ? 1 : 2;
}

static void put_first(Context *ctx, Options *o, const char *model) {
  add_graph(ctx, o, "main", model);
  GraphFile first = o->graphs.at[o->graphs.count - 1];
  memmove(o->graphs.at + 1, o->graphs.at, (size_t)(o->graphs.count - 1) * sizeof first);
  o->graphs.at[0] = first;
}

static void check_report(Context *ctx, const Options *o) {
  if (o->compiling_flag || o->graphs.count)
    fail(ctx, "--report takes only --remote, --device and --target, and not %s",
         o->compiling_flag ? o->compiling_flag : "a model");
}

static void check_compilation(Context *ctx, const Options *o) {
  bool looks_inside = o->explain || o->dump_ir || o->dot || o->emit_cl;
  if (!o->graphs.count) fail(ctx, "no model is given");
  if (o->graphs.count > 1 && o->lower.cut_from.count + o->lower.cut_to.count)
    fail(ctx, "--cut-from and --cut-to are for one graph; cut each model beforehand, with onnx.utils.extract_model");
  if (!o->output && (!looks_inside || o->verify || o->self_test || o->header || o->depfile))
    fail(ctx, "no bundle is named: add -o OUT.gfb");
  if (o->inputs.count && !o->verify && !o->half)
    fail(ctx, "--input is for --verify and --precision fp16; --const fixes an input's value");
}

Options parse_options(Context *ctx, int argc, char **argv) {
  Options o = {0};
  const char *model = NULL;
  bool flags = true;
  for (int i = 1; i < argc; i++) {
    if (flags && !strcmp(argv[i], "--"))
      flags = false;
    else if (flags && argv[i][0] == '-')
      i += parse_flag(ctx, &o, argv + i) - 1;
    else if (model)
      fail(ctx, "there are two models, '%s' and '%s'; give each as --graph NAME=MODEL", model, argv[i]);
    else
      model = argv[i];
  }
  if (model) put_first(ctx, &o, model);
  if (o.help || o.version || o.list_ops) return o;
  (o.report ? check_report : check_compilation)(ctx, &o);
  if (!o.targets.count) o.targets = names_of(ctx, (const char *[]){"native", "portable", NULL});
  return o;
}
