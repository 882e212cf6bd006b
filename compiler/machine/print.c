#include "machine/machine.h"

void print_machine(Text *out, const Machine *m) {
  const struct {
    const char *name;
    bool present;
  } abilities[] = {
      {"sub-groups", m->subgroup_size > 0 || m->subgroup_sums},
      {"unaligned vectors", m->unaligned_vectors},
      {"images", m->images},
      {"device atomics", m->device_atomics},
      {"double", m->fp64},
      {"half arithmetic", m->half_math},
      {"byte dot products", m->dot != DOT_NONE || m->word_product},
      {"tensor cores", m->matrix != MATRIX_NONE},
      {"chains", m->chains != CHAINS_NONE},
  };
  text_printf(out, "machine %s: %d cores, groups of %d, %d lanes, %lld bytes of local memory", m->name, m->cores,
              m->group_size, m->lanes, (long long)m->local_memory);
  for (int i = 0; i < COUNT_OF(abilities); i++)
    if (abilities[i].present) text_printf(out, ", %s", abilities[i].name);
  text_printf(out, "\n");
}

void print_machine_macros(Text *out, const Machine *machine) {
  text_printf(out, "#define CPU %d\n#define CAPABILITY %d\n", machine->cpu, machine->capability);
}
