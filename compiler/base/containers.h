/* Growable arrays and hash maps in a context's memory. A zeroed one is empty and ready. */
#ifndef BASE_CONTAINERS_H
#define BASE_CONTAINERS_H

#include "base/context.h"

#define Vec(Type)                                                                                                      \
  struct {                                                                                                             \
    Type *at;                                                                                                          \
    int count, capacity;                                                                                               \
  }

/* PUSH(ctx, list, value). The value may be a compound literal, and must not grow the same list. */
#define PUSH(ctx, vec, ...)                                                                                            \
  ((vec).at = vec_reserve(ctx, (vec).at, (vec).count, &(vec).capacity, sizeof *(vec).at),                              \
   (vec).at[(vec).count] = (__VA_ARGS__), (void)(vec).count++)

/* Just past the last element. An empty one may be at NULL, to which not even 0 may be added. */
#define END_OF(list) ((list).count ? (list).at + (list).count : (list).at)

void *vec_reserve(Context *ctx, void *items, int count, int *capacity, size_t size) __attribute__((returns_nonnull));

/* From pointers, or from strings, to pointers; one map keeps to one kind of key. Keys are not copied. */
typedef struct {
  struct MapEntry *entries;
  int count, capacity;
} Map;

void *map_get(const Map *map, const void *key); /* NULL when absent */
void map_put(Context *ctx, Map *map, const void *key, const void *value);
void *map_get_string(const Map *map, const char *key);
void map_put_string(Context *ctx, Map *map, const char *key, const void *value);
void map_release(Context *ctx, Map *map); /* empties it and gives its memory back early */

#endif
