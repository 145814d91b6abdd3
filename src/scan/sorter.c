/*
 * sorter.c
 *		Sorts candidates with a tuplesort.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "platform/compat.h"
#include "scan/sorter.h"

struct CandidateSorter
{
	Tuplesortstate *sort;
	TupleTableSlot *input_slot;
	TupleTableSlot *output_slot;
};

/* A tuple has the sort keys bound.low and the tie key, and the whole candidate as a bytea. */
CandidateSorter *
candidate_sorter_begin(void)
{
	CandidateSorter *sorter = palloc(sizeof(CandidateSorter));
	TupleDesc columns = CreateTemplateTupleDesc(3);
	AttrNumber keys[] = {1, 2};
	Oid less_operators[] = {Float8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};

	TupleDescInitEntry(columns, 1, "low", FLOAT8OID, -1, 0);
	TupleDescInitEntry(columns, 2, "tie_key", INT8OID, -1, 0);
	TupleDescInitEntry(columns, 3, "candidate", BYTEAOID, -1, 0);
	compat_finalize_tuple_desc(columns);
	sorter->sort = tuplesort_begin_heap(columns, lengthof(keys), keys, less_operators, collations,
										nulls_first, work_mem, NULL, TUPLESORT_NONE);
	sorter->input_slot = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	sorter->output_slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	return sorter;
}

void
candidate_sorter_put(CandidateSorter *sorter, const Candidate *candidate)
{
	union
	{
		int32 align;
		char bytes[VARHDRSZ + sizeof(Candidate)];
	} packed;

	SET_VARSIZE(packed.bytes, sizeof(packed.bytes));
	memcpy(packed.bytes + VARHDRSZ, candidate, sizeof(Candidate));
	ExecClearTuple(sorter->input_slot);
	sorter->input_slot->tts_values[0] = Float8GetDatum(candidate->bound.low);
	sorter->input_slot->tts_values[1] = Int64GetDatum(candidate_get_tie_key(candidate));
	sorter->input_slot->tts_values[2] = PointerGetDatum(packed.bytes);
	memset(sorter->input_slot->tts_isnull, 0, 3 * sizeof(bool));
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(sorter->input_slot));
}

void
candidate_sorter_sort(CandidateSorter *sorter)
{
	tuplesort_performsort(sorter->sort);
}

/* Returns false after the last candidate.  Requires candidate_sorter_sort(). */
bool
candidate_sorter_get_next(CandidateSorter *sorter, Candidate *candidate)
{
	bool is_null;
	Pointer packed;

	if (!tuplesort_gettupleslot(sorter->sort, true, false, sorter->output_slot, NULL))
		return false;
	packed = DatumGetPointer(slot_getattr(sorter->output_slot, 3, &is_null));
	Assert(!is_null && VARSIZE_ANY_EXHDR(packed) == sizeof(Candidate));
	memcpy(candidate, VARDATA_ANY(packed), sizeof(Candidate));
	return true;
}

void
candidate_sorter_end(CandidateSorter *sorter)
{
	ExecDropSingleTupleTableSlot(sorter->input_slot);
	ExecDropSingleTupleTableSlot(sorter->output_slot);
	tuplesort_end(sorter->sort);
}
