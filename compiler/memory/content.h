/* Recognises equal constants, across graphs, without computing them. */
#ifndef MEMORY_CONTENT_H
#define MEMORY_CONTENT_H

#include "ir/graph.h"

/* Constants with one key have the same type, shape and elements. `known` remembers keys by tensor. */
const char *content_key(Map *known, Tensor *constant);

#endif
