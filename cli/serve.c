/* gpufuse serve: lends this computer's device to `gpufusec --remote`, over standard input and output. */
#include "options.h"
#include "serve_system.h"

#include "toolkit/service.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 20, NANOSECONDS_A_SECOND = 1000000000 };
enum { DATA_ALIGNMENT = 1024 }; /* at which a CPU device uses a bundle's weights in place */

/* The heartbeat's thread and the report of a crash share these. */
static Streams streams;
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_received, is_working;

static unsigned next_chunk(size_t left) { return left < CHUNK_BYTES ? (unsigned)left : CHUNK_BYTES; }

/* With nobody left to listen the process ends, even if its other thread is stuck in the driver. */
static void send_bytes(const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t wrote = write(streams.out, (const char *)bytes + done, next_chunk(size - done));
    if (wrote < 0 && errno != EINTR) _Exit(EXIT_FAILURE);
    if (wrote > 0) done += (size_t)wrote;
  }
}

static void send_message(Message message) {
  uint8_t header[HEADER_BYTES];
  encode_header(&message, header);
  pthread_mutex_lock(&sending);
  send_bytes(header, sizeof header);
  send_bytes(message.text, text_bytes(&message));
  send_bytes(message.data, message.size);
  pthread_mutex_unlock(&sending);
}

static void report_crash(const char *how) { send_message((Message){.kind = REPLY_CRASHED, .text = how}); }

/* It is silent while a request has stalled on its way here, so that the compiler notices. */
static void *beat(void *unused) {
  for (;;) {
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_A_SECOND / HEARTBEATS_A_SECOND}, NULL);
    if (is_working)
      send_message((Message){.kind = REPLY_WORKING});
    else if (atomic_exchange(&has_received, false))
      send_message((Message){.kind = REPLY_RECEIVING});
  }
  return unused;
}

/* Returns how many came before the input ended. */
static size_t receive_bytes(void *bytes, size_t size) {
  size_t done = 0;
  while (done < size) {
    ssize_t got = read(streams.in, (char *)bytes + done, next_chunk(size - done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    done += (size_t)got;
    has_received = true;
  }
  return done;
}

static _Noreturn void refuse_request(bool cut_short) {
  send_message((Message){.kind = REPLY_DAMAGED, .number = cut_short});
  die("%s", cut_short ? "the input ended within a request" : "the input is no request of 'gpufusec --remote'");
}

static void receive_part(void *bytes, size_t size) {
  if (receive_bytes(bytes, size) < size) refuse_request(true);
}

/* Returns the memory that holds the request's data, or NULL at the end of the input. */
static void *receive_request(Message *request, char text[MOST_TEXT_BYTES + 1]) {
  uint8_t header[HEADER_BYTES];
  size_t text_size;
  if (!receive_bytes(header, 1)) return NULL;
  receive_part(header + 1, sizeof header - 1);
  if (!decode_header(header, request, &text_size)) refuse_request(false);
  receive_part(text, text_size);
  text[text_size] = 0;
  char *memory = allocate(request->size + DATA_ALIGNMENT, 1), *data = memory + -(uintptr_t)memory % DATA_ALIGNMENT;
  receive_part(data, request->size);
  request->text = text;
  request->data = data;
  if (!matches_header(request, header)) refuse_request(false);
  return memory;
}

void command_serve(const Options *options) {
  if (isatty(STDOUT_FILENO) && isatty(STDIN_FILENO))
    die_of_usage("'gpufuse serve' is for 'gpufusec --remote' to start, with no terminal, as by 'ssh -T'");
  streams = take_standard_streams();
  watch_for_crash(report_crash);
  Phrase greeting = {""};
  extend(&greeting, GREETING_START "%s\n", protocol_release());
  send_bytes(greeting.text, strlen(greeting.text));
  pthread_t heart;
  if (pthread_create(&heart, NULL, beat, NULL)) die("cannot start a thread");

  static char text[MOST_TEXT_BYTES + 1];
  Service service = {0};
  Message request;
  for (void *memory; (memory = receive_request(&request, text));) {
    if (request.kind == REQUEST_OPEN && options->device) request.text = options->device;
    is_working = true;
    Message reply = service_answer(&service, &request);
    is_working = false;
    send_message(reply);
    if (!service_keeps_data(&request)) free(memory);
  }
  _Exit(EXIT_SUCCESS); /* exit() would pull a driver's libraries from under its running threads */
}
