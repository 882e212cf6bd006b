/* Strings in a context's memory, and a buffer to print into. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/context.h"

/* Start one as `Text text = {.ctx = ctx}`. */
typedef struct {
  Context *ctx;
  char *chars;
  size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
const char *text_string(const Text *text); /* terminated; valid until the text next changes */
void text_release(Text *text);             /* empties it and gives its memory back early */

char *format(Context *ctx, const char *format, ...) PRINTF_LIKE(2) __attribute__((returns_nonnull));
char *copy_string(Context *ctx, const char *chars, size_t length) __attribute__((returns_nonnull));

/* As it must be typed in a POSIX shell: in quotes, unless it needs none. For advice that can be pasted. */
const char *shell_word(Context *ctx, const char *word);

#endif
