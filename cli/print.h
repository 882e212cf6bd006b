/* Text for people, and the tool's way out. Names come from models and files, so whatever passes through here reaches
 * the terminal as plain text. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <gpufuse/gpufuse.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF_LIKE(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#else
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#endif

enum { EXIT_USAGE = 2 };

/* Each prints one line, in which control characters and broken UTF-8 are escaped. */
void say(const char *format, ...) PRINTF_LIKE(1);
void remark(const char *format, ...) PRINTF_LIKE(1); /* on standard error */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void die_of_usage(const char *format, ...) PRINTF_LIKE(1);

/* MUST(gfb_run(runtime, &error)) declares the error, and dies with its message. */
#define MUST(call)                                                                                                     \
  do {                                                                                                                 \
    gfb_error error;                                                                                                   \
    if (call) die("%s", error.message);                                                                                \
  } while (0)

void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */

/* A line that replaces the last one on a terminal, and nothing in a pipe. NULL clears it. */
void show_progress(const char *text);

/* A short text that is returned by value; a longer one is cut off. */
typedef struct {
  char text[1024];
} Phrase;

void extend(Phrase *phrase, const char *format, ...) PRINTF_LIKE(2);
Phrase amount_phrase(uint64_t amount, const char *unit);               /* "8.2 GFLOP" */
Phrase bytes_phrase(uint64_t bytes);                                   /* "13.9 MB" */
Phrase tensor_phrase(const gfb_tensor *tensor);                        /* "float32[batch,384]" */
Phrase type_phrase(uint32_t type, uint32_t rank, const int64_t *dims); /* "float32[1,3]" */

/* The bytes in the printable character that `text` starts with; 0 if it starts with anything else. */
int printable_length(const char *text);

#endif
