#include "device/link.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "toolchain/process.h"

enum { MOST_GREETING_BYTES = 1 << 16, QUOTED_BYTES = 300, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
enum { MOST_WORK_SECONDS = 3600 }; /* for one request of a job that has no time limit of its own */

#define SAME_RELEASE "put this release's gpufuse there"

struct Link {
  Context *ctx;
  const Remote *remote;
  Conversation command;
  Text before_greeting;
  bool greeted;
  char *reply; /* its text, then its data */
};

/* ---- Sentences ---- */

/* Another computer's text, as part of one line. */
static const char *quoted(Context *ctx, const char *chars, size_t length, size_t most) {
  Text text = {.ctx = ctx};
  for (size_t i = 0; i < length && i < most; i++)
    text_printf(&text, chars[i] >= ' ' && chars[i] <= '~' ? "%c" : "\\x%02x", (unsigned char)chars[i]);
  return text_string(&text);
}

/* Of many lines of diagnostics, one with an error says most; else the last. */
static const char *telling_line(Context *ctx, Text text) {
  const char *best = "", *all = text_string(&text);
  for (size_t start = 0, end = 0; start < text.length; start = ++end) {
    while (end < text.length && all[end] != '\n' && all[end] != '\r') end++;
    const char *line = quoted(ctx, all + start, end - start, QUOTED_BYTES);
    if (*line && (strstr(line, "error") || !strstr(best, "error"))) best = line;
  }
  return best;
}

/* Once the command has ended: what it printed, in brackets; or an empty text. */
static const char *last_words(const Link *link) {
  Text printed = {.ctx = link->ctx};
  text_printf(&printed, "%s\n%s", link->greeted ? "" : text_string(&link->before_greeting),
              text_string(&link->command.log));
  const char *line = telling_line(link->ctx, printed);
  return *line ? format(link->ctx, " (it printed \"%s\")", line) : "";
}

static _Noreturn void lose(Link *link, const char *what, const char *next_step) {
  conversation_end(link->ctx, &link->command);
  remote_fail(link->ctx, link->remote, format(link->ctx, "%s%s; %s", what, last_words(link), next_step));
}

static _Noreturn void lose_to_end(Link *link) {
  if (link->greeted) lose(link, "lost its link", "check the connection and the device, and run this again");
  conversation_end(link->ctx, &link->command);
  if (link->command.exit_status == EXIT_NOT_FOUND || link->command.exit_status == EXIT_CANNOT_RUN)
    lose(link, "names a program that cannot be found or run", "install it, or give its full path");
  if (strstr(text_string(&link->command.log), "unknown command 'serve'"))
    lose(link, "reaches an earlier release of gpufuse", SAME_RELEASE);
  lose(link, "ended before 'gpufuse serve' answered", "run it by hand to see why");
}

static _Noreturn void lose_to_silence(Link *link) {
  const char *what =
      format(link->ctx, "%s for %d s", link->greeted ? "has been silent" : "did not start 'gpufuse serve'",
             link->remote->silence_seconds);
  lose(link, what,
       link->greeted ? "check the connection and the device, or raise GPUFUSE_REMOTE_TIMEOUT"
                     : "check that it does so without asking for a password, or raise GPUFUSE_REMOTE_TIMEOUT");
}

static _Noreturn void lose_to_damage(Link *link) {
  lose(link, "does not pass bytes on unchanged",
       "use a command with no terminal that keeps standard error apart, such as 'ssh -T' or 'adb shell -T'");
}

void link_refuse_reply(const Link *link) {
  remote_fail(link->ctx, link->remote, "gave an answer that does not fit the request; " SAME_RELEASE);
}

/* ---- Bytes ---- */

static void wait_for(Link *link, int file, short event) {
  struct pollfd watched = {.fd = file, .events = event};
  int ready;
  do ready = poll(&watched, 1, link->remote->silence_seconds * 1000);
  while (ready < 0 && errno == EINTR);
  if (!ready) lose_to_silence(link);
}

static void receive_bytes(Link *link, void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    wait_for(link, link->command.output, POLLIN);
    ssize_t got = read(link->command.output, (char *)bytes + done, size - done);
    if (got <= 0) lose_to_end(link);
    done += (size_t)got;
  }
}

