/* The layout of a bundle on disk, shared by the writer and the reader; docs/format.md is its specification.
 *
 * A file is a header, a section table and sections. Each metadata table is one section of fixed-size records. A record
 * gives only the number of its children, which follow those of the record before it in their own table. Integers are
 * little-endian, no structure has implicit padding, and a string is an offset into the string table. */
#ifndef GPUFUSE_FORMAT_H
#define GPUFUSE_FORMAT_H

#include <gpufuse/gpufuse.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "bundles are read and written on little-endian machines only"
#endif

#define GFB_FILE_MAGIC "\x89GFB\r\n\x1a\n"

enum {
  GFB_FILE_VERSION = 1,
  GFB_FILE_TENSOR_ALIGNMENT = 1024,     /* of a tensor in its arena and a weight in its section */
  GFB_FILE_WEIGHTS_ALIGNMENT = 1 << 16, /* of a raw weights section in the file */
  GFB_FILE_MAX_SECTIONS = 1 << 16,
  GFB_FILE_MAX_TARGETS = 1 << 10,
  GFB_FILE_MAX_METADATA = 1 << 28, /* bytes in all tables together, unpacked */
  GFB_FILE_MAX_UNPACKED = 1 << 28  /* bytes in any compressed section, unpacked */
};
#define GFB_FILE_MAX_BYTES ((uint64_t)1 << 44) /* of any tensor or arena */

typedef struct {
  char magic[8];
  uint64_t checksum; /* XXH3-64 of everything from the next field to the end of the section table */
  uint32_t version, section_count;
  uint64_t file_size;
  uint64_t reserved[4];
} gfb_file_header;

/* X(section kind, record, least bytes, flags). Kinds count from 0 in this order, and must stay below 64.
 *
 * `least bytes` is the size that the record had when its table was first released, and never changes. A record may
 * gain fields at its end, for which 0 must mean "as before": a reader fills shorter records with zeros.
 *
 * Every bundle has the tables of the first release. A later one is stored only if it has records, and its `flags` say
 * whether a loader that does not know it must refuse the bundle. Read "Growth" in docs/format.md before adding one. */
#define GFB_FILE_TABLES(X) GFB_FILE_FIRST_TABLES(X) GFB_FILE_LATER_TABLES(X)

#define GFB_FILE_FIRST_TABLES(X)                                                                                       \
  X(STRINGS, char, 1, GFB_SECTION_REQUIRED)                                                                            \
  X(MODEL, gfb_file_model, 24, GFB_SECTION_REQUIRED)                                                                   \
  X(PROPERTIES, gfb_file_property, 8, GFB_SECTION_REQUIRED)                                                            \
  X(SHAPES, gfb_file_shape, 4, GFB_SECTION_REQUIRED)                                                                   \
  X(PORTS, gfb_file_tensor, 232, GFB_SECTION_REQUIRED)                                                                 \
  X(WEIGHTS, gfb_file_weight, 24, GFB_SECTION_REQUIRED)                                                                \
  X(TARGETS, gfb_file_target, 48, GFB_SECTION_REQUIRED)                                                                \
  X(PROGRAMS, gfb_file_program, 8, GFB_SECTION_REQUIRED)                                                               \
  X(CODES, gfb_file_code, 12, GFB_SECTION_REQUIRED)                                                                    \
  X(WORKLOADS, gfb_file_workload, 12, GFB_SECTION_REQUIRED)                                                            \
  X(ARENAS, gfb_file_arena, 16, GFB_SECTION_REQUIRED)                                                                  \
  X(TENSORS, gfb_file_tensor, 232, GFB_SECTION_REQUIRED)                                                               \
  X(UNITS, gfb_file_unit, 96, GFB_SECTION_REQUIRED)                                                                    \
  X(ARGUMENTS, gfb_file_argument, 12, GFB_SECTION_REQUIRED)

