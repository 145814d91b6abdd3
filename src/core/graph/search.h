/*
 * search.h
 *		Best-first graph search that reads one node per step.
 *
 * The search expands the node with the best estimated score, and stops when no estimate is better
 * than the ef-th best computed score.  It discards no state, so it can be resumed with a larger
 * ef.  Its memory is proportional to the number of nodes read.
 */
#ifndef VSEARCH_CORE_GRAPH_SEARCH_H
#define VSEARCH_CORE_GRAPH_SEARCH_H

#include "core/graph/edge.h"
#include "core/graph/frontier.h"
#include "core/graph/graph.h"
#include "core/graph/leave_one_out.h"
#include "core/util/search_stats.h"

/*
 * Called for live nodes that are read at the search's level, with the node share-locked.  Returns
 * false to stop the search.
 */
typedef bool (*NodeVisitor)(void *arg, NodeId id, const GraphNode *node,
							const NodeDistance *distance);

/* The state of a search within one level. */
typedef struct Beam
{
	int level;
	size_t ef;
	Frontier frontier;
	KeyArray best;		/* heap of the ef best keys, complemented so that the worst is on top */
	KeyArray discarded; /* all other computed keys, kept for a larger ef */
	size_t discarded_heap_count; /* this many of those, from the first on, form a heap */

	/* The last result of beam_find_score_at_rank().  cached_rank is 0 if that may have changed. */
	size_t cached_rank;
	uint64_t cached_key;
} Beam;

extern double beam_find_score_at_rank(Beam *beam, size_t rank);

typedef struct GraphSearch GraphSearch;

/*
 * Reads node id, scores it, and queues its neighbors in beam.  downlinks is null at the search's
 * level.  Called and returns with no node locked.
 */
typedef void (*NodeExpander)(GraphSearch *search, Beam *beam, NodeId id, KeyArray *downlinks);

struct GraphSearch
{
	const Graph *graph;
	const TransformedVector *query;
	DistanceKind distance_kind;
	NodeVisitor visit;
	void *visit_arg;
	NodeExpander expand;

	/* If not null, these nodes are visited only if they are the root or an explicit seed. */
	const IdBitmap *avoided_ids;

	/*
	 * True if a missed node lowers recall, rather than only the choice of edges.  If false, visit
	 * is not called for nodes outside the ef best.
	 */
	bool is_query;
	bool has_fixed_ef; /* the adjusted ef of the stopping rule equals ef */

	/*
	 * The search stops permanently after this many reads.  ef alone does not bound the reads,
	 * because dead nodes do not count toward it.
	 */
	size_t max_read_count;

	/*
	 * If not 0, the search also stops after reading this many dead nodes at its level, and dead
	 * nodes in the upper levels count toward the ef of the descent.
	 */
	size_t max_dead_read_count;
	bool includes_dead; /* treat dead nodes as live ones, and pass them to visit */

	GraphEntryPoint entry;
	Beam beam;
	NodeDistance distance;
	double best_score;
	double best_distance;	  /* distance from the query to the node with best_score */
	bool in_wrong_cluster;	  /* the best node's cluster is far from the query */
	bool is_resumed;		  /* if true, any visited node can set in_wrong_cluster */
	double dense_score;		  /* best score of a node whose cluster is far from the query */
	double dense_edge_length; /* median edge length of that node */
	bool did_wide_descent;
	bool did_probe_clusters;
	bool is_stopped;
	size_t read_count;
	size_t dead_read_count;

	/* State of an instrumented search; see instrument.c.  All zero otherwise. */
	SearchStats *stats;
	IdBitmap scored_ids;
	LeaveOneOut leave_one_out;
	NodeId last_read_id; /* at level 0, and not excluded */
};

extern void graph_begin_search(GraphSearch *search, const Graph *graph,
							   const TransformedVector *query, DistanceKind distance_kind,
							   int level, NodeVisitor visit, void *visit_arg);
extern void graph_begin_query(GraphSearch *search, const Graph *graph,
							  const TransformedVector *query, NodeVisitor visit, void *visit_arg);
extern void graph_end_search(GraphSearch *search);

/* In instrument.c. */
extern void search_instrument(GraphSearch *search, SearchStats *stats, LeaveOneOut leave_one_out);

/* Call either search_run_from_entry(), or search_add_seed() followed by search_run_beam(). */
extern void search_run_from_entry(GraphSearch *search, GraphEntryPoint entry, size_t ef);
extern void search_add_seed(GraphSearch *search, NodeId id);
extern void search_exclude_node(GraphSearch *search, NodeId id);
extern void search_run_beam(GraphSearch *search, size_t ef);

/* Continues a query with a larger ef, after the caller has consumed or rejected its results. */
extern void search_resume_query(GraphSearch *search, size_t ef);

extern void search_probe_clusters(GraphSearch *search);

/* To search in steps: descend once, advance through increasing values of ef, and retry. */
extern void search_descend_levels(GraphSearch *search, GraphEntryPoint entry);
extern void search_advance_ef(GraphSearch *search, size_t ef);
extern bool search_retry_descent(GraphSearch *search);

/* The two steps of a NodeExpander. */
extern void search_score_node(GraphSearch *search, Beam *beam, NodeId id, const GraphNode *node,
							  KeyArray *downlinks);
extern void search_queue_neighbors(GraphSearch *search, Beam *beam, const GraphNode *node);

/* Returns true if the last run read fewer than ef live nodes. */
static inline bool
search_is_exhausted(const GraphSearch *search)
{
	return search->beam.best.count < search->beam.ef;
}

static inline bool
search_has_visited(const GraphSearch *search, NodeId id)
{
	return idset_contains(&search->beam.frontier.visited, id);
}

#endif
