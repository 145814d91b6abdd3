/*
 * subtransaction.c
 *		Catches the errors of a function.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "platform/subtransaction.h"

/*
 * Call function, and return NULL or a recoverable error that it raised.  Other errors are rethrown.
 * So is every error in parallel mode, in which PostgreSQL 15 and 16 allow no subtransaction.
 */
ErrorData *
subtransaction_try(void (*function)(void *arg), void *arg, bool (*is_recoverable)(int sqlstate))
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	if (IsInParallelMode())
	{
		function(arg);
		return NULL;
	}
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		function(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL && !is_recoverable(error->sqlerrcode))
		ReThrowError(error);
	return error;
}
