/* A clang that we never tried may return PTX that assembles and does nothing. */
#include "toolchain/ptx.h"
#include "toolchain/ptx_text.h"

/* Why the PTX cannot be trusted, or NULL. */
static const char *find_fault(Context *ctx, const Pieces *pieces, const char *source) {
  static const char keywords[] = "kernel void ";
  for (const char *at = source; (at = strstr(at, keywords));) {
    at += strlen(keywords);
    const char *name = copy_string(ctx, at, strcspn(at, "("));
    const PtxPiece *entry = find_entry(pieces, name);
    if (!entry) return format(ctx, "the kernel %s is missing", name);
    /* LLVM removes code that it takes to be undefined, and the return with it. */
    if (!strstr(entry->text, "\tret;")) return format(ctx, "the kernel %s has lost its body", name);
  }
  for (int i = 0; i < pieces->count; i++) {
    const PtxPiece *piece = &pieces->at[i];
    if (piece->name && !piece->entry && (strstr(piece->text, "wgmma.") || strstr(piece->text, "mma.sync")))
      return format(ctx, "tensor instructions are behind a call to %s, where they would be slow", piece->name);
  }
  return NULL;
}

/* A function that is declared, as in ".func (.param .b32 result) name", and never defined; or NULL. */
static const char *find_undefined(Context *ctx, const Pieces *pieces) {
  Map defined = {0};
  for (int i = 0; i < pieces->count; i++)
    if (pieces->at[i].name) map_put_string(ctx, &defined, pieces->at[i].name, &pieces->at[i]);
  for (int i = 0; i < pieces->count; i++) {
    const char *line = pieces->at[i].text;
    if (pieces->at[i].name || *line != '.' || !strstr(line, ".func ")) continue;
    const char *word = strrchr(line, ' ') + 1, *name = copy_string(ctx, word, strcspn(word, "\n"));
    if (!map_get_string(&defined, name)) return name;
  }
  return NULL;
}

void check_ptx(Context *ctx, const char *clang, Source source, const char *ptx) {
  Pieces pieces = split_ptx(ctx, ptx);
  const char *missing = find_undefined(ctx, &pieces);
  if (missing)
    fail(ctx, "libclc lacks %s, which %s calls; name another libclc with GPUFUSE_LIBCLC", missing, source.name);
  const char *fault = find_fault(ctx, &pieces, source.text);
  if (fault) fail(ctx, "in the PTX from %s, %s; name another clang with GPUFUSE_CLANG", clang, fault);
}
