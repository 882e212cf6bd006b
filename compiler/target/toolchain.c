#include "target/toolchain.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "target/process.h"

#define OPENCL_C                                                                                                       \
  "-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-include", "opencl-c.h", "-Dasm=__asm__", "-w", "-ferror-limit=5"
#define NVPTX "nvptx64-nvidia-nvcl"

enum { OLDEST_CLANG = 14, NEWEST_CLANG = 24 };

static bool is_file(const char *path, int access_mode) {
  struct stat status;
  return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, access_mode);
}

static const char *search(Context *ctx, const char *folders, const char *name, int access_mode) {
  if (strchr(name, '/')) return is_file(name, access_mode) ? name : NULL;
  for (const char *at = folders ? folders : ""; *at; at += strspn(at, ":")) {
    int length = (int)strcspn(at, ":");
    const char *path = format(ctx, "%.*s/%s", length, at, name);
    if (length && is_file(path, access_mode)) return path;
    at += length;
  }
  return NULL;
}

static const char *overridden(Context *ctx, const char *variable, const char *found, int access_mode) {
  const char *name = getenv(variable);
  if (!name) return found;
  found = search(ctx, access_mode == X_OK ? getenv("PATH") : ".", name, access_mode);
  if (*name && !found) warn(ctx, "%s is set to '%s', which is no usable file", variable, name);
  return found;
}

Toolchain toolchain_find(Context *ctx) {
  const char *path = getenv("PATH"), *clang = search(ctx, path, "clang", X_OK);
  for (int version = NEWEST_CLANG; !clang && version >= OLDEST_CLANG; version--)
    clang = search(ctx, path, format(ctx, "clang-%d", version), X_OK);
  const char *libclc =
      search(ctx, "/usr/lib/clc:/usr/share/clc:/usr/lib64/clc:/usr/local/share/clc", "nvptx64--nvidiacl.bc", R_OK);
  return (Toolchain){.clang = overridden(ctx, "GPUFUSE_CLANG", clang, X_OK),
                     .libclc = overridden(ctx, "GPUFUSE_LIBCLC", libclc, R_OK),
                     .ptxas = overridden(ctx, "GPUFUSE_PTXAS", search(ctx, path, "ptxas", X_OK), X_OK)};
}

const char *toolchain_lacks(const Toolchain *tools, bool cubin) {
  if (!tools->clang) return "clang was not found (install it, or set GPUFUSE_CLANG)";
  if (!tools->libclc) return "libclc's nvptx64--nvidiacl.bc was not found (install libclc, or set GPUFUSE_LIBCLC)";
  if (cubin && !tools->ptxas) return "ptxas was not found (install NVIDIA's CUDA toolkit, or set GPUFUSE_PTXAS)";
  return NULL;
}

/* The source goes in through standard input, so that no path of this machine gets into the code. */
static Text run_clang(Context *ctx, const char *const *arguments, Source source) {
  Text input = {.ctx = ctx};
  text_printf(&input, "#line 1 \"%s\"\n%s", source.name, source.text);
  Text output = run_program(ctx, arguments, input.chars, input.length);
  text_release(&input);
  return output;
}

void check_syntax(Context *ctx, const Toolchain *tools, const Machine *machine, Source source) {
  const char *arguments[] = {tools->clang,    OPENCL_C, "-target", machine->capability ? NVPTX : "spir64",
                             "-fsyntax-only", "-",      NULL};
  (void)run_clang(ctx, arguments, source);
}

static const char *architecture(Context *ctx, const Machine *machine) {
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

/* Clang knows fewer architectures than ptxas does, and drops a kernel's group size, without which ptxas may use more
 * registers than a group can have. */
static Text complete_ptx(Context *ctx, const Plan *plan, const char *ptx) {
  Map units = {0};
  for (int i = 0; i < plan->units.count; i++) map_put_string(ctx, &units, plan->units.at[i]->kernel, plan->units.at[i]);
  Text out = {.ctx = ctx};
  const Unit *opening = NULL;
  for (size_t length; *ptx; ptx += length + (ptx[length] == '\n')) {
    length = strcspn(ptx, "\n");
    const char *entry = memmem(ptx, length, ".entry ", 7);
    if (entry) opening = map_get_string(&units, copy_string(ctx, entry + 7, strcspn(entry + 7, "( \n")));
    if (opening && (!strncmp(ptx, ".reqntid", 8) || !strncmp(ptx, ".maxntid", 8))) continue;
    if (opening && *ptx == '{') {
      text_printf(&out, ".reqntid %lld, 1, 1\n", (long long)opening->group_size);
      opening = NULL;
    }
    if (!strncmp(ptx, ".version ", 9))
      text_printf(&out, ".version %s\n", ptx_version(plan->machine.capability));
    else if (!strncmp(ptx, ".target ", 8))
      text_printf(&out, ".target %s, texmode_independent\n", architecture(ctx, &plan->machine));
    else
      text_printf(&out, "%.*s\n", (int)length, ptx);
  }
  return out;
}

Text compile_ptx(Context *ctx, const Toolchain *tools, const Plan *plan, Source source) {
  const char *march = plan->machine.capability < 80 ? "-march=sm_75" : "-march=sm_80";
  // clang-format off
  const char *arguments[] = {tools->clang, OPENCL_C, "-target", NVPTX, march, "-O3", "-ffp-contract=fast",
                             "-Xclang", "-target-feature", "-Xclang", "+ptx70",
                             "-Xclang", "-mlink-builtin-bitcode", "-Xclang", tools->libclc,
                             "-S", "-o", "-", "-", NULL};
  // clang-format on
  Text raw = run_clang(ctx, arguments, source), ptx = complete_ptx(ctx, plan, text_string(&raw));
  text_release(&raw);
  const char *missing = strstr(text_string(&ptx), ".extern .func");
  if (missing)
    fail(ctx, "libclc lacks a built-in that %s calls: %.*s", source.name, (int)strcspn(missing, "\n"), missing);
  return ptx;
}

Text assemble_cubin(Context *ctx, const Toolchain *tools, const Machine *machine, const Text *ptx) {
  const char *arguments[] = {tools->ptxas, "-arch", architecture(ctx, machine), "/dev/fd/0", "-o", "/dev/fd/1", NULL};
  return run_program(ctx, arguments, ptx->chars, ptx->length);
}
