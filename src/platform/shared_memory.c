/*
 * shared_memory.c
 *		Creates and attaches a named segment of dynamic shared memory.
 *
 * PostgreSQL 17 has GetNamedDSMSegment() for this.  The method here also works in earlier versions:
 * the segment's handle is kept in the spare space of the main segment.
 */
#include "postgres.h"

#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "platform/compat.h"
#include "platform/shared_memory.h"
#include "platform/subtransaction.h"

typedef struct SegmentHandle
{
	dsm_handle handle; /* DSM_HANDLE_INVALID until the segment has been initialized */
	size_t size;
	int tranche_id;
} SegmentHandle;

typedef struct AttachRequest
{
	const char *name;
	size_t size;
	SharedMemoryInitializer initialize;
	void *address; /* the result */
} AttachRequest;

/* The caller holds AddinShmemInitLock. */
static dsm_segment *
create_segment(SegmentHandle *shared, const AttachRequest *request)
{
	dsm_segment *segment = dsm_create(request->size, 0);

	if (shared->tranche_id == 0)
		shared->tranche_id = compat_create_tranche(request->name);
	request->initialize(memset(dsm_segment_address(segment), 0, request->size), shared->tranche_id);
	dsm_pin_segment(segment);
	shared->size = request->size;
	shared->handle = dsm_segment_handle(segment);
	return segment;
}

static void
attach_segment(void *arg)
{
	AttachRequest *request = arg;
	SegmentHandle *shared;
	dsm_segment *segment;
	bool is_found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(request->name, sizeof(SegmentHandle), &is_found);
	if (!is_found)
		*shared = (SegmentHandle){DSM_HANDLE_INVALID};
	segment = shared->handle == DSM_HANDLE_INVALID ? create_segment(shared, request)
												   : dsm_attach(shared->handle);
	LWLockRelease(AddinShmemInitLock);

	if (segment == NULL || shared->size != request->size)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the segment is missing, or belongs to another version of vsearch")));
	compat_register_tranche(shared->tranche_id, request->name);
	dsm_pin_mapping(segment);
	request->address = dsm_segment_address(segment);
}

/* Return false for a cancellation or a recovery conflict. */
static bool
is_attach_error(int sqlstate)
{
	return ERRCODE_TO_CATEGORY(sqlstate) != ERRCODE_OPERATOR_INTERVENTION &&
		   ERRCODE_TO_CATEGORY(sqlstate) != ERRCODE_TRANSACTION_ROLLBACK;
}

/*
 * Return the address of the area called name, which is created if necessary and lasts until the
 * server restarts.  If that fails, as when the memory is exhausted, log the cause and return NULL.
 * name must be a constant.  After a success, a process must not call this again for name.
 */
void *
shared_memory_attach(const char *name, size_t size, SharedMemoryInitializer initialize)
{
	AttachRequest request = {name, size, initialize};
	const ErrorData *error = subtransaction_try(attach_segment, &request, is_attach_error);

	if (error != NULL)
		ereport(LOG, (errmsg("could not attach shared memory \"%s\": %s", name, error->message)));
	return request.address;
}
