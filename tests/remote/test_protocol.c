/* The bytes of the protocol, and what each end does with a peer that is wrong. */
#include "device/runner.h"
#include "onnx/expect.h"
#include "toolkit/service.h"

static const DeviceDescription SOME_DEVICE = {{"Name", "Platform", "1.0", "Identity", .global_memory = 1ULL << 40,
                                               .max_group_dims = {1, 2, 3}, .address_bits = 64},
                                              "OpenCL 3.0",
                                              "cl_khr_fp16",
                                              PROCESSOR_ARM64};

static void splits_a_command_as_a_shell_does(void **state) {
  static const char *const cases[][2] = {
      {"  ssh\tboard  serve ", "ssh|board|serve|"},
      {"a 'b  c' \"d 'e'\" f\\ g", "a|b  c|d 'e'|f g|"},
      {"a''b '' \"\"", "ab|||"},
      {"'a\\b' \"a\\b\" \"a\\\"\\\\\\$\"", "a\\b|a\\b|a\"\\$|"},
      {"a \\\n b\\\nc", "a|bc|"},
      {"$HOME ~ * $(id) `id` a;b >c", "$HOME|~|*|$(id)|`id`|a;b|>c|"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Text joined = {.ctx = *state};
    for (const char **word = remote_create(*state, cases[i][0])->words.at; *word; word++)
      text_printf(&joined, "%s|", *word);
    assert_string_equal(text_string(&joined), cases[i][1]);
  }
}

static void a_header_is_little_endian_and_covers_every_bit(void **state) {
  (void)state;
  char text[] = "ab", data[] = "xyz";
  Message sent = {REQUEST_LOAD, 0x0304, 0x0506, -2, text, data, 3}, got;
  uint8_t header[HEADER_BYTES];
  size_t text_size;
  encode_header(&sent, header);
  assert_memory_equal(header, "\2\0\0\0\2\0\0\0\4\3\0\0\6\5\0\0\xfe\xff\xff\xff\xff\xff\xff\xff\3\0\0\0\0\0\0\0", 32);
  assert_true(decode_header(header, &got, &text_size) && matches_header(&sent, header));
  assert_true(got.kind == sent.kind && got.bundle == sent.bundle && got.index == sent.index && got.number == -2);
  assert_true(got.size == 3 && text_size == 2);
  for (int bit = 0; bit < HEADER_BYTES * 8; bit++) {
    header[bit / 8] ^= (uint8_t)(1 << bit % 8);
    assert_false(decode_header(header, &got, &text_size));
    header[bit / 8] ^= (uint8_t)(1 << bit % 8);
  }
  data[2] = 'Z';
  assert_false(matches_header(&sent, header));
  data[2] = 'z';
  text[0] = 'A';
  assert_false(matches_header(&sent, header));
}

static void a_description_is_whole_or_refused(void **state) {
  size_t size = encode_description(&SOME_DEVICE, NULL);
  uint8_t *bytes = allocate_block(*state, (int64_t)size + 1);
  DeviceDescription got;
  encode_description(&SOME_DEVICE, bytes);
  assert_true(decode_description(bytes, size, &got));
  assert_true(got.device.global_memory == 1ULL << 40 && got.device.max_group_dims[2] == 3);
  assert_int_equal(device_architecture(&got), ARCHITECTURE_ARM64);
  assert_string_equal(got.device.identity, "Identity");
  assert_string_equal(got.extensions, "cl_khr_fp16");
  for (size_t part = 0; part <= size + 1; part++) assert_true(part == size || !decode_description(bytes, part, &got));
  DeviceDescription absurd = SOME_DEVICE;
  absurd.device.compute_units = UINT32_MAX;
  encode_description(&absurd, bytes);
  assert_false(decode_description(bytes, size, &got));
}

/* ---- A wrong compiler ---- */

static void refuses(Service *service, Message request, const char *reason) {
  Message reply = service_answer(service, &request);
  assert_int_equal(reply.kind, REPLY_FAILED);
  assert_non_null(strstr(reply.text, reason));
}

static void the_service_refuses_wrong_requests(void **state) {
  Context *ctx = *state;
  static Service service;
  refuses(&service, (Message){.kind = REQUEST_RUN}, "no bundle 0");
  refuses(&service, (Message){.kind = REQUEST_LOAD}, "no bundle 0");
  refuses(&service, (Message){REQUEST_OPEN, .data = "junk", .size = 4}, "bundle");

  BundleBytes nothing = bundle_that_does_nothing(ctx);
  Message request = {REQUEST_OPEN, .data = nothing.data, .size = (size_t)nothing.size};
  assert_int_equal(service_answer(&service, &request).kind, REPLY_DONE);
  refuses(&service, request, "open already");
  refuses(&service, (Message){.kind = REPLY_DONE}, "no request");
  refuses(&service, (Message){REQUEST_RUN, .bundle = 1}, "no bundle 1");
  refuses(&service, (Message){REQUEST_READ, .number = -1}, "memory");
  const MessageKind indexed[] = {REQUEST_BINARY, REQUEST_INPUT_BYTES, REQUEST_PORT,          REQUEST_WRITE,
                                 REQUEST_READ,   REQUEST_LAUNCH,      REQUEST_BATCH_MODIFIER};
  for (int i = 0; i < COUNT_OF(indexed); i++) refuses(&service, (Message){indexed[i], .index = 777}, "777");
  request.kind = REQUEST_LOAD;
  for (int i = 1; i < MOST_BUNDLES; i++) assert_int_equal(service_answer(&service, &request).bundle, i);
  refuses(&service, request, "too many");
}

/* ---- A wrong server ---- */

static void append_message(Text *script, Message message) {
  uint8_t header[HEADER_BYTES];
  encode_header(&message, header);
  text_append(script, (const char *)header, sizeof header);
  if (message.text) text_printf(script, "%s", message.text);
  if (message.size) text_append(script, message.data, message.size);
}

static void read_four_bytes(Context *ctx, void *remote) {
  char bytes[4];
  Runner *runner = runner_open(ctx, &(DeviceAddress){.remote = remote});
  runner_read(runner_load(runner, (BundleBytes){"", 0}, "native", 0), 0, bytes, sizeof bytes);
  fail(ctx, "it read %.4s", bytes);
}

/* From a server that opens a device and loads a bundle as it should, and then gives `reply`. */
static void expect_outcome(Context *ctx, Message reply, const char *outcome, bool loses_link) {
  uint8_t description[512];
  Text script = {.ctx = ctx};
  text_printf(&script, GREETING_START "%s\n", protocol_release());
  append_message(&script,
                 (Message){REPLY_DONE, .data = description, .size = encode_description(&SOME_DEVICE, description)});
  append_message(&script, (Message){.kind = REPLY_WORKING});
  append_message(&script, (Message){.kind = REPLY_DONE});
  append_message(&script, reply);
  Text escaped = {.ctx = ctx};
  for (size_t i = 0; i < script.length; i++) text_printf(&escaped, "\\%03o", (unsigned char)script.chars[i]);
  Remote *remote = remote_create(ctx, format(ctx, "printf '%s'", text_string(&escaped)));
  expect_failure(ctx, read_four_bytes, remote, outcome);
  assert_int_equal(remote_failure(remote) != NULL, loses_link);
}

static void the_compiler_refuses_wrong_replies(void **state) {
  expect_outcome(*state, (Message){REPLY_DONE, .data = "good", .size = 4}, "it read good", false);
  expect_outcome(*state, (Message){REPLY_FAILED, .text = "one\ntwo"}, "one\\x0atwo", false);
  expect_outcome(*state, (Message){REPLY_CRASHED, .text = "died"}, "died", false);
  expect_outcome(*state, (Message){REPLY_DONE, .data = "too long", .size = 8}, "does not fit", true);
  expect_outcome(*state, (Message){REPLY_DONE, .data = "no", .size = 2}, "does not fit", true);
  expect_outcome(*state, (Message){REQUEST_READ, .data = "echo", .size = 4}, "does not fit", true);
  expect_outcome(*state, (Message){.kind = REPLY_WORKING}, "lost its link", true);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(splits_a_command_as_a_shell_does),   TEST(a_header_is_little_endian_and_covers_every_bit),
      TEST(a_description_is_whole_or_refused),  TEST(the_compiler_refuses_wrong_replies),
      TEST(the_service_refuses_wrong_requests),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
