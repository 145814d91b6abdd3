/*
 * opclass.h
 *		Reads and validates operator classes.
 */
#ifndef VSEARCH_TYPES_OPCLASS_H
#define VSEARCH_TYPES_OPCLASS_H

#include "utils/rel.h"

#include "core/vector/metric.h"
#include "types/datum.h"

extern Metric opclass_get_metric(Relation index);
extern const VectorType *opclass_get_vector_type(Relation index);
extern bool opclass_validate(Oid opclass_oid);

#endif
