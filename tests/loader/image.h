/* A bundle's bytes, for tests that edit them as damage or a later release might. */
#ifndef TESTS_LOADER_IMAGE_H
#define TESTS_LOADER_IMAGE_H

#include "base/context.h"
#include <gpufuse/format.h>

typedef struct {
  uint8_t *bytes;
  size_t size;
} Image;

Image image_read(Context *ctx, const char *path);

/* A copy with no section compressed and `padding` more bytes in each record, and with one more section, of a kind that
 * no loader knows and that is optional. */
Image image_expand(Context *ctx, Image image, uint32_t padding);

/* Makes the file's size and all checksums that can be computed right, whatever else is wrong. */
void image_seal(Image image);

static inline gfb_file_header *image_header(Image image) { return (gfb_file_header *)image.bytes; }
static inline gfb_file_section *image_sections(Image image) { return (gfb_file_section *)(image_header(image) + 1); }

static inline uint8_t *image_first_record(Image image, gfb_file_section_kind kind) {
  const gfb_file_section *section = image_sections(image);
  while (section->kind != kind) section++;
  return image.bytes + section->offset;
}

/* The records of a table in an expanded image. */
#define IMAGE_TABLE(image, kind, Record) ((Record *)((image).bytes + image_sections(image)[GFB_SECTION_##kind].offset))

#endif
