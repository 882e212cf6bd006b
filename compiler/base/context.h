/* One compilation's memory and its way out. Everything is allocated from the context and dies with it, and an error
 * jumps straight to context_try(), so no other code checks for failure or cleans up after one. */
#ifndef BASE_CONTEXT_H
#define BASE_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct Context Context;

Context *context_create(void);
void context_destroy(Context *ctx);

/* Runs body. Returns NULL, or the message of the fail() that ended it, which lives as long as the context. Nests. */
const char *context_try(Context *ctx, void (*body)(Context *ctx, void *user), void *user);

/* Calls release(resource) when the context is destroyed, last registered first: for mappings, files and handles. */
void context_defer(Context *ctx, void (*release)(void *resource), void *resource);

/* Sets the place that starts later messages, such as "node 'conv1' (Conv)", or NULL. Returns the previous one. */
const char *context_locate(Context *ctx, const char *place);

/* A message is a sentence without its full stop. Control characters but newlines are escaped, as names are foreign. */
_Noreturn void fail(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
void warn(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
void note(Context *ctx, const char *format, ...) PRINTF_LIKE(2);

/* True once for each topic. A warning or a note is never repeated word for word; this is for one whose figures change
 * with the set of shapes. */
bool first_mention(Context *ctx, const char *topic);

/* For the compiler's own invariants; never compiled out. */
#define CHECK(ctx, condition)                                                                                          \
  ((condition) ? (void)0 : fail(ctx, "internal error: %s:%d: %s", __func__, __LINE__, #condition))

/* Zeroed memory, aligned for any type. Never NULL. */
void *allocate(Context *ctx, int64_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(ctx, Type) ((Type *)allocate(ctx, 1, sizeof(Type)))
#define KEEP(ctx, Type, ...)                                                                                           \
  ((Type *)memcpy(NEW(ctx, Type), &(Type){__VA_ARGS__}, sizeof(Type))) /* with those fields */
#define NEW_ARRAY(ctx, Type, count) ((Type *)allocate(ctx, count, sizeof(Type)))

/* The same for memory worth giving back early, such as a weight. release_block() takes NULL too. */
void *allocate_block(Context *ctx, int64_t bytes) __attribute__((returns_nonnull));
void release_block(Context *ctx, void *block);

#endif
