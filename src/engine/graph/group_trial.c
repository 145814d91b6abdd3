/*
 * group_trial.c
 *		Chooses the group and the query of a calibration trial in an index with key columns.
 *
 * Trials favor the largest groups, which need the largest ef.  A query need not resemble the rows
 * of the group that it searches, and is then harder, so it is a node of any group.
 */
#include "postgres.h"

#include "core/graph/calibrate.h"
#include "engine/graph/engine.h"

/* A trial searches the largest of the groups of this many random nodes. */
constexpr int GROUP_DRAWS = 8;

/* Copies a random live node to copy, and sets *group to its group.  Returns false if none. */
static bool
draw_node(GraphStore *store, Calibrator *calibrator, TrialNode copy, KeyGroup *group)
{
	NodeId id = graph_sample_node(&store->graph, store->transform, calibrator, copy);
	GroupId group_id = id != INVALID_NODE_ID ? graph_store_read_group_id(store, id) : ALL_GROUPS;

	return group_id != ALL_GROUPS && key_directory_find_group(store->file, group_id, group);
}

/*
 * Returns the group to search, or ALL_GROUPS if no live node was found.  Leaves a random node in
 * copy, which has its edges only if it belongs to that group.
 */
static KeyGroup
draw_group(GraphStore *store, Calibrator *calibrator, TrialNode copy)
{
	KeyGroup largest = {};
	KeyGroup group;

	for (int i = 0; i < GROUP_DRAWS; i++)
	{
		if (!draw_node(store, calibrator, copy, &group))
			return (KeyGroup){};
		if (group.node_count >= largest.node_count)
			largest = group;
	}
	if (group.id != largest.id)
		copy.node->degree = 0;
	return largest;
}

/* Runs a trial for the vector of query, or of a stored node if it has no node.  See run_trial. */
bool
graph_run_group_trial(OpenIndex *open_index, Calibrator *calibrator, TrialNode query)
{
	IndexStorage *storage = &open_index->storage;
	GraphStore *store = graph_get_store(open_index);
	TrialNode copy = graph_create_trial_node(&store->graph);
	KeyGroup selected_group = storage->file.group;
	double index_node_count = calibrator->tuning.node_count;
	bool has_group;

	storage->file.group = (KeyGroup){};
	storage->file.group = draw_group(store, calibrator, copy);
	has_group = storage->file.group.id != ALL_GROUPS;
	if (has_group)
	{
		calibrator->tuning.node_count = Max(storage->file.group.node_count, 1);
		graph_run_query_trial(&store->graph, &storage->transform, calibrator,
							  query.node != NULL ? query : copy);
		calibrator->tuning.node_count = index_node_count;
	}
	storage->file.group = selected_group;
	pfree(copy.node);
	return has_group;
}
