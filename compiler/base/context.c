#include "base/context.h"

#include "base/mapping.h"
#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 1 << 18, MESSAGE_BYTES = 1 << 14 };

typedef struct Block {
  alignas(max_align_t) struct Block *previous;
  struct Block *next;
} Block;

typedef struct Deferred {
  void (*release)(void *resource);
  void *resource;
  struct Deferred *next;
} Deferred;

typedef struct Mention {
  struct Mention *next;
  char topic[];
} Mention;

struct Context {
  Block blocks; /* the head of a ring */
  char *chunk;
  size_t chunk_left;
  Deferred *deferred;
  Mention *mentions;
  Mappings mappings;
  jmp_buf *on_error;
  const char *place;
  char message[MESSAGE_BYTES];
};

Context *context_create(void) {
  Context *ctx = calloc(1, sizeof *ctx);
  if (!ctx) {
    (void)fputs("gpufusec: error: out of memory\n", stderr);
    exit(1);
  }
  ctx->blocks.previous = ctx->blocks.next = &ctx->blocks;
  return ctx;
}

void context_destroy(Context *ctx) {
  for (Deferred *d = ctx->deferred; d; d = d->next) d->release(d->resource);
  for (Block *block = ctx->blocks.next, *next; block != &ctx->blocks; block = next) {
    next = block->next;
    free(block);
  }
  free(ctx);
}

const char *context_try(Context *ctx, void (*body)(Context *ctx, void *user), void *user) {
  jmp_buf here, *outer = ctx->on_error;
  const char *place = ctx->place, *volatile message = NULL;
  ctx->on_error = &here;
  if (setjmp(here))
    message = ctx->message;
  else
    body(ctx, user);
  ctx->on_error = outer;
  ctx->place = place;
  return message;
}

void context_defer(Context *ctx, void (*release)(void *resource), void *resource) {
  Deferred *d = NEW(ctx, Deferred);
  *d = (Deferred){release, resource, ctx->deferred};
  ctx->deferred = d;
}

Mappings *context_mappings(Context *ctx) { return &ctx->mappings; }

const char *context_locate(Context *ctx, const char *place) {
  const char *previous = ctx->place;
  ctx->place = place;
  return previous;
}

static void compose(const Context *ctx, char out[MESSAGE_BYTES], const char *format, va_list args) {
  char raw[MESSAGE_BYTES];
  int start = ctx->place ? snprintf(raw, sizeof raw, "%.1000s: ", ctx->place) : 0;
  (void)vsnprintf(raw + start, sizeof raw - (size_t)start, format, args);
  int length = 0;
  for (const unsigned char *c = (unsigned char *)raw; *c && length < MESSAGE_BYTES - 5; c++) {
    if ((*c < ' ' && *c != '\n') || *c == 0x7f)
      length += snprintf(out + length, 5, "\\x%02x", *c);
    else
      out[length++] = (char)*c;
  }
  out[length] = 0;
}

void fail(Context *ctx, const char *format, ...) {
  va_list args;
  va_start(args, format);
  compose(ctx, ctx->message, format, args);
  va_end(args);
  if (ctx->on_error) longjmp(*ctx->on_error, 1);
  (void)fprintf(stderr, "gpufusec: error: %s\n", ctx->message);
  exit(1);
}

bool first_mention(Context *ctx, const char *topic) {
  for (const Mention *earlier = ctx->mentions; earlier; earlier = earlier->next)
    if (!strcmp(earlier->topic, topic)) return false;
  size_t bytes = strlen(topic) + 1;
  Mention *mention = allocate(ctx, 1, sizeof *mention + bytes);
  memcpy(mention->topic, topic, bytes);
  mention->next = ctx->mentions;
  ctx->mentions = mention;
  return true;
}

static void report(Context *ctx, const char *level, const char *format, va_list args) {
  char message[MESSAGE_BYTES];
  compose(ctx, message, format, args);
  if (first_mention(ctx, message)) (void)fprintf(stderr, "gpufusec: %s: %s\n", level, message);
}

void warn(Context *ctx, const char *format, ...) {
  va_list args;
  va_start(args, format);
  report(ctx, "warning", format, args);
  va_end(args);
}

void note(Context *ctx, const char *format, ...) {
  va_list args;
  va_start(args, format);
  report(ctx, "note", format, args);
  va_end(args);
}

void *allocate_block(Context *ctx, int64_t bytes) {
  Block *block = bytes < 0 ? NULL : calloc(1, sizeof *block + (size_t)bytes);
  if (!block) fail(ctx, "out of memory (%lld bytes wanted)", (long long)bytes);
  *block = (Block){&ctx->blocks, ctx->blocks.next};
  ctx->blocks.next->previous = block;
  ctx->blocks.next = block;
  return block + 1;
}

void release_block(Context *ctx, void *block) {
  (void)ctx;
  if (!block) return;
  Block *header = (Block *)block - 1;
  header->previous->next = header->next;
  header->next->previous = header->previous;
  free(header);
}

void *allocate(Context *ctx, int64_t count, size_t size) {
  int64_t wanted;
  if (count < 0 || __builtin_mul_overflow(count, (int64_t)size, &wanted))
    fail(ctx, "out of memory (%lld items wanted)", (long long)count);
  if (wanted > CHUNK_BYTES / 8) return allocate_block(ctx, wanted);
  size_t bytes = ((size_t)wanted + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (!ctx->chunk || bytes > ctx->chunk_left) {
    ctx->chunk = allocate_block(ctx, CHUNK_BYTES);
    ctx->chunk_left = CHUNK_BYTES;
  }
  ctx->chunk += bytes;
  ctx->chunk_left -= bytes;
  return ctx->chunk - bytes;
}
