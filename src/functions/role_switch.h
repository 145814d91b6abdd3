/*
 * role_switch.h
 *		Chooses and switches to the role as which a SQL function evaluates a table's index
 *		expressions.
 */
#ifndef VSEARCH_FUNCTIONS_ROLE_SWITCH_H
#define VSEARCH_FUNCTIONS_ROLE_SWITCH_H

typedef struct SavedRole
{
	Oid user; /* InvalidOid if the role was not switched */
	int security_context;
	int guc_level;
} SavedRole;

extern SavedRole role_switch_begin(Oid role);
extern void role_switch_end(SavedRole saved);

extern Oid role_choose_for_query(Oid relation);
extern void role_check_can_plan(Oid relation);

#endif