/* If the far end has stopped reading, what it sent last will say why. */
static void send_bytes(Link *link, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    wait_for(link, link->command.input, POLLOUT);
    ssize_t wrote = write(link->command.input, (const char *)bytes + done, size - done);
    if (wrote < 0 && errno != EAGAIN) return;
    if (wrote > 0) done += (size_t)wrote;
  }
}

/* ---- The greeting ---- */

/* Appends to `text` up to `end`, which it leaves out. */
static void receive_until(Link *link, Text *text, const char *end) {
  size_t length = strlen(end);
  double deadline = seconds_now() + link->remote->silence_seconds;
  while (text->length < length || memcmp(text->chars + text->length - length, end, length) != 0) {
    if (text->length > MOST_GREETING_BYTES || seconds_now() > deadline)
      lose(link, "prints something else than 'gpufuse serve' would", "check that it ends in those words");
    char next;
    receive_bytes(link, &next, 1);
    text_append(text, &next, 1);
  }
  text->length -= length;
  text->chars[text->length] = 0;
}

Link *link_open(Context *ctx, const Remote *remote) {
  if (remote_failure(remote)) fail(ctx, "%s", remote_failure(remote));
  unsigned time_limit = alarm(0);
  Link *link = KEEP(ctx, Link, ctx, remote, conversation_start(ctx, remote->words.at), .before_greeting = {.ctx = ctx});
  Text release = {.ctx = ctx};
  receive_until(link, &link->before_greeting, GREETING_START);
  link->greeted = true;
  receive_until(link, &release, "\n");
  const char *theirs = quoted(ctx, release.chars, release.length, QUOTED_BYTES);
  if (strstr(theirs, "\\x")) lose_to_damage(link);
  if (strcmp(theirs, protocol_release()) != 0)
    lose(link, format(ctx, "reaches gpufuse %s, and this is gpufusec %s", theirs, protocol_release()), SAME_RELEASE);
  alarm(time_limit);
  return link;
}

const char *link_banner(const Link *link) { return telling_line(link->ctx, link->before_greeting); }

/* ---- Messages ---- */

static void send_message(Link *link, const Message *message) {
  uint8_t header[HEADER_BYTES];
  encode_header(message, header);
  send_bytes(link, header, sizeof header);
  send_bytes(link, message->text, text_bytes(message));
  send_bytes(link, message->data, message->size);
}

static Message receive_message(Link *link, size_t most_bytes) {
  uint8_t header[HEADER_BYTES];
  Message message;
  size_t text_size;
  receive_bytes(link, header, sizeof header);
  if (!decode_header(header, &message, &text_size)) lose_to_damage(link);
  if (message.size > most_bytes) link_refuse_reply(link);
  release_block(link->ctx, link->reply);
  link->reply = allocate_block(link->ctx, (int64_t)(text_size + 1 + message.size));
  char *data = link->reply + text_size + 1;
  receive_bytes(link, link->reply, text_size);
  receive_bytes(link, data, message.size);
  message.text = link->reply;
  message.data = data;
  if (!matches_header(&message, header)) lose_to_damage(link);
  message.text = quoted(link->ctx, link->reply, text_size, sizeof(gfb_error));
  return message;
}

/* The link is sound, so this is the fault of the kernel or the program at hand. */
static _Noreturn void blame_driver(Link *link, const char *how) {
  conversation_end(link->ctx, &link->command);
  fail(link->ctx, "the driver's process behind --remote %.1000s %s%s", shell_word(link->ctx, link->remote->command),
       how, last_words(link));
}

Message link_exchange(Link *link, const Message *request, size_t most_bytes) {
  unsigned time_limit = alarm(0);
  int64_t beats_left = (int64_t)(time_limit ? time_limit : MOST_WORK_SECONDS) * HEARTBEATS_A_SECOND;
  send_message(link, request);
  for (;;) {
    Message reply = receive_message(link, most_bytes);
    switch (reply.kind) {
    case REPLY_DONE:
    case REPLY_FAILED: alarm(time_limit); return reply;
    case REPLY_RECEIVING: break;
    case REPLY_WORKING:
      if (beats_left-- == 0) blame_driver(link, "ran out of time");
      break;
    case REPLY_CRASHED: blame_driver(link, reply.text);
    case REPLY_DAMAGED: (reply.number ? lose_to_end : lose_to_damage)(link); break;
    default: link_refuse_reply(link);
    }
  }
}
