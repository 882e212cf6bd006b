/* The files of kernels/, embedded by the build. */
#ifndef CODEGEN_TEMPLATES_H
#define CODEGEN_TEMPLATES_H

typedef struct {
  const char *name; /* without ".cl" */
  const char *text;
} Template;

extern const Template templates[]; /* ends with a NULL name */

#endif
