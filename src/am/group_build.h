/*
 * group_build.h
 *		The IndexBuilder of an index with key columns.
 */
#ifndef VSEARCH_AM_GROUP_BUILD_H
#define VSEARCH_AM_GROUP_BUILD_H

#include "engine/open_index.h"

/* Collective.  add_row() takes the row's group from open_index->storage.file.group. */
extern IndexBuilder *group_builder_create(OpenIndex *open_index);

#endif
