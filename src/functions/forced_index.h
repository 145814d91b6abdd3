/*
 * forced_index.h
 *		Forces the queries of a measurement to use the index that is being measured.
 */
#ifndef VSEARCH_FUNCTIONS_FORCED_INDEX_H
#define VSEARCH_FUNCTIONS_FORCED_INDEX_H

#include "executor/spi.h"

extern void forced_index_install_hook(void);
extern bool forced_index_make_plan(SPIPlanPtr plan, const List *index_oids);
extern bool forced_index_is_used_by_plan(SPIPlanPtr plan, const List *index_oids);

#endif
