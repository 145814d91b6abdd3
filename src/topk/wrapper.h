/*
 * wrapper.h
 *		Shared code of the custom nodes that return rows of their input.
 *
 * They do not use ExecScan(), which under EvalPlanQual would not read the input.
 */
#ifndef VSEARCH_TOPK_WRAPPER_H
#define VSEARCH_TOPK_WRAPPER_H

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "executor/executor.h"

/* Initializes the node's children. */
static inline void
wrapper_begin_inputs(CustomScanState *node, EState *estate, int flags)
{
	ListCell *cell;

	foreach (cell, ((CustomScan *) node->ss.ps.plan)->custom_plans)
		node->custom_ps = lappend(node->custom_ps, ExecInitNode(lfirst(cell), estate, flags));
}

/*
 * Makes the scan slot, for whose type the projection was compiled, refer to the values of row.  A
 * sort may have appended its keys to row.
 */
static inline TupleTableSlot *
wrapper_store_row(CustomScanState *node, TupleTableSlot *row)
{
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	int column_count = slot->tts_tupleDescriptor->natts;

	Assert(row->tts_tupleDescriptor->natts >= column_count);
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, column_count * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, column_count * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

/* Returns a hash of the values in the scan slot.  Rows with equal values are interchangeable. */
static inline uint64
wrapper_hash_row(CustomScanState *node)
{
	MinimalTuple tuple = ExecCopySlotMinimalTuple(node->ss.ss_ScanTupleSlot);
	uint64 hash = hash_bytes_extended((const unsigned char *) tuple, (int) tuple->t_len, 0);

	pfree(tuple);
	return hash;
}

/* Creates a table whose entries begin with a value of wrapper_hash_row(). */
static inline HTAB *
wrapper_create_row_table(const CustomScanState *node, size_t entry_size)
{
	HASHCTL options = {.keysize = sizeof(uint64),
					   .entrysize = entry_size,
					   .hcxt = node->ss.ps.state->es_query_cxt};

	return hash_create("vsearch rows", 256, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Returns the node's output for the row in its scan slot. */
static inline TupleTableSlot *
wrapper_project_row(CustomScanState *node)
{
	ExprContext *context = node->ss.ps.ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
	return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo)
										   : context->ecxt_scantuple;
}

static inline void
wrapper_rescan_inputs(CustomScanState *node)
{
	ListCell *cell;

	foreach (cell, node->custom_ps)
	{
		PlanState *input = lfirst(cell);

		if (node->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(input, node->ss.ps.chgParam);

		/* With changed parameters, the input is rescanned when it is next read. */
		if (input->chgParam == NULL)
			ExecReScan(input);
	}
}

static inline void
wrapper_end_inputs(CustomScanState *node)
{
	ListCell *cell;

	foreach (cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
}

#endif
