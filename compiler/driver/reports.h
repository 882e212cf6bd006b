/* What gpufusec writes besides the bundle. In each, a name from the model stays text whatever it holds. */
#ifndef DRIVER_REPORTS_H
#define DRIVER_REPORTS_H

#include "bundle/bundle.h"
#include "onnx/model.h"
#include "plan/plan.h"

void print_explanation(Text *out, const Plan *plan, const char *title);
void print_drawing(Text *out, const Plan *plan, const char *title);

/* The constants' prefix comes from the bundle's file name. */
void print_header(Text *out, const Bundle *bundle, const char *bundle_path);

void print_depfile(Text *out, const char *product, OnnxNames sources);

const char *bytes_in_words(Context *ctx, int64_t bytes); /* "1.25 MB" */

#endif
