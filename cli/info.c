/* gpufuse info: what a bundle holds, where its bytes go, and what this machine's devices would make of its targets. */
#include "inputs.h"
#include "workload.h"
#include <stdlib.h>

#include <string.h>

typedef struct {
  const Options *options;
  const gfb_bundle *bundle;
  const gfb_model *model;
  uint32_t shape;
  gfb_devices *devices; /* NULL on a machine without any */
  const gfb_device *only;
  gfb_error no_devices;
} Subject;

typedef struct {
  const char *kind;
  uint64_t stored, unpacked;
} Share;

enum { SHARE_COUNT = 4, SHOWN_PROPERTIES = 8, SHOWN_STATES = 4 };

typedef struct {
  bool suits, chosen;
  uint32_t kind;
  gfb_error reason;
} Verdict;

/* The last share is all the rest: the header, padding and sections of a later release. */
static void count_shares(const Subject *s, Share shares[SHARE_COUNT]) {
  static const char *const kinds[] = {"weights", "code", "metadata", "other"};
  uint64_t rest = s->model->file_size;
  for (int k = 0; k < SHARE_COUNT; k++) {
    shares[k] = (Share){kinds[k], 0, 0};
    const gfb_section *section;
    for (uint32_t i = 0; (section = gfb_bundle_section(s->bundle, i)); i++) {
      if (strcmp(section->kind, kinds[k]) != 0) continue;
      shares[k].stored += section->stored_size;
      shares[k].unpacked += section->size;
    }
    rest -= shares[k].stored;
  }
  shares[SHARE_COUNT - 1].stored = shares[SHARE_COUNT - 1].unpacked = rest;
}

static const gfb_device *device_at(const Subject *s, uint32_t index) {
  return s->only ? (index ? NULL : s->only) : gfb_devices_get(s->devices, index);
}

static Verdict judge(const Subject *s, uint32_t target, const gfb_device *device) {
  Verdict verdict = {0};
  uint32_t best;
  verdict.suits = !gfb_bundle_match(s->bundle, target, s->shape, device, 0, &verdict.kind, &verdict.reason);
  verdict.chosen = !gfb_bundle_choose(s->bundle, s->shape, device, 0, &best, NULL) && best == target;
  return verdict;
}

static uint32_t best_kind(const gfb_target *target) {
  uint32_t kind = 0;
  while (kind < GFB_CODE_SOURCE && !(target->code_kinds >> kind & 1)) kind++;
  return kind;
}

static const char *place_name(const gfb_tensor *tensor) {
  static const char *const names[] = {"input", "output", "weight", "arena", "state"};
  return tensor->place <= GFB_PLACE_STATE ? names[tensor->place] : "unknown";
}

static void print_tensor(const char *heading, const gfb_tensor *tensor) {
  say("%-12s %s  %s", heading, tensor->name, tensor_phrase(tensor).text);
}

static void print_properties(const Subject *s) {
  uint32_t count = s->model->property_count, shown = count > SHOWN_PROPERTIES + 1 ? SHOWN_PROPERTIES : count;
  for (uint32_t i = 0; i < shown; i++) {
    const gfb_property *property = gfb_bundle_property(s->bundle, i);
    say("metadata     %s = %.80s%s", property->key, property->value, strlen(property->value) > 80 ? "..." : "");
  }
  if (shown < count) say("metadata     and %" PRIu32 " more; --json has all", count - shown);
}

static void print_model(const Subject *s) {
  say("model        %s, fingerprint %016" PRIx64, s->model->name, s->model->fingerprint);
  say("made by      %s, in format %" PRIu32, s->model->producer, s->model->format_version);
  print_properties(s);
  for (uint32_t i = 0; i < s->model->shape_count; i++) {
    const char *label = gfb_bundle_shape_label(s->bundle, i);
    if (*label) say("shape        %s%s", label, i == s->shape && s->model->shape_count > 1 ? " (shown below)" : "");
  }
  if (s->model->self_test_count)
    say("self-test    for %" PRIu32 " of %" PRIu32 " sets of shapes", s->model->self_test_count, s->model->shape_count);
  const gfb_tensor *tensor;
  for (uint32_t i = 0; (tensor = gfb_bundle_input(s->bundle, s->shape, i)); i++) print_tensor("input", tensor);
  for (uint32_t i = 0; (tensor = gfb_bundle_output(s->bundle, s->shape, i)); i++) print_tensor("output", tensor);
  for (uint32_t i = 0; i < SHOWN_STATES && (tensor = gfb_bundle_state(s->bundle, i)); i++)
    print_tensor("state", tensor);
  if (s->model->state_count > SHOWN_STATES)
    say("state        and %" PRIu32 " more; --json has all", s->model->state_count - SHOWN_STATES);
}

static void print_shares(const Subject *s) {
  Share shares[SHARE_COUNT];
  count_shares(s, shares);
  say("file         %s", bytes_phrase(s->model->file_size).text);
  for (const Share *share = shares; share < shares + SHARE_COUNT; share++) {
    Phrase unpacked = {""};
    if (share->unpacked > share->stored) extend(&unpacked, "  (%s unpacked)", bytes_phrase(share->unpacked).text);
    say("  %-10s %8s %5.1f%%%s", share->kind, bytes_phrase(share->stored).text,
        100 * (double)share->stored / (double)s->model->file_size, unpacked.text);
  }
}

