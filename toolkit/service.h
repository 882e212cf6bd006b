/* Answers the requests of protocol.h with the loader. The compiler calls it for this computer's devices, and
 * `gpufuse serve` for a compiler elsewhere. What it makes lasts until the process ends. */
#ifndef TOOLKIT_SERVICE_H
#define TOOLKIT_SERVICE_H

#include "protocol.h"

enum { MOST_BUNDLES = 16 };

/* A zeroed one is ready for REQUEST_OPEN. */
typedef struct {
  struct ServedBundle {
    gfb_bundle *bundle;
    gfb_runtime *runtime;
  } bundles[MOST_BUNDLES]; /* the first chose the device, and all later ones share its context */
  uint32_t bundle_count;
  uint8_t *reply_data;
  gfb_error error;
} Service;

/* Takes any request, however wrong. The reply is REPLY_DONE or REPLY_FAILED, and lasts until the next request. */
Message service_answer(Service *service, const Message *request);

/* Whether the request's data must stay for good. */
static inline bool service_keeps_data(const Message *request) {
  return request->kind == REQUEST_OPEN || request->kind == REQUEST_LOAD;
}

#endif
