/* The folder of programs built from source, and of self-tests' verdicts. An entry is named after a hash of all that it
 * depends on: for a binary, the source, the options and the device's identity. It holds its contents, then that key and
 * a checksum. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { PATH_BYTES = 4096, MAX_ENTRY_BYTES = 1 << 30 };

typedef struct {
  uint64_t key[3];
  uint64_t checksum; /* of everything before it */
} Trailer;

static uint64_t hash_text(const char *text) { return XXH3_64bits(text, strlen(text)); }

static bool name_entry(const gfb_runtime *runtime, uint64_t subject, uint64_t variant, Trailer *trailer,
                       char path[PATH_BYTES]) {
  *trailer = (Trailer){.key = {subject, variant, hash_text(runtime->info.device->identity)}};
  uint64_t name = XXH3_64bits(trailer->key, sizeof trailer->key);
  return (size_t)snprintf(path, PATH_BYTES, "%s/%016" PRIx64 ".gfbc", runtime->cache_dir, name) < PATH_BYTES;
}

static bool name_binary(const gfb_runtime *runtime, const Program *program, const gfb_file_code *code, Trailer *trailer,
                        char path[PATH_BYTES]) {
  uint64_t source = runtime->bundle->sections[code->section].file.checksum;
  return name_entry(runtime, source, hash_text(program->options), trailer, path);
}

/* The header's checksum covers those of all sections. */
static bool name_verdict(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind,
                         Trailer *trailer, char path[PATH_BYTES]) {
  gfb_file_header header;
  memcpy(&header, runtime->bundle->bytes, sizeof header);
  const uint32_t variant[] = {(uint32_t)(target - runtime->bundle->targets), shape, code_kind};
  return runtime->cache_dir &&
         name_entry(runtime, header.checksum, XXH3_64bits(variant, sizeof variant), trailer, path);
}

static void seal(uint8_t *entry, size_t size, Trailer *trailer) {
  memcpy(entry + size, trailer->key, sizeof trailer->key);
  trailer->checksum = XXH3_64bits(entry, size + sizeof trailer->key);
  memcpy(entry + size, trailer, sizeof *trailer);
}

static bool is_sealed(uint8_t *entry, size_t size, Trailer *expected) {
  Trailer found;
  memcpy(&found, entry + size, sizeof found);
  seal(entry, size, expected);
  entry[size] = 0; /* NVIDIA's binaries are text */
  return !memcmp(&found, expected, sizeof found);
}

static uint8_t *read_entry(const char *path, Trailer trailer, size_t *size) {
  int fd = gfbi_open_file(path);
  if (fd < 0) return NULL;
  uint64_t total = 0;
  bool plausible = gfbi_file_size(fd, &total) && total > sizeof trailer && total <= MAX_ENTRY_BYTES;
  uint8_t *entry = plausible ? malloc((size_t)total) : NULL;
  *size = (size_t)total - sizeof trailer;
  bool valid = entry && gfbi_read_file(fd, 0, entry, (size_t)total) && is_sealed(entry, *size, &trailer);
  gfbi_close_file(fd);
  if (valid) return entry;
  free(entry);
  return NULL;
}

uint8_t *gfbi_read_cache(const gfb_runtime *runtime, const Program *program, const gfb_file_code *code, size_t *size) {
  Trailer trailer;
  char path[PATH_BYTES];
  return name_binary(runtime, program, code, &trailer, path) ? read_entry(path, trailer, size) : NULL;
}

static void write_entry(const gfb_runtime *runtime, const Program *program, const LoadedProgram *loaded) {
  Trailer trailer;
  char path[PATH_BYTES];
  size_t size = 0;
  if (!name_binary(runtime, program, loaded->code, &trailer, path)) return;
  uint8_t *entry;
  if (gfbi_fetch_binary(runtime, loaded->program, sizeof trailer, &entry, &size, NULL) || !entry) return;
  seal(entry, size, &trailer);
  gfbi_replace_file(path, entry, size + sizeof trailer);
  free(entry);
}

void gfbi_write_cache(gfb_runtime *runtime) {
  for (uint32_t i = 0; runtime->cache_due && i < runtime->bundle->program_count; i++) {
    LoadedProgram *loaded = &runtime->programs[i];
    if (loaded->unsaved) write_entry(runtime, &runtime->bundle->programs[i], loaded);
    loaded->unsaved = false;
  }
  runtime->cache_due = false;
}

Verdict gfbi_read_verdict(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind) {
  Trailer trailer;
  char path[PATH_BYTES];
  size_t size = 0;
  if (!name_verdict(runtime, target, shape, code_kind, &trailer, path)) return VERDICT_NONE;
  uint8_t *entry = read_entry(path, trailer, &size);
  Verdict verdict = entry && size == 1 && *entry <= VERDICT_FAILED ? (Verdict)*entry : VERDICT_NONE;
  free(entry);
  return verdict;
}

void gfbi_write_verdict(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind,
                        Verdict verdict) {
  Trailer trailer;
  char path[PATH_BYTES];
  if (!name_verdict(runtime, target, shape, code_kind, &trailer, path)) return;
  uint8_t entry[1 + sizeof trailer] = {(uint8_t)verdict};
  seal(entry, 1, &trailer);
  gfbi_replace_file(path, entry, sizeof entry);
}