#define GFB_FILE_LATER_TABLES(X)                                                                                       \
  X(OVERFLOW_FLAGS, gfb_file_overflow_flag, 24, GFB_SECTION_OPTIONAL)                                                  \
  X(SELF_TESTS, gfb_file_self_test, 24, GFB_SECTION_OPTIONAL)                                                          \
  X(ANSWERS, gfb_file_answer, 4, GFB_SECTION_OPTIONAL)                                                                 \
  X(DIMENSIONS, gfb_file_dimension, 40, GFB_SECTION_REQUIRED)                                                          \
  X(FORMULAS, gfb_file_formula, 32, GFB_SECTION_REQUIRED)                                                              \
  X(DEMANDS, gfb_file_demand, 16, GFB_SECTION_REQUIRED)                                                                \
  X(RANGED_AXES, gfb_file_ranged_axis, 16, GFB_SECTION_REQUIRED)                                                       \
  X(RANGED_UNITS, gfb_file_ranged_unit, 24, GFB_SECTION_REQUIRED)                                                      \
  X(SIZE_ARGUMENTS, gfb_file_size_argument, 4, GFB_SECTION_REQUIRED)                                                   \
  X(GRAPHS, gfb_file_graph, 16, GFB_SECTION_REQUIRED)                                                                  \
  X(STATES, gfb_file_state, 216, GFB_SECTION_REQUIRED)                                                                 \
  X(STATE_AXES, gfb_file_state_axis, 40, GFB_SECTION_REQUIRED)                                                         \
  X(REPEATS, gfb_file_repeat, 20, GFB_SECTION_REQUIRED)                                                                \
  X(RANDOM_KEYS, gfb_file_random_key, 8, GFB_SECTION_REQUIRED)                                                         \
  X(REPORTS, gfb_file_report, 16, GFB_SECTION_REQUIRED)                                                                \
  X(CHECKS, gfb_file_check, 8, GFB_SECTION_REQUIRED)                                                                   \
  X(COUNTED_AXES, gfb_file_counted_axis, 12, GFB_SECTION_REQUIRED)                                                     \
  X(IMAGES, gfb_file_image, 4, GFB_SECTION_OPTIONAL)

typedef enum {
#define GFB_FILE_KIND(kind, ...) GFB_SECTION_##kind,
  GFB_FILE_TABLES(GFB_FILE_KIND)
#undef GFB_FILE_KIND
      GFB_FILE_TABLE_COUNT,
  GFB_FILE_FIRST_TABLE_COUNT = 14,
  GFB_SECTION_CODE_DATA = 64,
  GFB_SECTION_WEIGHT_DATA = 65
} gfb_file_section_kind;

enum { GFB_SECTION_OPTIONAL = 0, GFB_SECTION_REQUIRED = 1 };
enum { GFB_CODEC_NONE = 0, GFB_CODEC_ZSTD = 1 };

typedef struct {
  uint32_t kind, flags, codec;
  uint32_t record_size; /* of a table; a reader ignores the part of a record that it does not know */
  uint64_t offset, stored_size, size;
  uint64_t checksum; /* XXH3-64 of the stored bytes */
} gfb_file_section;

typedef struct {
  uint32_t name, producer;
  uint64_t fingerprint;
  uint32_t input_count, output_count;
} gfb_file_model;

typedef struct {
  uint32_t key, value;
} gfb_file_property;

/* Its children in PORTS are the inputs, then the outputs. */
typedef struct {
  uint32_t label;
} gfb_file_shape;

typedef struct {
  uint32_t name, type, rank, place, index;
  uint32_t storage; /* reserved: 0 is a plain buffer */
  uint64_t offset, size;
  int64_t dims[GFB_MAX_RANK];
  int64_t strides[GFB_MAX_RANK]; /* reserved: all 0 is dense and row-major */
} gfb_file_tensor;

typedef struct {
  uint32_t section, reserved;
  uint64_t offset, size;
} gfb_file_weight;

/* Its children are its programs, and one workload for each shape set. */
typedef struct {
  uint32_t name, identity;
  uint32_t device_class, min_capability, max_capability;
  uint32_t program_count;
  uint64_t features, local_memory, group_size;
} gfb_file_target;

/* In a program's options: it has dot products of bytes, which a driver may hide from its default language. */
#define GFB_FILE_OPTION_INTEGER_DOT "-DINTEGER_DOT"

/* Its code computes in halves where the compiler defines cl_khr_fp16. Some do on a device without that extension, and
 * there the loader adds -DNO_HALF_MATH. */
