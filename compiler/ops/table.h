/* The operator table of ops/operators.def: finding a row, and checking a node against it. */
#ifndef OPS_TABLE_H
#define OPS_TABLE_H

#include "ops/node.h"

/* Sets of types, one bit for each Type. */
#define ONLY(type) (1 << TYPE_##type)
enum {
  BOOLEAN = ONLY(BOOL),
  SIGNED = ONLY(I8) | ONLY(I16) | ONLY(I32) | ONLY(I64),
  UNSIGNED = ONLY(U8) | ONLY(U16) | ONLY(U32) | ONLY(U64),
  SHORT_FLOATS = ONLY(F16) | ONLY(F32),
  FLOATS = SHORT_FLOATS | ONLY(F64),
  BYTES = ONLY(I8) | ONLY(U8),
  INDICES = ONLY(I32) | ONLY(I64),
  WIDE = FLOATS | INDICES | ONLY(U32) | ONLY(U64),
  INTEGERS = SIGNED | UNSIGNED,
  NUMBERS = INTEGERS | FLOATS,
  ANY = NUMBERS | BOOLEAN,
  NARROW = ONLY(INDEX), /* no tensor holds an index, so its bit stands for the integers of 2 and 4 bits */
  QUANTIZED = BYTES | ONLY(I16) | ONLY(U16) | ONLY(I32) | NARROW,
};

typedef struct {
  const char *name; /* after its domain and a dot, unless that is ONNX's own */
  int since;
  void (*lower)(Node *n);
  int variant;
  unsigned types;
  const char *inputs, *attributes;
  const char *refusal; /* why there is no lowering */
} Operator;

void index_operators(Context *ctx, Map *by_name);
void upgrade_node(Node *n, const Operator *op); /* from an opset before the table's; see legacy.c */
void check_signature(const Node *n, const Operator *op);

/* Refuses a ranged operand unless the operator provides for one. */
void check_ranges(const Node *n, const Operator *op);

#endif