static void print_units(const gfb_workload *workload) {
  const gfb_unit *unit;
  for (uint32_t id = 0; (unit = gfb_workload_unit(workload, id)); id++) {
    say("  %-7s%3" PRIu32 " %s  %s  %s", unit->stage == GFB_STAGE_RUN ? "run" : "prepare", id, unit->name,
        window_phrase(unit).text, unit->config_id);
    const gfb_argument *argument;
    for (uint32_t i = 0; (argument = gfb_unit_argument(unit, i)); i++) {
      if (argument->kind == GFB_ARGUMENT_BUFFER) continue;
      const gfb_tensor *tensor = gfb_workload_tensor(workload, argument->tensor);
      Phrase heading = {""};
      extend(&heading, "%15s%-6s %-6s", "", argument->access & GFB_WRITE ? "writes" : "reads", place_name(tensor));
      print_tensor(heading.text, tensor);
    }
  }
}

static void print_target(const Subject *s, uint32_t index) {
  const gfb_target *target = gfb_bundle_target(s->bundle, index);
  const gfb_workload *workload = gfb_bundle_workload(s->bundle, index, s->shape);
  Phrase kinds = {""};
  for (uint32_t kind = 0; kind <= GFB_CODE_SOURCE; kind++)
    if (target->code_kinds >> kind & 1) extend(&kinds, "%s%s", *kinds.text ? ", " : "", gfb_code_kind_name(kind));
  putchar('\n');
  say("target       %s", target->name);
  say("  code       %s: %s", bytes_phrase(target->stored_bytes).text, *kinds.text ? kinds.text : "none");
  if (*target->identity) say("  made on    %s", target->identity);
  say("  work       %s", work_phrase(workload, NULL).text);
  say("  memory     %s", memory_phrase(workload).text);
  const gfb_device *device;
  for (uint32_t i = 0; (device = device_at(s, i)); i++) {
    Verdict verdict = judge(s, index, device);
    if (verdict.suits)
      say("  %-10s %s, from %s", verdict.chosen ? "chosen for" : "suits", device->name,
          gfb_code_kind_name(verdict.kind));
    else
      say("  not for    %s: %s", device->name, verdict.reason.message);
  }
  if (s->options->units) print_units(workload);
}

static void print_info(const Subject *s) {
  print_model(s);
  print_shares(s);
  for (uint32_t i = 0; i < s->model->target_count; i++) print_target(s, i);
  if (s->devices) return;
  putchar('\n');
  say("No target can run here: %s.", s->no_devices.message);
}

static void write_tensor(Json *json, const gfb_tensor *tensor) {
  json_string(json, "name", tensor->name);
  json_string(json, "type", gfb_type_name(tensor->type));
  json_open(json, "shape", '[');
  for (uint32_t i = 0; i < tensor->rank; i++) json_count(json, NULL, (uint64_t)tensor->dims[i]);
  json_close(json, ']');
  json_count(json, "bytes", tensor->size);
}

static void write_ports(Json *json, const Subject *s, const char *key,
                        const gfb_tensor *(*port_at)(const gfb_bundle *, uint32_t, uint32_t)) {
  json_open(json, key, '[');
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = port_at(s->bundle, s->shape, i)); i++) {
    json_open(json, NULL, '{');
    write_tensor(json, port);
    json_open(json, "axes", '[');
    for (uint32_t k = 0; k < port->rank; k++) json_string(json, NULL, port->axis_names[k] ? port->axis_names[k] : "");
    json_close(json, ']');
    json_close(json, '}');
  }
  json_close(json, ']');
}

static const gfb_tensor *state_at(const gfb_bundle *bundle, uint32_t shape, uint32_t index) {
  (void)shape;
  return gfb_bundle_state(bundle, index);
}

