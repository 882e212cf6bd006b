#include "base/containers.h"

#include <limits.h>
#include <string.h>

#include "base/hash.h"

typedef struct MapEntry {
  const void *key;
  const void *value;
  uint64_t hash;
} MapEntry;

void *vec_reserve(Context *ctx, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) return items;
  if (count > INT_MAX / 2) fail(ctx, "a list has grown past %d items", count);
  *capacity = count ? 2 * count : 4;
  void *grown = allocate(ctx, *capacity, size);
  return count ? memcpy(grown, items, (size_t)count * size) : grown;
}

static MapEntry *find(const Map *map, const void *key, uint64_t hash, bool strings) {
  for (uint64_t i = hash;; i++) {
    MapEntry *entry = &map->entries[i & (uint64_t)(map->capacity - 1)];
    if (!entry->key || entry->key == key || (strings && entry->hash == hash && !strcmp(entry->key, key))) return entry;
  }
}

static void grow(Context *ctx, Map *map) {
  Map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
  grown.entries = allocate_block(ctx, grown.capacity * (int64_t)sizeof(MapEntry));
  for (const MapEntry *e = map->entries; e && e < map->entries + map->capacity; e++)
    if (e->key) *find(&grown, e->key, e->hash, false) = *e;
  release_block(ctx, map->entries);
  *map = grown;
}

static void put(Context *ctx, Map *map, MapEntry entry, bool strings) {
  if (2 * map->count >= map->capacity) grow(ctx, map);
  MapEntry *slot = find(map, entry.key, entry.hash, strings);
  map->count += !slot->key;
  *slot = entry;
}

void *map_get(const Map *map, const void *key) {
  return map->count ? (void *)find(map, key, hash_mix(0, (uintptr_t)key), false)->value : NULL;
}

void map_put(Context *ctx, Map *map, const void *key, const void *value) {
  put(ctx, map, (MapEntry){key, value, hash_mix(0, (uintptr_t)key)}, false);
}

void *map_get_string(const Map *map, const char *key) {
  return map->count ? (void *)find(map, key, hash_bytes(key, strlen(key)), true)->value : NULL;
}

void map_put_string(Context *ctx, Map *map, const char *key, const void *value) {
  put(ctx, map, (MapEntry){key, value, hash_bytes(key, strlen(key))}, true);
}

void map_release(Context *ctx, Map *map) {
  release_block(ctx, map->entries);
  *map = (Map){0};
}
