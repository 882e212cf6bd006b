#include "target/ptx.h"

#include <string.h>

/* From version 21, clang moves a kernel's body into a function with this prefix, and the kernel calls that. Version 21
 * prints the function as an entry and leaves the kernel empty (LLVM's issue 154772). Later ones inline it when told to,
 * and print an unused copy. */
#define BODY_PREFIX "__clang_ocl_kern_imp_"

/* A function, or what lies between two. */
typedef struct {
  const char *text;
  const char *name; /* NULL unless it is a function with a body */
  bool entry;
} Piece;

typedef Vec(Piece) Pieces;

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

/* The name in a line such as ".visible .func (.param .b32 result) name(", or NULL. A declaration has no parenthesis. */
static const char *defined_name(Context *ctx, const char *line) {
  size_t length = strcspn(line, "\n");
  if (*line != '.' || starts_with(line, ".extern")) return NULL;
  if (!memmem(line, length, ".entry ", strlen(".entry ")) && !memmem(line, length, ".func ", strlen(".func ")))
    return NULL;
  const char *end = line + length - (line[length - 1] == ')') - 1;
  if (*end != '(') return NULL;
  const char *start = end;
  while (start[-1] != ' ') start--;
  return copy_string(ctx, start, (size_t)(end - start));
}

/* Inline assembly may bring braces of its own to the start of a line, so they are counted. */
static const char *function_end(const char *head) {
  const char *at = head + strcspn(head, "{");
  for (int depth = 0; *at; at++) {
    depth += (*at == '{') - (*at == '}');
    if (!depth) break;
  }
  return next_line(at);
}

static Pieces split(Context *ctx, const char *ptx) {
  Pieces pieces = {0};
  for (const char *end; *ptx; ptx = end) {
    Piece piece = {.name = defined_name(ctx, ptx)};
    end = piece.name ? function_end(ptx) : next_line(ptx);
    piece.text = copy_string(ctx, ptx, (size_t)(end - ptx));
    piece.entry = piece.name && memmem(ptx, strcspn(ptx, "\n"), ".entry ", strlen(".entry "));
    PUSH(ctx, pieces, piece);
  }
  return pieces;
}

static const Piece *find_entry(const Pieces *pieces, const char *name) {
  for (int i = 0; i < pieces->count; i++)
    if (pieces->at[i].entry && !strcmp(pieces->at[i].name, name)) return &pieces->at[i];
  return NULL;
}

/* ---- Completing ---- */

const char *ptx_architecture(Context *ctx, const Machine *machine) {
  return format(ctx, "sm_%d%s", machine->capability, machine_is_exact(machine) ? "a" : "");
}

/* The oldest that knows the architecture and our instructions for it, since old drivers refuse newer PTX. */
static const char *ptx_version(int capability) {
  static const struct {
    int capability;
    const char *version;
  } firsts[] = {{75, "7.0"},  {87, "7.8"},  {88, "9.0"},  {89, "7.8"}, {90, "8.4"},
                {101, "8.6"}, {103, "8.8"}, {110, "9.0"}, {120, "8.7"}};
  for (int i = 0; i < COUNT_OF(firsts); i++)
    if (capability <= firsts[i].capability) return firsts[i].version;
  return "8.8";
}

static const char *without_body_prefix(Context *ctx, const char *text) {
  Text out = {.ctx = ctx};
  for (const char *at; (at = strstr(text, BODY_PREFIX)); text = at + strlen(BODY_PREFIX))
    text_append(&out, text, (size_t)(at - text));
  text_printf(&out, "%s", text);
  return text_string(&out);
}

static int64_t group_size_of(const Plan *plan, const char *kernel) {
  for (int i = 0; i < plan->units.count; i++)
    if (!strcmp(plan->units.at[i]->kernel, kernel)) return plan->units.at[i]->group_size;
  return 0;
}

/* Clang drops a kernel's group size, without which ptxas may use more registers than a group can have. */
static void append_entry(Text *out, const Plan *plan, const Piece *entry) {
  int64_t group_size = group_size_of(plan, without_body_prefix(out->ctx, entry->name));
  bool is_body = starts_with(entry->name, BODY_PREFIX);
  const char *line = is_body ? without_body_prefix(out->ctx, entry->text) : entry->text;
  for (; *line && *line != '{'; line = next_line(line))
    if (!starts_with(line, ".reqntid") && !starts_with(line, ".maxntid"))
      text_append(out, line, (size_t)(next_line(line) - line));
  if (group_size) text_printf(out, ".reqntid %lld, 1, 1\n", (long long)group_size);
  text_printf(out, "%s", line);
}

static bool is_unused_body(Context *ctx, const Pieces *pieces, const Piece *function) {
  if (!starts_with(function->name, BODY_PREFIX)) return false;
  const Piece *kernel = find_entry(pieces, without_body_prefix(ctx, function->name));
  return kernel && !strstr(kernel->text, format(ctx, "%s,", function->name));
}

Text complete_ptx(Context *ctx, const Plan *plan, const char *ptx) {
  Pieces pieces = split(ctx, ptx);
  Text out = {.ctx = ctx};
  for (int i = 0; i < pieces.count; i++) {
    const Piece *piece = &pieces.at[i];
    if (piece->entry) {
      bool hollow = find_entry(&pieces, format(ctx, BODY_PREFIX "%s", piece->name));
      if (!hollow) append_entry(&out, plan, piece);
    } else if (starts_with(piece->text, ".version ")) {
      text_printf(&out, ".version %s\n", ptx_version(plan->machine.capability));
    } else if (starts_with(piece->text, ".target ")) { /* clang knows fewer architectures than ptxas does */
      text_printf(&out, ".target %s, texmode_independent\n", ptx_architecture(ctx, &plan->machine));
    } else if (!piece->name || !is_unused_body(ctx, &pieces, piece)) {
      text_printf(&out, "%s", piece->text);
    }
  }
  return out;
}

/* ---- Checking ---- */

/* Why the PTX cannot be trusted, or NULL. */
static const char *find_fault(Context *ctx, const Pieces *pieces, const char *source) {
  static const char keywords[] = "kernel void ";
  for (const char *at = source; (at = strstr(at, keywords));) {
    at += strlen(keywords);
    const char *name = copy_string(ctx, at, strcspn(at, "("));
    const Piece *entry = find_entry(pieces, name);
    if (!entry) return format(ctx, "the kernel %s is missing", name);
    /* LLVM removes code that it takes to be undefined, and the return with it. */
    if (!strstr(entry->text, "\tret;")) return format(ctx, "the kernel %s has lost its body", name);
  }
  for (int i = 0; i < pieces->count; i++) {
    const Piece *piece = &pieces->at[i];
    if (piece->name && !piece->entry && (strstr(piece->text, "wgmma.") || strstr(piece->text, "mma.sync")))
      return format(ctx, "tensor instructions are behind a call to %s, where they would be slow", piece->name);
  }
  return NULL;
}

void check_ptx(Context *ctx, const char *clang, Source source, const char *ptx) {
  const char *missing = strstr(ptx, ".extern .func");
  if (missing)
    fail(ctx, "libclc lacks a built-in that %s calls: %.*s", source.name, (int)strcspn(missing, "\n"), missing);
  Pieces pieces = split(ctx, ptx);
  const char *fault = find_fault(ctx, &pieces, source.text);
  if (fault) fail(ctx, "in the PTX from %s, %s; name another clang with GPUFUSE_CLANG", clang, fault);
}
