/*
 * dimensions.h
 *		Prevents dead rows from determining an index's dimensions.
 */
#ifndef VSEARCH_AM_DIMENSIONS_H
#define VSEARCH_AM_DIMENSIONS_H

#include "engine/open_index.h"

extern Vector dimensions_read_new_vector(OpenIndex *open_index, Relation heap, ItemPointer heap_tid,
										 Datum value);
extern const float *dimensions_read_query(OpenIndex *open_index, Relation heap, Datum value);
extern void dimensions_exclude_old_snapshots(Relation index);

#endif
