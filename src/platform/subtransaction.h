/*
 * subtransaction.h
 *		Runs a function in a subtransaction, so that the caller can recover from an error.
 */
#ifndef VSEARCH_PLATFORM_SUBTRANSACTION_H
#define VSEARCH_PLATFORM_SUBTRANSACTION_H

extern ErrorData *subtransaction_try(void (*function)(void *arg), void *arg,
									 bool (*is_recoverable)(int sqlstate));

#endif
