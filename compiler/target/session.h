/* Runs a plan's units one by one on the device, with every buffer open to view, which the loader has no reason to
 * offer. For child processes only: nothing is released but by session_forget(), and any call may fail(). */
#ifndef TARGET_SESSION_H
#define TARGET_SESSION_H

#include "bundle/bundle.h"
#include "plan/plan.h"

const char *build_options(const Plan *plan);

typedef struct Session Session;

Session *session_open(Context *ctx, const char *selector, const Plan *plan, const Weights *weights);

/* Builds the next program, counting from 0 as Unit.program does. */
void session_add_program(Session *s, BundleCode code);
void session_append_binary(Session *s, int program, Text *out);

/* A buffer is made when it is first used, and holds its weight or zeros. */
void session_write(Session *s, const Buffer *buffer, const void *data);
void session_read(Session *s, const Buffer *buffer, void *data);
void session_forget(Session *s, const Buffer *buffer);

/* Waits for the launch, and returns its seconds by the device's clock. */
double session_launch(Session *s, const Unit *unit);

/* For devices with GFB_FEATURE_ARM_SCHEDULING. */
void session_set_batch_modifier(Session *s, const Unit *unit, int modifier);

#endif