static void write_dimensions(Json *json, const Subject *s) {
  json_open(json, "dimensions", '[');
  const gfb_dimension *dimension;
  for (uint32_t i = 0; (dimension = gfb_bundle_dimension(s->bundle, s->shape, i)); i++) {
    json_open(json, NULL, '{');
    json_string(json, "name", dimension->name);
    json_count(json, "min", (uint64_t)dimension->min);
    json_count(json, "max", (uint64_t)dimension->max);
    json_count(json, "step", (uint64_t)dimension->step);
    json_count(json, "initial", (uint64_t)dimension->initial);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_model(Json *json, const Subject *s) {
  Phrase fingerprint = {""};
  extend(&fingerprint, "%016" PRIx64, s->model->fingerprint);
  json_string(json, "name", s->model->name);
  json_string(json, "producer", s->model->producer);
  json_string(json, "fingerprint", fingerprint.text);
  json_count(json, "format_version", s->model->format_version);
  json_count(json, "self_tests", s->model->self_test_count);
  json_open(json, "metadata", '{');
  const gfb_property *property;
  for (uint32_t i = 0; (property = gfb_bundle_property(s->bundle, i)); i++)
    json_string(json, property->key, property->value);
  json_close(json, '}');
  json_open(json, "shapes", '[');
  for (uint32_t i = 0; i < s->model->shape_count; i++) json_string(json, NULL, gfb_bundle_shape_label(s->bundle, i));
  json_close(json, ']');
  write_dimensions(json, s);
  write_ports(json, s, "inputs", gfb_bundle_input);
  write_ports(json, s, "outputs", gfb_bundle_output);
  write_ports(json, s, "states", state_at);
  json_open(json, "graphs", '[');
  for (uint32_t i = 0; i < s->model->graph_count; i++) json_string(json, NULL, gfb_bundle_graph(s->bundle, i)->name);
  json_close(json, ']');
}

static void write_units(Json *json, const gfb_workload *workload) {
  json_open(json, "units", '[');
  const gfb_unit *unit;
  for (uint32_t id = 0; (unit = gfb_workload_unit(workload, id)); id++) {
    json_open(json, NULL, '{');
    write_unit(json, unit);
    json_open(json, "arguments", '[');
    const gfb_argument *argument;
    for (uint32_t i = 0; (argument = gfb_unit_argument(unit, i)); i++) {
      if (argument->kind == GFB_ARGUMENT_BUFFER) continue;
      const gfb_tensor *tensor = gfb_workload_tensor(workload, argument->tensor);
      json_open(json, NULL, '{');
      json_count(json, "id", argument->tensor);
      write_tensor(json, tensor);
      json_string(json, "place", place_name(tensor));
      json_bool(json, "written", argument->access & GFB_WRITE);
      json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_verdicts(Json *json, const Subject *s, uint32_t target) {
  json_open(json, "devices", '[');
  const gfb_device *device;
  for (uint32_t i = 0; (device = device_at(s, i)); i++) {
    Verdict verdict = judge(s, target, device);
    json_open(json, NULL, '{');
    json_string(json, "name", device->name);
    json_bool(json, "suits", verdict.suits);
    json_bool(json, "chosen", verdict.chosen);
    if (verdict.suits)
      json_string(json, "code_kind", gfb_code_kind_name(verdict.kind));
    else
      json_string(json, "reason", verdict.reason.message);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_target(Json *json, const Subject *s, uint32_t index) {
  const gfb_target *target = gfb_bundle_target(s->bundle, index);
  const gfb_workload *workload = gfb_bundle_workload(s->bundle, index, s->shape);
  json_open(json, NULL, '{');
  json_string(json, "name", target->name);
  json_string(json, "kind", gfb_code_kind_name(best_kind(target)));
  json_open(json, "kinds", '[');
  for (uint32_t kind = 0; kind <= GFB_CODE_SOURCE; kind++)
    if (target->code_kinds >> kind & 1) json_string(json, NULL, gfb_code_kind_name(kind));
  json_close(json, ']');
  json_string(json, "identity", target->identity);
  json_count(json, "code_bytes", target->stored_bytes);
  write_workload_totals(json, workload, NULL);
  write_verdicts(json, s, index);
  if (s->options->units) write_units(json, workload);
  json_close(json, '}');
}

static void write_info(const Subject *s) {
  Json json = {.file = stdout};
  Share shares[SHARE_COUNT];
  count_shares(s, shares);
  json_open(&json, NULL, '{');
  write_model(&json, s);
  json_count(&json, "file_bytes", s->model->file_size);
  json_open(&json, "stored_bytes", '{');
  for (int k = 0; k < SHARE_COUNT; k++) json_count(&json, shares[k].kind, shares[k].stored);
  json_close(&json, '}');
  write_workload_totals(&json, gfb_bundle_workload(s->bundle, 0, s->shape), NULL);
  json_open(&json, "targets", '[');
  for (uint32_t i = 0; i < s->model->target_count; i++) write_target(&json, s, i);
  json_close(&json, ']');
  json_close(&json, '}');
}

static uint32_t shape_of_flags(const Options *options, const gfb_bundle *bundle) {
  int64_t *sizes;
  TensorFile *none = allocate(choose_graph(options, bundle)->input_count, sizeof *none);
  uint32_t shape = choose_shape(options, bundle, none, &sizes);
  free(none);
  free(sizes);
  return shape;
}

void command_info(const Options *options) {
  gfb_bundle *bundle;
  MUST(gfb_bundle_open(options->bundle, NULL, &bundle, &error));
  Subject s = {.options = options, .bundle = bundle, .model = gfb_bundle_model(bundle)};
  if (*options->dims.text || options->graph) s.shape = shape_of_flags(options, bundle);
  if (gfb_devices_open(NULL, &s.devices, &s.no_devices) && options->device) die("%s", s.no_devices.message);
  if (options->device) MUST(gfb_devices_find(s.devices, options->device, &s.only, &error));
  (options->json ? write_info : print_info)(&s);
  gfb_devices_close(s.devices);
  gfb_bundle_close(bundle);
}
