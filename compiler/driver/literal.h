/* An input's value written on the command line: "16000", "1,3,224,224" or "[[1,2],[3,4]]". */
#ifndef DRIVER_LITERAL_H
#define DRIVER_LITERAL_H

#include "onnx/model.h"

/* Whether the text was meant as one, and not as a file's name. It may still be malformed. */
bool looks_like_literal(const char *text);

/* In the input's type. A flat list takes the input's declared shape, which may leave one size open. */
OnnxTensor parse_literal(Context *ctx, const char *text, const OnnxValue *input);

#endif
