#include "toolchain/ptx_text.h"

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

Pieces split_ptx(Context *ctx, const char *ptx) {
  Pieces pieces = {0};
  for (const char *end; *ptx; ptx = end) {
    PtxPiece piece = {.name = defined_name(ctx, ptx)};
    end = piece.name ? function_end(ptx) : next_line(ptx);
    piece.text = copy_string(ctx, ptx, (size_t)(end - ptx));
    piece.entry = piece.name && memmem(ptx, strcspn(ptx, "\n"), ".entry ", strlen(".entry "));
    PUSH(ctx, pieces, piece);
  }
  return pieces;
}

const PtxPiece *find_entry(const Pieces *pieces, const char *name) {
  for (int i = 0; i < pieces->count; i++)
    if (pieces->at[i].entry && !strcmp(pieces->at[i].name, name)) return &pieces->at[i];
  return NULL;
}
