/* The outer layer of a bundle: its header, and sections with their checksums and codecs. */
#include "bundle.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { ZSTD_BEST_RATIO = 1 << 15 }; /* four bytes can stand for a block of 128 KB */

static gfb_status fail_size(const gfb_bundle *bundle, uint64_t expected, gfb_error *error) {
  return FAIL(error, GFB_ERROR_DAMAGED, "the bundle is %s: it has %zu bytes and should have %" PRIu64,
              bundle->size < expected ? "truncated" : "too long", bundle->size, expected);
}

static uint64_t table_end(const gfb_file_header *header) {
  return sizeof *header + (uint64_t)header->section_count * sizeof(gfb_file_section);
}

static gfb_status read_header(const gfb_bundle *bundle, gfb_file_header *header, gfb_error *error) {
  size_t known = bundle->size < sizeof header->magic ? bundle->size : sizeof header->magic;
  if (memcmp(bundle->bytes, GFB_FILE_MAGIC, known) != 0)
    return FAIL(error, GFB_ERROR_DAMAGED, "this is not a gpufuse bundle; gpufusec makes one from a model");
  if (bundle->size < sizeof *header)
    return FAIL(error, GFB_ERROR_DAMAGED, "the bundle is truncated: it has only %zu bytes", bundle->size);
  memcpy(header, bundle->bytes, sizeof *header);
  if (header->section_count > GFB_FILE_MAX_SECTIONS || table_end(header) > header->file_size)
    return FAIL_DAMAGED(error, "it claims %" PRIu32 " sections", header->section_count);
  if (table_end(header) > bundle->size) return fail_size(bundle, header->file_size, error);
  size_t start = offsetof(gfb_file_header, version);
  if (XXH3_64bits(bundle->bytes + start, (size_t)table_end(header) - start) != header->checksum || !header->version)
    return FAIL_DAMAGED(error, "the checksum of its header is wrong");
  if (header->version > GFB_FILE_VERSION)
    return FAIL_TOO_NEW(error, "its format has version %" PRIu32 ", and this one reads up to %d", header->version,
                        GFB_FILE_VERSION);
  return header->file_size == bundle->size ? GFB_OK : fail_size(bundle, header->file_size, error);
}

static const char *kind_name(uint32_t kind) {
  if (kind < GFB_FILE_TABLE_COUNT) return "metadata";
  return kind == GFB_SECTION_CODE_DATA ? "code" : kind == GFB_SECTION_WEIGHT_DATA ? "weights" : NULL;
}

static gfb_status check_codec(const gfb_file_section *section, uint32_t index, gfb_error *error) {
  if (section->codec > GFB_CODEC_ZSTD)
    return FAIL_TOO_NEW(error, "section %" PRIu32 " has codec %" PRIu32, index, section->codec);
  bool possible = section->codec == GFB_CODEC_NONE ? section->size == section->stored_size
                                                   : section->size <= GFB_FILE_MAX_UNPACKED &&
                                                         section->size / ZSTD_BEST_RATIO <= section->stored_size;
  if (!possible)
    return FAIL_DAMAGED(error, "section %" PRIu32 " claims to unpack from %" PRIu64 " bytes to %" PRIu64, index,
                        section->stored_size, section->size);
  return GFB_OK;
}

/* Sections lie in order without overlap, so no byte is hashed twice. */
static gfb_status read_section(gfb_bundle *bundle, uint32_t index, uint64_t *end, gfb_error *error) {
  gfb_file_section *section = &bundle->sections[index].file;
  memcpy(section, bundle->bytes + sizeof(gfb_file_header) + index * sizeof *section, sizeof *section);
  if (section->offset < *end || !fits_within(section->offset, section->stored_size, bundle->size))
    return FAIL_DAMAGED(error, "section %" PRIu32 " claims %" PRIu64 " bytes at offset %" PRIu64 " of %zu", index,
                        section->stored_size, section->offset, bundle->size);
  *end = section->offset + section->stored_size;
  const char *kind = kind_name(section->kind);
  bundle->sections[index].info = (gfb_section){kind ? kind : "unknown", section->offset, section->stored_size,
                                               section->size, section->codec != GFB_CODEC_NONE};
  if (!kind && section->flags & GFB_SECTION_REQUIRED)
    return FAIL_TOO_NEW(error, "it requires a section of kind %" PRIu32, section->kind);
  if (!kind) return GFB_OK;
  TRY(check_codec(section, index, error));
  if (XXH3_64bits(bundle->bytes + section->offset, (size_t)section->stored_size) != section->checksum)
    return FAIL_DAMAGED(error, "the checksum of section %" PRIu32 " (%s) is wrong", index, kind);
  return GFB_OK;
}

gfb_status gfbi_read_sections(gfb_bundle *bundle, gfb_error *error) {
  gfb_file_header header;
  TRY(read_header(bundle, &header, error));
  bundle->model.file_size = header.file_size;
  bundle->model.format_version = header.version;
  bundle->model.section_count = header.section_count;
  bundle->sections = gfbi_bundle_allocate(bundle, header.section_count, sizeof(Section));
  if (!bundle->sections) return FAIL_MEMORY(error);
  uint64_t end = table_end(&header);
  for (uint32_t i = 0; i < header.section_count; i++) TRY(read_section(bundle, i, &end, error));
  return GFB_OK;
}

gfb_status gfbi_unpack_section(const gfb_bundle *bundle, uint32_t index, uint8_t **data, gfb_error *error) {
  const gfb_file_section *section = &bundle->sections[index].file;
  const uint8_t *stored = bundle->bytes + section->offset;
  size_t size = (size_t)section->size, made = size;
  *data = malloc(size + 1);
  if (!*data) return FAIL_MEMORY(error);
  (*data)[size] = 0;
  if (section->codec == GFB_CODEC_ZSTD)
    made = ZSTD_decompress(*data, size, stored, (size_t)section->stored_size);
  else
    memcpy(*data, stored, size);
  if (made == size) return GFB_OK;
  free(*data);
  *data = NULL;
  if (ZSTD_getErrorCode(made) == ZSTD_error_memory_allocation) return FAIL_MEMORY(error);
  return FAIL_DAMAGED(error, "section %" PRIu32 " does not unpack to its %zu bytes", index, size);
}

/* An earlier release's records are shorter than ours and gain zeros; a later one's are longer and lose their ends. */
gfb_status gfbi_unpack_records(const gfb_bundle *bundle, uint32_t index, size_t known, void **records,
                               gfb_error *error) {
  const gfb_file_section *section = &bundle->sections[index].file;
  size_t stored = section->record_size, count = (size_t)section->size / stored;
  uint8_t *data;
  TRY(gfbi_unpack_section(bundle, index, &data, error));
  *records = data;
  if (stored == known) return GFB_OK;
  uint8_t *resized = calloc(count + 1, known);
  size_t common = stored < known ? stored : known;
  for (size_t i = 0; resized && i < count; i++) memcpy(resized + i * known, data + i * stored, common);
  free(data);
  *records = resized;
  return resized ? GFB_OK : FAIL_MEMORY(error);
}
