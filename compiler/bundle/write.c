/* Puts the sections into a file, and its header and section table in front of them. */
#include "bundle/output.h"
#include "bundle/writer.h"

#include <string.h>
#define XXH_STATIC_LINKING_ONLY /* a hash's state on the stack */
#include <xxhash.h>
#include <zstd.h>

enum { CODE_LEVEL = 9, WEIGHTS_LEVEL = 3 };

static void hold(Context *ctx, Contents *contents, BundleBytes bytes) {
  contents->size = bytes.size;
  PUSH(ctx, contents->pieces, (Piece){.bytes = bytes});
}

static Contents table_section(const Writer *w, int kind) {
  static const Contents tables[] = {
#define X(name, record, least, flags)                                                                                  \
  {.kind = GFB_SECTION_##name, .record_size = sizeof(record), .optional = (flags) == GFB_SECTION_OPTIONAL},
      GFB_FILE_TABLES(X)
#undef X
  };
  Contents section = tables[kind];
  hold(w->ctx, &section, (BundleBytes){w->tables[kind].chars, (int64_t)w->tables[kind].length});
  return section;
}

static void list_sections(Writer *w) {
  for (int kind = 0; kind < GFB_FILE_FIRST_TABLE_COUNT; kind++) PUSH(w->ctx, w->sections, (Contents){0});
  for (int i = 0; i < w->codes.count; i++) {
    PUSH(w->ctx, w->sections, (Contents){.kind = GFB_SECTION_CODE_DATA});
    hold(w->ctx, &w->sections.at[w->sections.count - 1], w->codes.at[i]);
  }
  lay_out_weights(w); /* which completes the table of weights */
  int64_t metadata = 0;
  for (int kind = 0; kind < GFB_FILE_TABLE_COUNT; kind++) {
    Contents table = table_section(w, kind);
    metadata += table.size;
    /* A later table is left out when empty, so that only the bundles that use it can need a later loader. */
    if (kind < GFB_FILE_FIRST_TABLE_COUNT)
      w->sections.at[kind] = table;
    else if (table.size)
      PUSH(w->ctx, w->sections, table);
  }
  if (metadata > GFB_FILE_MAX_METADATA || w->sections.count > GFB_FILE_MAX_SECTIONS)
    fail(w->ctx,
         "the bundle would have %lld bytes of metadata in %d sections, and the limits are %d and %d; "
         "compile fewer shapes or targets into one bundle",
         (long long)metadata, w->sections.count, GFB_FILE_MAX_METADATA, GFB_FILE_MAX_SECTIONS);
}

/* With the zeros between its pieces. */
static void stream_contents(const Writer *w, const Contents *contents, ByteSink sink) {
  static const char zeros[GFB_FILE_TENSOR_ALIGNMENT];
  ByteSource source = w->bundle->weight_source;
  int64_t end = 0;
  for (const Piece *piece = contents->pieces.at; piece != END_OF(contents->pieces); piece++) {
    sink.take(sink.user, zeros, piece->offset - end);
    if (piece->bytes.data)
      sink.take(sink.user, piece->bytes.data, piece->bytes.size);
    else if (piece->bytes.size)
      source.make(source.user, piece->weight, sink);
    end = piece->offset + piece->bytes.size;
  }
}

static void append_to_memory(void *user, const void *piece, int64_t bytes) {
  char **end = user;
  memcpy(*end, piece, (size_t)bytes);
  *end += bytes;
}

typedef struct {
  XXH3_state_t hash;
  Output *out;
  int64_t end;
} RawSection;

static void append_to_file(void *user, const void *piece, int64_t bytes) {
  RawSection *raw = user;
  XXH3_64bits_update(&raw->hash, piece, (size_t)bytes);
  output_write(raw->out, raw->end, piece, bytes);
  raw->end += bytes;
}

/* From `gathered`, or without that a piece at a time. */
static void write_raw(const Writer *w, Output *out, const Contents *contents, const char *gathered,
                      gfb_file_section *section) {
  section->offset = (uint64_t)round_up((int64_t)section->offset, GFB_FILE_WEIGHTS_ALIGNMENT);
  RawSection raw = {.out = out, .end = (int64_t)section->offset};
  XXH3_64bits_reset(&raw.hash);
  if (gathered)
    append_to_file(&raw, gathered, contents->size);
  else
    stream_contents(w, contents, (ByteSink){append_to_file, &raw});
  section->stored_size = section->size;
  section->checksum = XXH3_64bits_digest(&raw.hash);
}

static void write_compressed(Output *out, const char *gathered, gfb_file_section *section) {
  size_t size = (size_t)section->size, bound = ZSTD_compressBound(size);
  char *packed = allocate_block(out->ctx, (int64_t)bound);
  int level = section->kind == GFB_SECTION_WEIGHT_DATA ? WEIGHTS_LEVEL : CODE_LEVEL;
  size_t stored = ZSTD_compress(packed, bound, gathered, size, level);
  if (ZSTD_isError(stored)) fail(out->ctx, "cannot compress %s: %s", out->path, ZSTD_getErrorName(stored));
  output_write(out, (int64_t)section->offset, packed, (int64_t)stored);
  section->codec = GFB_CODEC_ZSTD;
  section->stored_size = stored;
  section->checksum = XXH3_64bits(packed, stored);
  release_block(out->ctx, packed);
}

static bool can_be_compressed(const Contents *contents) { return contents->size <= GFB_FILE_MAX_UNPACKED; }

/* One that can be compressed is first gathered in `room`. */
static gfb_file_section write_section(const Writer *w, Output *out, const Contents *contents, int64_t offset,
                                      char *room) {
  gfb_file_section section = {.kind = contents->kind,
                              .flags = contents->optional ? GFB_SECTION_OPTIONAL : GFB_SECTION_REQUIRED,
                              .record_size = contents->record_size,
                              .offset = (uint64_t)offset,
                              .size = (uint64_t)contents->size};
  if (!can_be_compressed(contents)) {
    write_raw(w, out, contents, NULL, &section);
    return section;
  }
  stream_contents(w, contents, (ByteSink){append_to_memory, &(char *){room}});
  if (contents->kind != GFB_SECTION_WEIGHT_DATA || weights_are_worth_compressing(contents, room))
    write_compressed(out, room, &section);
  else
    write_raw(w, out, contents, room, &section);
  return section;
}

static char *make_room(const Writer *w) {
  int64_t most = 0;
  for (int i = 0; i < w->sections.count; i++)
    if (can_be_compressed(&w->sections.at[i])) most = max_i64(most, w->sections.at[i].size);
  return allocate_block(w->ctx, most);
}

static int64_t write_file(const Writer *w, Output *out) {
  int64_t front_size = (int64_t)(sizeof(gfb_file_header) + (size_t)w->sections.count * sizeof(gfb_file_section));
  gfb_file_header *header = allocate(w->ctx, front_size, 1);
  gfb_file_section *sections = (gfb_file_section *)(header + 1);
  int64_t end = front_size;
  char *room = make_room(w);
  for (int i = 0; i < w->sections.count; i++) {
    sections[i] = write_section(w, out, &w->sections.at[i], end, room);
    end = (int64_t)(sections[i].offset + sections[i].stored_size);
  }
  release_block(w->ctx, room);
  memcpy(header->magic, GFB_FILE_MAGIC, sizeof header->magic);
  header->version = GFB_FILE_VERSION;
  header->section_count = (uint32_t)w->sections.count;
  header->file_size = (uint64_t)end;
  size_t hashed = offsetof(gfb_file_header, version);
  header->checksum = XXH3_64bits((const char *)header + hashed, (size_t)front_size - hashed);
  output_write(out, 0, header, front_size);
  return end;
}

static void check_file(const Output *out, int64_t size) {
  gfb_bundle *bundle;
  gfb_error error;
  if (gfb_bundle_open_fd(out->fd, 0, (uint64_t)size, NULL, &bundle, &error))
    fail(out->ctx, "cannot write %s, as the loader would refuse it: %s", out->path, error.message);
  gfb_bundle_close(bundle);
}

static int64_t write_bundle(const Bundle *bundle, Output *out) {
  Writer writer = {.ctx = out->ctx, .bundle = bundle};
  build_tables(&writer);
  list_sections(&writer);
  int64_t size = write_file(&writer, out);
  for (int kind = 0; kind < GFB_FILE_TABLE_COUNT; kind++) text_release(&writer.tables[kind]);
  return size;
}

int64_t bundle_write(Context *ctx, const Bundle *bundle, const char *path) {
  Output *out = output_open(ctx, path);
  int64_t size = write_bundle(bundle, out);
  check_file(out, size);
  output_commit(out);
  return size;
}

BundleBytes bundle_encode(Context *ctx, const Bundle *bundle) {
  Output *out = output_open_in_memory(ctx, "a bundle in memory");
  int64_t size = write_bundle(bundle, out);
  return (BundleBytes){output_map(out, size), size};
}
