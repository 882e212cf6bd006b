/* The flags that kernels raise when a half overflows. They stay up until they are read here, so a run pays nothing to
 * lower them. */
#include "runtime.h"

/* Reads a flag, and lowers it unless it is to stay. */
static gfb_status take_flag(gfb_runtime *runtime, const Binding *binding, const gfb_tensor *tensor, uint32_t word,
                            bool stays, uint32_t *raised, gfb_error *error) {
  static const uint32_t lowered = 0;
  cl_mem buffer;
  size_t offset;
  TRY(gfbi_locate_tensor(runtime, binding, tensor, &buffer, &offset, error));
  offset += word * sizeof lowered;
  TRY(gfbi_read_buffer(runtime, buffer, offset, raised, sizeof *raised, error));
  return *raised && !stays ? gfbi_write_buffer(runtime, buffer, offset, &lowered, sizeof lowered, error) : GFB_OK;
}

/* What overflowed in the Prepare stage spoils every run, so its flag stays up. */
gfb_status gfbi_take_overflows(gfb_runtime *runtime, const Binding *binding, const OverflowFlag **first,
                               gfb_error *error) {
  if (!binding->target || !binding->workload->overflow_flag_count) return GFB_OK;
  const OverflowFlag *flags = binding->workload->overflow_flags;
  uint32_t raised;
  TRY(take_flag(runtime, binding, flags->summary, 0, true, &raised, error));
  if (!raised) return GFB_OK;

  bool any_stays = false;
  for (const OverflowFlag *flag = flags; flag < flags + binding->workload->overflow_flag_count; flag++) {
    bool stays = flag->unit->stage == GFB_STAGE_PREPARE;
    TRY(take_flag(runtime, binding, flag->tensor, flag->word, stays, &raised, error));
    if (raised && !*first) *first = flag;
    any_stays |= raised && stays;
  }
  return take_flag(runtime, binding, flags->summary, 0, any_stays, &raised, error);
}

gfb_status gfb_check_overflow(gfb_runtime *runtime, const char **launch, gfb_error *error) {
  if (launch) *launch = NULL;
  TRY(gfbi_check_usable(runtime, error));
  const OverflowFlag *first = NULL;
  for (uint32_t shape = 0; shape < runtime->bundle->model.shape_count; shape++) {
    Binding *binding = &runtime->bindings[shape];
    if (binding->unchecked) TRY(gfbi_take_overflows(runtime, binding, &first, error));
    binding->unchecked = binding == runtime->selected;
  }
  if (!first) return GFB_OK;
  if (launch) *launch = first->unit->name;
  return FAIL(error, GFB_ERROR_OVERFLOW,
              "a value overflowed float16 in the launch %.200s, at %.500s, so the outputs may be wrong; with "
              "--precision fp16, give gpufusec this input as a sample (--input), or name the node in --keep-fp32",
              first->unit->name, first->nodes);
}
