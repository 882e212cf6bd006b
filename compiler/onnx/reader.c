/* The readers' limits and located errors. */
#include "onnx/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/mapping.h"

enum { EXCERPT_REACH = 60 };

Reader reader_start(Context *ctx, const char *path, const void *bytes, size_t size) {
  Reader r = {.ctx = ctx, .path = format(ctx, "%s", path), .model = NEW(ctx, OnnxModel), .bytes = bytes, .size = size};
  if (!size) reader_fail(&r, NULL, "the file is empty");
  if (size > (size_t)ONNX_MAX_FILE_BYTES)
    reader_fail(&r, NULL, "the file has %zu bytes and ONNX allows under 2 GB; keep the weights as external data", size);
  PUSH(ctx, r.model->files, r.path);
  r.model->fingerprint = hash_bytes(bytes, size);
  note_bytes_read(ctx, (int64_t)size);
  return r;
}

static bool continues_character(char c) { return ((unsigned char)c & 0xc0) == 0x80; }

static int count_characters(const char *from, const char *to) {
  int count = 0;
  for (; from < to; from++) count += !continues_character(*from);
  return count;
}

/* The line around `at`, cut to fit a terminal, above a caret. */
static const char *excerpt(const Reader *r, const char *line, const char *at) {
  const char *from = at - line > EXCERPT_REACH ? at - EXCERPT_REACH : line, *to = at;
  while (from < at && continues_character(*from)) from++;
  while (to < r->text_end && *to != '\n' && *to != '\r' && (to - at < EXCERPT_REACH || continues_character(*to))) to++;
  char *shown = copy_string(r->ctx, from, (size_t)(to - from));
  for (char *c = shown; c < shown + (to - from); c++)
    if ((unsigned char)*c < ' ') *c = ' ';
  return format(r->ctx, "  %s\n  %*s^", shown, count_characters(from, at), "");
}

void reader_fail(const Reader *r, const char *at, const char *pattern, ...) {
  char message[2048];
  va_list args;
  va_start(args, pattern);
  (void)vsnprintf(message, sizeof message, pattern, args);
  va_end(args);
  if (!at) fail(r->ctx, "%s: %s", r->path, message);
  int number = 1;
  const char *line = r->text;
  for (const char *c = r->text; c < at; c++) {
    if (*c != '\n' && (*c != '\r' || (c + 1 < r->text_end && c[1] == '\n'))) continue;
    number++;
    line = c + 1;
  }
  fail(r->ctx, "%s:%d:%d: %s\n%s", r->path, number, count_characters(line, at) + 1, message, excerpt(r, line, at));
}

void reader_enter_graph(Reader *r, const char *at) {
  if (++r->depth > ONNX_MAX_NESTING) reader_fail(r, at, "the nesting is deeper than the limit of %d", ONNX_MAX_NESTING);
}

void reader_count_node(Reader *r, const char *at) {
  if (++r->nodes > ONNX_MAX_NODES) reader_fail(r, at, "the model has more than the limit of %d nodes", ONNX_MAX_NODES);
}

const char *plain_domain(const char *domain) { return strcmp(domain, "ai.onnx") ? domain : ""; }
