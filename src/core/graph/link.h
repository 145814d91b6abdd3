/*
 * link.h
 *		The steps by which insertion, repair and builds create edges.
 *
 * Unless stated otherwise, these functions must be called with no node locked.
 */
#ifndef VSEARCH_CORE_GRAPH_LINK_H
#define VSEARCH_CORE_GRAPH_LINK_H

#include "core/graph/prune.h"
#include "core/graph/search.h"

/* Working state for linking one node at a time. */
typedef struct NodeLinker
{
	const Graph *graph;
	SearchStats *stats;		  /* if the caller sets this, it counts the work of linking */
	NodeId id;				  /* INVALID_NODE_ID until the node is stored */
	GraphNode *node;		  /* a private copy */
	TransformedVector vector; /* decoded from node */
	NodeDistance distance;

	CandidateList candidates; /* candidate out-edges of node */
	CandidateList merged;	  /* scratch: the candidates and the existing edges */

	bool stop_at_duplicate; /* stop the search at a node that can hold this node's rows */
	NodeId duplicate_id;
	uint32_t duplicate_hash;
	NodeId parent_id; /* source of the node's protected in-edge */
	bool is_stale;	  /* a candidate was removed after the search read it */
	bool is_isolated; /* the search found only distant clusters */

	/* The search read too many dead nodes, so the nearest dead nodes are candidates too. */
	bool is_truncated;
} NodeLinker;

extern NodeLinker linker_create(const Graph *graph);
extern void linker_free(NodeLinker *linker);
extern void linker_set_node(NodeLinker *linker, NodeId id, const GraphNode *node);
extern bool linker_load_node(NodeLinker *linker, NodeId id);

extern void linker_add_candidate(NodeLinker *linker, NodeId id, const GraphNode *node);
extern void linker_begin_search(NodeLinker *linker, GraphSearch *search);
extern void linker_search_candidates(NodeLinker *linker, GraphEntryPoint entry,
									 const IdBitmap *avoided_ids);

extern void linker_select_edges(NodeLinker *linker, GraphNode *node);
extern void linker_remove_unprotected_edges(NodeLinker *linker);
extern void linker_merge_edges(NodeLinker *linker, const IdBitmap *dead_ids);
extern bool linker_attach_to_parent(NodeLinker *linker);
extern void linker_add_reverse_edges(NodeLinker *linker);
extern bool linker_store_node(NodeLinker *linker);
extern void linker_attach_node(NodeLinker *linker, const IdBitmap *avoided_ids);

extern int layout_get_protected_quota(const NodeLayout *layout);

#endif
