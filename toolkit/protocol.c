#include "protocol.h"

#include <string.h>
#include <xxhash.h>

/* The number tells apart the builds between two releases: raise it with any change to the messages. */
const char *protocol_release(void) { return GPUFUSE_VERSION " (protocol 1)"; }

void put_number(uint8_t bytes[NUMBER_BYTES], uint64_t number) {
  for (int i = 0; i < NUMBER_BYTES; i++) bytes[i] = (uint8_t)(number >> 8 * i);
}

uint64_t get_number(const uint8_t bytes[NUMBER_BYTES]) {
  uint64_t number = 0;
  for (int i = 0; i < NUMBER_BYTES; i++) number |= (uint64_t)bytes[i] << 8 * i;
  return number;
}

/* ---- Messages ---- */

/* The offsets of a header's numbers. The first two hold a pair of 32-bit ones each. */
enum { KIND_AND_TEXT_SIZE = 0, BUNDLE_AND_INDEX = 8, NUMBER = 16, DATA_SIZE = 24, BODY_SUM = 32, HEADER_SUM = 40 };
_Static_assert(HEADER_SUM + NUMBER_BYTES == HEADER_BYTES, "the header's checksum ends it");

size_t text_bytes(const Message *message) {
  size_t size = message->text ? strlen(message->text) : 0;
  return size < MOST_TEXT_BYTES ? size : MOST_TEXT_BYTES;
}

static uint64_t body_sum(const Message *message) {
  return XXH3_64bits_withSeed(message->data, message->size, XXH3_64bits(message->text, text_bytes(message)));
}

void encode_header(const Message *message, uint8_t header[HEADER_BYTES]) {
  put_number(header + KIND_AND_TEXT_SIZE, message->kind | (uint64_t)text_bytes(message) << 32);
  put_number(header + BUNDLE_AND_INDEX, message->bundle | (uint64_t)message->index << 32);
  put_number(header + NUMBER, (uint64_t)message->number);
  put_number(header + DATA_SIZE, message->size);
  put_number(header + BODY_SUM, body_sum(message));
  put_number(header + HEADER_SUM, XXH3_64bits(header, HEADER_SUM));
}

bool decode_header(const uint8_t header[HEADER_BYTES], Message *message, size_t *text_size) {
  uint64_t kind_and_text_size = get_number(header + KIND_AND_TEXT_SIZE);
  uint64_t bundle_and_index = get_number(header + BUNDLE_AND_INDEX), size = get_number(header + DATA_SIZE);
  *text_size = (size_t)(kind_and_text_size >> 32);
  *message = (Message){.kind = (uint32_t)kind_and_text_size,
                       .bundle = (uint32_t)bundle_and_index,
                       .index = (uint32_t)(bundle_and_index >> 32),
                       .number = (int64_t)get_number(header + NUMBER),
                       .size = (size_t)size};
  return get_number(header + HEADER_SUM) == XXH3_64bits(header, HEADER_SUM) && *text_size <= MOST_TEXT_BYTES &&
         size <= PTRDIFF_MAX;
}

bool matches_header(const Message *message, const uint8_t header[HEADER_BYTES]) {
  return get_number(header + BODY_SUM) == body_sum(message);
}

/* ---- A device: its numbers, then its texts, each with its zero byte ---- */

/* clang-format off */
#define WIDE_NUMBERS(X)                                                                                                \
  X(device.features) X(device.global_memory) X(device.max_allocation) X(device.local_memory) X(device.max_group_size)  \
  X(device.max_group_dims[0]) X(device.max_group_dims[1]) X(device.max_group_dims[2]) X(device.max_argument_bytes)
#define NARROW_NUMBERS(X)                                                                                              \
  X(device.device_class) X(device.nvidia_capability) X(device.compute_units) X(device.float_vector_width)              \
  X(device.buffer_alignment) X(device.address_bits) X(processor)
#define TEXTS(X)                                                                                                       \
  X(device.name) X(device.platform_name) X(device.driver_version) X(device.identity) X(version) X(extensions)
/* clang-format on */

_Static_assert(offsetof(gfb_device, address_bits) + sizeof(uint32_t) == sizeof(gfb_device),
               "a new field of gfb_device must join the lists above, or the compiler will see it as 0");

size_t encode_description(const DeviceDescription *description, uint8_t *bytes) {
#define X(field) description->field,
  const uint64_t numbers[] = {WIDE_NUMBERS(X) NARROW_NUMBERS(X)};
  const char *const texts[] = {TEXTS(X)};
#undef X
  size_t size = 0;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++, size += NUMBER_BYTES)
    if (bytes) put_number(bytes + size, numbers[i]);
  for (size_t i = 0; i < sizeof texts / sizeof *texts; size += strlen(texts[i++]) + 1)
    if (bytes) memcpy(bytes + size, texts[i], strlen(texts[i]) + 1);
  return size;
}

typedef struct {
  const uint8_t *at;
  size_t left;
  bool failed;
} Reader;

static const uint8_t *take(Reader *reader, size_t size) {
  reader->at += size;
  reader->left -= size;
  return reader->at - size;
}

static uint64_t take_number(Reader *reader, uint64_t most) {
  reader->failed |= reader->left < NUMBER_BYTES || get_number(reader->at) > most;
  return reader->failed ? 0 : get_number(take(reader, NUMBER_BYTES));
}

static const char *take_text(Reader *reader) {
  reader->failed |= !reader->left || !memchr(reader->at, 0, reader->left);
  return reader->failed ? "" : (const char *)take(reader, strlen((const char *)reader->at) + 1);
}

bool decode_description(const uint8_t *bytes, size_t size, DeviceDescription *description) {
  Reader reader = {bytes, size, false};
  *description = (DeviceDescription){0};
#define WIDE(field) description->field = take_number(&reader, INT64_MAX);
#define NARROW(field) description->field = (uint32_t)take_number(&reader, INT32_MAX);
#define TEXT(field) description->field = take_text(&reader);
  WIDE_NUMBERS(WIDE)
  NARROW_NUMBERS(NARROW)
  TEXTS(TEXT)
  return !reader.failed && !reader.left && description->device.device_class <= GFB_CLASS_GPU &&
         description->processor <= PROCESSOR_ARM64;
}
