/* What the compiler asks of a device, and how that travels between `gpufusec --remote` and `gpufuse serve`.
 *
 * The server speaks first, with one line of text that names its release. Then the compiler sends a request and waits
 * for its reply, again and again, until it closes the stream. On the wire a message is a header, its text and its data.
 * Numbers are little-endian, as tensors and bundles are, and checksums cover every byte. Both ends must be of one
 * release, so all but the greeting may change in the next. */
#ifndef TOOLKIT_PROTOCOL_H
#define TOOLKIT_PROTOCOL_H

#include <gpufuse/gpufuse.h>
#include <stdbool.h>

/* The greeting is GREETING_START, protocol_release() and a line feed. */
#define GREETING_START "gpufuse-serve "
const char *protocol_release(void); /* "0.1.0 (protocol 1)" */

enum { HEADER_BYTES = 48, NUMBER_BYTES = 8, MOST_TEXT_BYTES = 1 << 16, HEARTBEATS_A_SECOND = 4 };

typedef enum {
  /* Requests, with the fields that they use -> those of their REPLY_DONE. From the third on, each names a `bundle`. */
  REQUEST_OPEN = 1,       /* text: --device; data: a bundle that does nothing -> data: a DeviceDescription */
  REQUEST_LOAD,           /* text: a target; index: a shape set; data: a bundle -> bundle */
  REQUEST_BINARY,         /* index: a program -> data */
  REQUEST_SIZES,          /* data: a number for each dimension */
  REQUEST_INPUT_BYTES,    /* index: an input -> number */
  REQUEST_PORT,           /* index: an input or an output; number: its gfb_place -> index: its tensor */
  REQUEST_WRITE,          /* index: a tensor; data */
  REQUEST_READ,           /* index: a tensor; number: its bytes -> data */
  REQUEST_LAUNCH,         /* index: a launch -> number: nanoseconds */
  REQUEST_BATCH_MODIFIER, /* index: a launch; number */
  REQUEST_RUN,            /* -> number: nanoseconds */
  REQUEST_PROFILE,        /* -> data: nanoseconds for each launch of the Run stage */

  REPLY_DONE = 64,
  REPLY_FAILED, /* text: the loader's sentence */

  /* A server's last words. */
  REPLY_CRASHED, /* text: how the driver ended its process */
  REPLY_DAMAGED, /* number: 1 if the request was cut short, and 0 if it was altered */

  /* Heartbeats, by which the compiler tells a slow link and a slow driver from a dead link. */
  REPLY_RECEIVING,
  REPLY_WORKING
} MessageKind;

typedef struct {
  uint32_t kind; /* a MessageKind */
  uint32_t bundle, index;
  int64_t number;
  const char *text; /* NULL is sent as an empty one */
  const void *data;
  size_t size;
} Message;

void put_number(uint8_t bytes[NUMBER_BYTES], uint64_t number);
uint64_t get_number(const uint8_t bytes[NUMBER_BYTES]);

size_t text_bytes(const Message *message); /* that follow its header; a longer text than the limit is cut off */
void encode_header(const Message *message, uint8_t header[HEADER_BYTES]);

/* Fills in all but the text and the data, and gives the text's size. False if the header is damaged. */
bool decode_header(const uint8_t header[HEADER_BYTES], Message *message, size_t *text_size);
bool matches_header(const Message *message, const uint8_t header[HEADER_BYTES]); /* once it has its text and data */

typedef enum { PROCESSOR_OTHER, PROCESSOR_X86_64, PROCESSOR_ARM64 } Processor;

typedef struct {
  gfb_device device; /* OpenCL's handles do not travel */
  const char *version, *extensions;
  uint32_t processor; /* of the computer that runs the driver */
} DeviceDescription;

/* Returns how many bytes it takes, and writes them unless `bytes` is NULL. */
size_t encode_description(const DeviceDescription *description, uint8_t *bytes);

/* The texts stay in `bytes`. False unless those are one description, with numbers that fit signed integers. */
bool decode_description(const uint8_t *bytes, size_t size, DeviceDescription *description);

#endif
