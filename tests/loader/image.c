#include "image.h"

#include "base/hash.h"
#include "base/shape.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

Image image_read(Context *ctx, const char *path) {
  struct stat status;
  FILE *file = fopen(path, "rb");
  CHECK(ctx, file && !stat(path, &status));
  Image image = {allocate_block(ctx, status.st_size), (size_t)status.st_size};
  CHECK(ctx, fread(image.bytes, 1, image.size, file) == image.size && !fclose(file));
  return image;
}

static void expand_section(Context *ctx, const uint8_t *stored, gfb_file_section *section, uint32_t padding,
                           uint8_t *out) {
  if (section->codec == GFB_CODEC_ZSTD) {
    uint8_t *plain = allocate_block(ctx, (int64_t)section->size);
    CHECK(ctx, ZSTD_decompress(plain, section->size, stored, section->stored_size) == section->size);
    stored = plain;
  }
  size_t record = section->record_size;
  if (record > 1) {
    size_t count = section->size / record;
    section->record_size += padding;
    section->size = count * section->record_size;
    memset(out, 0xee, section->size);
    for (size_t i = 0; i < count; i++) memcpy(out + i * section->record_size, stored + i * record, record);
  } else {
    memcpy(out, stored, section->size);
  }
  section->codec = GFB_CODEC_NONE;
  section->stored_size = section->size;
}

Image image_expand(Context *ctx, Image image, uint32_t padding) {
  uint32_t count = image_header(image)->section_count;
  size_t end = sizeof(gfb_file_header) + (count + 1) * sizeof(gfb_file_section), room = end + 8;
  for (uint32_t i = 0; i < count; i++) room += image_sections(image)[i].size * (1 + padding) + 8;
  Image copy = {allocate_block(ctx, (int64_t)room), 0};
  memcpy(copy.bytes, image.bytes, end - sizeof(gfb_file_section));
  for (uint32_t i = 0; i < count; i++) {
    gfb_file_section *section = &image_sections(copy)[i];
    expand_section(ctx, image.bytes + section->offset, section, padding, copy.bytes + end);
    section->offset = end;
    end = (size_t)round_up((int64_t)(end + section->size), 8);
  }
  image_sections(copy)[count] = (gfb_file_section){.kind = 1000, .codec = 7, .offset = end, .stored_size = 8};
  image_header(copy)->section_count++;
  copy.size = end + 8;
  image_seal(copy);
  return copy;
}

void image_seal(Image image) {
  if (image.size < sizeof(gfb_file_header)) return;
  gfb_file_header *header = image_header(image);
  uint64_t end = sizeof *header + (uint64_t)header->section_count * sizeof(gfb_file_section);
  header->file_size = image.size;
  if (end > image.size) return;
  for (uint32_t i = 0; i < header->section_count; i++) {
    gfb_file_section *section = &image_sections(image)[i];
    if (section->offset <= image.size && section->stored_size <= image.size - section->offset)
      section->checksum = hash_bytes(image.bytes + section->offset, section->stored_size);
  }
  size_t start = offsetof(gfb_file_header, version);
  header->checksum = hash_bytes(image.bytes + start, end - start);
}
