/*
 * key_match.h
 *		Finds the conditions of a scan that select groups of an index with key columns.
 */
#ifndef VSEARCH_PLANNER_KEY_MATCH_H
#define VSEARCH_PLANNER_KEY_MATCH_H

#include "planner/function.h"
#include "planner/planner.h"

extern KeyConditions planner_match_keys(const ExprScope *scope, IndexOptInfo *index, List *clauses,
										const JoinInput *join);
extern bool planner_has_key_condition(const ExprScope *scope, const RelOptInfo *table,
									  List *clauses);

#endif
