/*
 * center_check.h
 *		Detects that an index's center is so far from its rows that queries are slow.
 */
#ifndef VSEARCH_ENGINE_CENTER_CHECK_H
#define VSEARCH_ENGINE_CENTER_CHECK_H

#include "engine/open_index.h"

extern bool engine_has_distant_center(OpenIndex *open_index);

#endif
