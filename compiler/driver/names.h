/* Names that come from outside: shown safely, and guessed when mistyped. */
#ifndef DRIVER_NAMES_H
#define DRIVER_NAMES_H

#include "onnx/model.h"

/* Control characters and bytes that are not UTF-8 become \xNN. Takes NULL as "". */
const char *printable(Context *ctx, const char *name);

/* A part of an identifier or a file name: every run of other characters than letters and digits becomes '_'. */
char *plain_word(Context *ctx, const char *name);

bool names_hold(OnnxNames names, const char *name);

/* To end a message with: "; did you mean 'x'?" where one of `known` is near, else NULL. */
const char *suggestion(Context *ctx, const char *typed, OnnxNames known);

/* The suggestion, or else a list of the first few, as "; the choices are 'a', 'b'". */
const char *suggestion_or_list(Context *ctx, const char *typed, OnnxNames known);

#endif
