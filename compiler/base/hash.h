/* Hashes for tables and for recognising equal contents. They are the same on every machine. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

static inline uint64_t hash_bytes(const void *bytes, size_t size) { return XXH3_64bits(bytes, size); }

static inline uint64_t hash_mix(uint64_t seed, uint64_t word) {
  uint64_t h = (seed ^ word) * 0x9e3779b97f4a7c15U;
  return h ^ (h >> 29) ^ (h >> 47);
}

#endif
