#include "toolchain/toolchain.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "toolchain/process.h"
#include "toolchain/ptx.h"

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

typedef struct {
  const char *clang, *folder;
} ResourceQuery;

static void ask_resource_folder(Context *ctx, void *user) {
  ResourceQuery *query = user;
  Text answer = run_program(ctx, (const char *[]){query->clang, "-print-resource-dir", NULL}, "", 0);
  query->folder = copy_string(ctx, text_string(&answer), strcspn(text_string(&answer), "\n"));
}

/* From LLVM 23, libclc lies in clang's resource folder, and that copy is sure to suit it. A clang that does not run is
 * reported when it is used. */
static const char *find_libclc(Context *ctx, const char *clang) {
  ResourceQuery query = {clang, NULL};
  if (clang && !context_try(ctx, ask_resource_folder, &query)) {
    const char *own = format(ctx, "%s/lib/nvptx64-unknown-nvidiacl/libclc.bc", query.folder);
    if (is_file(own, R_OK)) return own;
  }
  return search(ctx, "/usr/lib/clc:/usr/share/clc:/usr/lib64/clc:/usr/local/share/clc", "nvptx64--nvidiacl.bc", R_OK);
}

Toolchain toolchain_find(Context *ctx) {
  const char *path = getenv("PATH"), *clang = search(ctx, path, "clang", X_OK);
  for (int version = NEWEST_CLANG; !clang && version >= OLDEST_CLANG; version--)
    clang = search(ctx, path, format(ctx, "clang-%d", version), X_OK);
  clang = overridden(ctx, "GPUFUSE_CLANG", clang, X_OK);
  return (Toolchain){.clang = clang,
                     .libclc = overridden(ctx, "GPUFUSE_LIBCLC", find_libclc(ctx, clang), R_OK),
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

/* From version 22, libclc leaves these to CUDA's libdevice, which a target of PTX alone should not need. */
static const char LIBDEVICE[] = "\n#if __clang_major__ >= 22\n"
                                "float __nv_sqrtf(float x) { return __builtin_sqrtf(x); }\n"
                                "double __nv_sqrt(double x) { return __builtin_sqrt(x); }\n"
                                "float __nv_rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }\n"
                                "double __nv_rsqrt(double x) { return 1 / __builtin_sqrt(x); }\n"
                                "float __nv_logf(float x) { return log2(x) * M_LN2_F; }\n"
                                "double __nv_log(double x) { return log2(x) * M_LN2; }\n"
                                "int __nv_isinff(float x) { return __builtin_isinf(x); }\n"
                                "int __nv_isinfd(double x) { return __builtin_isinf(x); }\n"
                                "#endif\n";

/* Everything is inlined, since from version 22 clang would keep a kernel's body behind a call. */
Text compile_ptx(Context *ctx, const Toolchain *tools, const Plan *plan, Source source) {
  const char *march = plan->machine.capability < 80 ? "-march=sm_75" : "-march=sm_80";
  // clang-format off
  const char *arguments[] = {tools->clang, OPENCL_C, "-target", NVPTX, march, "-O3", "-ffp-contract=fast",
                             "-Xclang", "-target-feature", "-Xclang", "+ptx70",
                             "-mllvm", "-force-remove-attribute=noinline", "-mllvm", "-inline-threshold=1000000",
                             "-mllvm", "-disable-vector-combine", /* which would split a load of 16 bytes in four */
                             "-Xclang", "-mlink-builtin-bitcode", "-Xclang", tools->libclc,
                             "-S", "-o", "-", "-", NULL};
  // clang-format on
  Source whole = {source.name, format(ctx, "%s%s", source.text, LIBDEVICE)};
  Text raw = run_clang(ctx, arguments, whole), ptx = complete_ptx(ctx, plan, text_string(&raw));
  text_release(&raw);
  check_ptx(ctx, tools->clang, source, text_string(&ptx));
  return ptx;
}

Cubin assemble_cubin(Context *ctx, const Toolchain *tools, const Machine *machine, const Text *ptx) {
  const char *architecture = ptx_architecture(ctx, machine);
  const char *arguments[] = {tools->ptxas, "-arch", architecture, "/dev/fd/0", "-o", "/dev/fd/1", NULL};
  Text log;
  Cubin cubin = {.bytes = run_program_logged(ctx, arguments, ptx->chars, ptx->length, &log)};
  /* C7510 and its neighbours, which say that wgmma instructions are serialized, and why. */
  const char *loss = strstr(text_string(&log), "Potential Performance Loss");
  cubin.warning = loss ? copy_string(ctx, loss, strcspn(loss, "\n")) : "";
  return cubin;
}
