#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void drop_partial_character(unsigned char *text, size_t length) {
  while (length && (text[length - 1] & 0xc0) == 0x80) length--;
  if (length && text[length - 1] >= 0xc0) length--;
  text[length] = 0;
}

static void append(gfb_error *error, const char *format, va_list args) {
  size_t start = strlen(error->message), room = sizeof error->message - start;
  unsigned char *text = (unsigned char *)error->message + start;
  if ((size_t)vsnprintf((char *)text, room, format, args) >= room) drop_partial_character(text, room - 1);
  for (; *text; text++) {
    if (*text < ' ' || *text == 0x7f) *text = '?';
    if (*text == 0xc2 && (text[1] & 0xe0) == 0x80) text[0] = text[1] = '?'; /* U+0080 to U+009F */
  }
}

void gfbi_set_error(gfb_error *error, gfb_status status, const char *format, ...) {
  if (!error) return;
  error->status = status;
  error->driver_code = 0;
  error->message[0] = 0;
  va_list args;
  va_start(args, format);
  append(error, format, args);
  va_end(args);
}

void gfbi_extend_error(gfb_error *error, const char *format, ...) {
  if (!error) return;
  va_list args;
  va_start(args, format);
  append(error, format, args);
  va_end(args);
}

gfb_status gfbi_read_options(void *ours, size_t size, const void *theirs, gfb_error *error) {
  memset(ours, 0, size);
  if (!theirs) return GFB_OK;
  size_t given = *(const size_t *)theirs;
  if (given == 0 || given > 4096 || given % sizeof(size_t))
    return FAIL(error, GFB_ERROR_ARGUMENT, "the options' size field is %zu; set it to their sizeof", given);
  for (size_t i = size; i < given; i++)
    if (((const char *)theirs)[i])
      return FAIL(error, GFB_ERROR_TOO_NEW, "an option is set that loader %s does not know", gfb_version());
  memcpy(ours, theirs, given < size ? given : size);
  return GFB_OK;
}