#define GFB_FILE_OPTION_HALF_MATH "-DHALF_MATH"

/* Its code can use sub-groups. Where the device has them, the loader adds -DSUBGROUPS and a language that has too. */
#define GFB_FILE_OPTION_SUBGROUP_SUMS "-DSUBGROUP_SUMS"

typedef struct {
  uint32_t options, code_count;
} gfb_file_program;

typedef struct {
  uint32_t kind, capability, section;
} gfb_file_code;

typedef struct {
  uint32_t arena_count, tensor_count, unit_count;
} gfb_file_workload;

enum { GFB_ARENA_PERSISTENT = 1, GFB_ARENA_ZEROED = 2 };

/* Arenas with one slot number are one buffer, as large as the largest of them. */
typedef struct {
  uint64_t size;
  uint32_t slot, flags;
} gfb_file_arena;

typedef struct {
  uint32_t name, kernel, config_id;
  uint32_t stage, program, dimensions;
  int32_t batch_modifier;
  uint32_t argument_count;
  uint64_t global_size[3], local_size[3];
  uint64_t flops, bytes;
  uint64_t loop_turns; /* the first release's records end before it */
} gfb_file_unit;

typedef struct {
  uint32_t kind; /* a gfb_argument_kind */
  uint32_t tensor, access;
} gfb_file_argument;

/* Where a unit tells that a half has overflowed in one of its steps. Records are in the order of their workloads. */
typedef struct {
  uint32_t workload;      /* counted across the bundle */
  uint32_t unit, summary; /* in that workload; the summary is a tensor whose first word any of its overflows sets */
  uint32_t tensor, word;  /* the step's own flag */
  uint32_t nodes;
} gfb_file_overflow_flag;

enum { GFB_FILE_FLOATS_SIGNED = 0, GFB_FILE_FLOATS_POSITIVE = 1 };
enum { GFB_FILE_MAX_ANSWERS = 1 << 16 }; /* of one output */

/* What one output of one shape set should hold after a run on made-up inputs. Its children are its answers. The records
 * of a shape set are consecutive, and have the same inputs. */
typedef struct {
  uint32_t shape, seed, floats; /* which inputs; the last is a GFB_FILE_FLOATS_* */
  uint32_t output, answer_count;
  float tolerance;
} gfb_file_self_test;

typedef struct {
  float value;
} gfb_file_answer;

/* Every shape set has the same dimensions, and its records follow those of the set before it. */
typedef struct {
  uint32_t name, reserved;
  int64_t min, max, step, initial;
} gfb_file_dimension;

/* Arithmetic wraps at 64 bits. A comparison gives 0 or 1, and any number but 0 is true. */
typedef enum {
  GFB_FORMULA_CONSTANT = 0,  /* `value` */
  GFB_FORMULA_DIMENSION = 1, /* the size of the shape set's dimension number `value` */
  GFB_FORMULA_ADD = 2,
  GFB_FORMULA_MULTIPLY = 3,
  GFB_FORMULA_DIVIDE = 4, /* rounds down; a divisor below 1 counts as 1, here and in the last two */
  GFB_FORMULA_MODULO = 5, /* what that leaves */
  GFB_FORMULA_MIN = 6,
  GFB_FORMULA_MAX = 7,
  GFB_FORMULA_LESS = 8,
  GFB_FORMULA_EQUAL = 9,
  GFB_FORMULA_SELECT = 10,     /* the second operand if the first is true, else the third */
  GFB_FORMULA_SHIFT = 11,      /* of a divisor, given as both operands: 31 plus its logarithm to base 2, rounded up */
  GFB_FORMULA_RECIPROCAL = 12, /* likewise: 2^shift / divisor + 1, as a signed number with those 32 bits */
} gfb_file_operation;

/* One step of a shape set's arithmetic. The operands that it uses are earlier formulas of that set. */
typedef struct {
  uint32_t shape, operation, operands[3], reserved;
  int64_t value;
} gfb_file_formula;

#define GFB_FILE_NO_FORMULA UINT32_MAX

