#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void reserve(Text *text, size_t more) {
  if (text->length + more < text->capacity) return;
  text->capacity = 2 * (text->length + more) + 64;
  char *grown = allocate_block(text->ctx, (int64_t)text->capacity);
  if (text->length) memcpy(grown, text->chars, text->length);
  release_block(text->ctx, text->chars);
  text->chars = grown;
}

void text_append(Text *text, const char *chars, size_t length) {
  reserve(text, length);
  if (length) memcpy(text->chars + text->length, chars, length);
  text->length += length;
  text->chars[text->length] = 0;
}

static size_t printed_length(const char *format, va_list args) {
  va_list copy;
  va_copy(copy, args);
  int length = vsnprintf(NULL, 0, format, copy);
  va_end(copy);
  return length < 0 ? 0 : (size_t)length;
}

void text_printf(Text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t length = printed_length(format, args);
  reserve(text, length);
  (void)vsnprintf(text->chars + text->length, length + 1, format, args);
  text->length += length;
  va_end(args);
}

const char *text_string(const Text *text) { return text->chars ? text->chars : ""; }

void text_release(Text *text) {
  release_block(text->ctx, text->chars);
  *text = (Text){.ctx = text->ctx};
}

char *format(Context *ctx, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = printed_length(format, args) + 1;
  char *string = allocate(ctx, 1, size);
  (void)vsnprintf(string, size, format, args);
  va_end(args);
  return string;
}

char *copy_string(Context *ctx, const char *chars, size_t length) {
  char *string = allocate(ctx, 1, length + 1);
  return length ? memcpy(string, chars, length) : string;
}

const char *shell_word(Context *ctx, const char *word) {
  static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.,:@%";
  if (*word && !word[strspn(word, PLAIN)]) return word;
  Text quoted = {.ctx = ctx};
  for (; *word; word++) {
    if (*word == '\'')
      text_printf(&quoted, "'\\''");
    else
      text_append(&quoted, word, 1);
  }
  return format(ctx, "'%s'", text_string(&quoted));
}