/* The model refuses sizes at which `relation` is false. If that is an equation, a message may show its sides. */
typedef struct {
  uint32_t relation, left, right;
  uint32_t text;
} gfb_file_demand;

/* An axis of a record in PORTS, which gives its bound. */
typedef struct {
  uint32_t port, axis, formula;
  uint32_t name; /* its formula, for people to read */
} gfb_file_ranged_axis;

/* A launch that depends on the sizes. Its children are the ints that its kernel takes after its other arguments. */
typedef struct {
  uint32_t workload, unit; /* as of an overflow flag */
  uint32_t groups;         /* the formula of their count in its first dimension, if that is not fixed */
  uint32_t flops, bytes;   /* formulas */
  uint32_t argument_count;
} gfb_file_ranged_unit;

typedef struct {
  uint32_t formula;
} gfb_file_size_argument;

/* Its children are its shape sets. The model counts the most ports of any graph; past its own, a set has empty ones. */
typedef struct {
  uint32_t name, shape_count, input_count, output_count;
} gfb_file_graph;

#define GFB_FILE_NONE UINT32_MAX
#define GFB_FILE_UNTOUCHED (-1)

/* One buffer of a runtime, for all graphs and targets. It is row-major at its capacity, whatever its present shape. */
typedef struct {
  uint32_t name, type, stored_type, rank;
  uint32_t cache_axis; /* along which rows are appended; or GFB_FILE_NONE */
  uint32_t reserved;
  int64_t capacity[GFB_MAX_RANK], least[GFB_MAX_RANK];
} gfb_file_state;

/* What a run of one shape set needs of an axis of a state, and makes of it. Each of the two is a size, or the bound of
 * a formula; or GFB_FILE_UNTOUCHED, where the run does not read the state, or does not write it. */
typedef struct {
  uint32_t shape, state, axis;
  uint32_t dimension; /* which the axis sets; or GFB_FILE_NONE */
  uint32_t before_formula, after_formula;
  int64_t before, after;
} gfb_file_state_axis;

enum { GFB_FILE_MAX_NESTING = 16 }; /* of repeats */

/* Consecutive units that a run launches over and over. Each takes the turn as an int, after its size arguments and the
 * turns of the repeats around this one. Records are in the order of the run, the outer before the inner. */
typedef struct {
  uint32_t workload, unit; /* as of an overflow flag */
  uint32_t unit_count;
  uint32_t turns;   /* with a formula, the most */
  uint32_t formula; /* or GFB_FILE_NO_FORMULA */
} gfb_file_repeat;

/* The 8 bytes in an arena from which a workload's kernels draw random numbers. They are set before each run, to the
 * seed times GFB_FILE_SEED_STRIDE, plus the number of earlier runs that drew with that seed. */
typedef struct {
  uint32_t workload, tensor; /* as of an overflow flag */
} gfb_file_random_key;

#define GFB_FILE_SEED_STRIDE UINT64_C(0x9E3779B97F4A7C15)

/* The int32 words of a report. */
enum {
  GFB_REPORT_FAILED = 0, /* 0, or the number of the first check that failed, counted from 1 */
  GFB_REPORT_VALUES = 1, /* two words, for that check's message */
  GFB_REPORT_AXES = 3    /* from here on, the size of each counted axis */
};

/* Where a run leaves the sizes that its data decided. Its children are its checks and its counted axes. */
typedef struct {
  uint32_t workload, tensor; /* as of an overflow flag */
  uint32_t check_count, axis_count;
} gfb_file_report;

/* A demand that kernels test. */
typedef struct {
  uint32_t text, value_count;
} gfb_file_check;

/* An axis of an output, whose record in PORTS gives its bound. */
typedef struct {
  uint32_t output, axis;
  uint32_t name; /* its formula, for people to read */
} gfb_file_counted_axis;

/* An argument that is stored as GFB_ARGUMENT_BUFFER, and is really GFB_ARGUMENT_IMAGE. Its target needs
 * GFB_FEATURE_IMAGES. */
typedef struct {
  uint32_t argument; /* in the table of arguments */
} gfb_file_image;

#define GFB_FILE_TEXEL_BYTES(of_halves) ((of_halves) ? 8U : 16U)

#endif
