/*
 * scan.c
 *		Produces candidates from a graph, with an ef that grows as more rows are requested.
 *
 * Once a larger ef would cost about as much as reading the index in page order, the source switches
 * to that full scan.  The scan is exact from then on, so whether a row can be returned at all never
 * depends on the graph's edges.
 */
#include "postgres.h"

#include <math.h>

#include "core/graph/code_error.h"
#include "core/graph/overlap.h"
#include "core/graph/measure_query.h"
#include "core/graph/stop_rule.h"
#include "engine/graph/engine.h"
#include "scan/phase.h"

/*
 * Resuming a search reexamines all deferred candidates, so ef grows geometrically by this factor.
 */
constexpr double EF_GROWTH_FACTOR = 1.25;

/* The number of slots that a full scan reads in the time that one unit of ef costs a search. */
constexpr double FULL_SCAN_SLOTS_PER_EF = 8;

/* The approximate memory that a search retains per node read, for the candidates that it adds. */
constexpr size_t BYTES_PER_READ = 512;

/* Overlapping intervals raise ef by at least this factor, so the number of steps is logarithmic. */
constexpr double MIN_OVERLAP_GROWTH_FACTOR = 1.1;

/* An edge between two codes of one vector has 1.4 times their error as its length. */
constexpr double UNRESOLVED_EDGE_RATIO = 2;

/* If ef_search is set, confidence intervals are as wide as for this target recall. */
constexpr double EF_SEARCH_INTERVAL_RECALL = 0.9999;

typedef struct GraphSource
{
	CandidateSource base;
	GraphStore *store;
	ReorderState *reorder;
	ScanPhase phase;
	const Tuning *tuning; /* for the size of the graph */

	TransformedQuery query;
	TransformedVector row_vector; /* for leave_one_out: the query, transformed as a row is */
	bool norm_out_of_range;		  /* of the query; no distance can then be bounded */
	double covered_rank;		  /* the largest rank for which the search so far suffices */
	double adjusted_ef;			  /* calibrated for base.k; see stop_rule.h */
	double min_ef;				  /* to which the codes' errors extended the search; else 0 */
	GraphSearch search;
	CodeErrors code_errors;
	bool has_packed_codes;
	OverlapCounter overlap;	  /* if has_packed_codes */
	double related_row_count; /* if edges have signatures: rows read that share a term with the
								 query */
	NodeId last_unordered_id;
} GraphSource;

/* Returns the candidate for all rows of node, which must be locked. */
static Candidate
make_candidate(NodeId id, const GraphNode *node, DistanceBound bound)
{
	Candidate candidate = {.bound = bound};

	Assert(node_is_live(node, 0));
	if (!posting_get_single_tid(node_get_posting_header(node), &candidate.heap_tid))
	{
		candidate.posting_id = id;
		candidate.has_near_duplicates = node->has_near_duplicates;
	}
	return candidate;
}

static Candidate
make_bounded_candidate(const GraphSource *source, NodeId id, const GraphNode *node,
					   const NodeDistance *distance)
{
	DistanceBound bound = BOUND_UNKNOWN;

	if (source->query.vector.exact_query != NULL)
		bound = distance->exact_bound;
	else if (!source->norm_out_of_range)
		bound = transform_bound_distance(source->store->transform, &source->query, &node->scale,
										 distance->score, node->has_near_duplicates);
	return make_candidate(id, node, bound);
}

/* The search's visitor.  Returning true counts node as a result. */
static bool
add_visited_node(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	GraphSource *source = arg;
	Candidate candidate = make_bounded_candidate(source, id, node, distance);

	reorder_add_candidate(source->reorder, &candidate);
	code_errors_visit_node(&source->code_errors, &source->search, id, node);
	return true;
}

static DistanceBound
estimate_interval(const GraphSource *source, const GraphNode *node, const NodeDistance *distance)
{
	return transform_estimate_distance(source->store->transform, &source->query, &node->scale,
									   distance->score, node->has_near_duplicates,
									   source->overlap.z_score);
}

/*
 * Keeps the lower bound of a confidence interval.  The upper one forces a recheck; see reorder.c.
 */
static Candidate
make_estimated_candidate(NodeId id, const GraphNode *node, DistanceBound interval)
{
	return make_candidate(id, node,
						  (DistanceBound){interval.low, isnan(interval.high) ? NAN : INFINITY});
}

/* The visitor for packed codes, whose worst-case bounds would all overlap. */
static bool
add_estimated_node(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	GraphSource *source = arg;
	DistanceBound interval = estimate_interval(source, node, distance);
	Candidate candidate = make_estimated_candidate(id, node, interval);

	overlap_add_node(&source->overlap, distance->score, interval);
	reorder_add_candidate(source->reorder, &candidate);
	code_errors_visit_node(&source->code_errors, &source->search, id, node);
	return true;
}

static void
add_code_interval(GraphSource *source, const GraphNode *node, const NodeDistance *distance)
{
	NodeDistance code_distance = {.score = distance->code_score};

	overlap_add_node(&source->overlap, distance->score,
					 estimate_interval(source, node, &code_distance));
}

/* Returns true if most edges of node are so short that its code's error has determined them. */
static bool
has_unresolved_edges(const NodeLayout *layout, const GraphNode *node)
{
	double error = quantizer_bound_error(&layout->quantizer, &node->scale, false);

	return 2 * node_count_shorter_edges(layout, node, UNRESOLVED_EDGE_RATIO * error) > node->degree;
}

/*
 * The visitor for a projected metric.  Its bounds are tight at every code width, but coarse codes
 * give unreliable edges, so the search must still pass every node whose code may be as near.
 */
static bool
add_projected_node(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	GraphSource *source = arg;

	add_code_interval(source, node, distance);
	return add_visited_node(arg, id, node, distance);
}

/* The visitor if edges have signatures, with which a search depends on the codes only among sparse
 * vectors that are nearly equal. */
static bool
add_exact_node(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	GraphSource *source = arg;
	const NodeLayout *layout = &source->store->graph.layout;
	Candidate candidate = make_candidate(id, node, distance->exact_bound);

	reorder_add_candidate(source->reorder, &candidate);
	if (source->has_packed_codes && layout->signature_kind == SIGNATURE_TERMS &&
		has_unresolved_edges(layout, node))
		add_code_interval(source, node, distance);
	source->related_row_count += distance->is_disjoint ? 0 : node->posting.row_count;
	return true;
}

static NodeVisitor
choose_visitor(const GraphSource *source)
{
	if (source->store->graph.layout.signature_size > 0)
		return add_exact_node;
	if (!source->has_packed_codes)
		return add_visited_node;
	return source->query.vector.exact_query != NULL ? add_projected_node : add_estimated_node;
}

static bool
is_partial(const GraphSource *source)
{
	return source->base.parameters.partial_source_count > 0;
}

static void
finish_scan(GraphSource *source)
{
	if (!is_partial(source))
		reorder_add_special_postings(source->reorder);
	source->base.is_exhaustive = true;
	source->phase = SCAN_PHASE_DONE;
}

/*
 * Returns true if a group's full scan may use confidence intervals.  That is the usual way to read
 * a small group, and with the narrowest codes, worst-case bounds would recheck half of its rows.
 */
static bool
can_estimate_full_scan(const GraphSource *source)
{
	const SearchParameters *parameters = &source->base.parameters;

	return is_partial(source) && source->store->meta->code_bits == MIN_CODE_BITS &&
		   source->query.vector.exact_query == NULL && !source->norm_out_of_range &&
		   parameters->ef_search == 0 && parameters->target_recall < 1;
}

/* Adds every live node that the search has not read to sorter, or if that is NULL, to the queue. */
static void
add_unvisited_nodes(GraphSource *source, CandidateSorter *sorter)
{
	NodeStore *store = &source->store->base;
	GraphSearch *search = &source->search;
	bool is_estimated = can_estimate_full_scan(source);

	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node;
		bool is_live;
		Candidate candidate;

		if (search_has_visited(search, id))
			continue;
		node = store->lock(store, id, false);
		is_live = node_is_live(node, 0);
		if (is_live)
		{
			node_compute_distance(&search->graph->layout, search->distance_kind, search->query,
								  node, &search->distance);
			candidate = is_estimated
							? make_estimated_candidate(
								  id, node, estimate_interval(source, node, &search->distance))
							: make_bounded_candidate(source, id, node, &search->distance);
		}
		store->unlock(store);
		if (!is_live)
			continue;
		reorder_add_scanned_candidate(source->reorder, sorter, &candidate);
		source->base.read_count++;
		if (search->stats != NULL)
			search->stats->distance_count++;
	}
}

/* Adds every live node that the search has not read, and ends the search. */
static void
run_full_scan(GraphSource *source)
{
	CandidateSorter *sorter = is_partial(source) ? NULL : candidate_sorter_begin();

	Assert(source->phase == SCAN_PHASE_FULL_SCAN);
	add_unvisited_nodes(source, sorter);
	graph_end_search(&source->search);
	if (source->has_packed_codes)
		overlap_free_counter(&source->overlap);
	if (sorter != NULL)
		reorder_add_sorter(source->reorder, sorter);
	finish_scan(source);
}

/* See CandidateSource. */
static void
scan_group(CandidateSource *base, ReorderState *reorder)
{
	GraphSource *source = (GraphSource *) base;

	Assert(is_partial(source) && source->search.read_count == 0);
	source->reorder = reorder;
	add_unvisited_nodes(source, NULL);
	graph_store_unpin_buffer(source->store);
}

/* For a scan without an order, adds nodes in page order until there is a candidate. */
static void
add_next_unordered_node(GraphSource *source)
{
	NodeStore *store = &source->store->base;

	Assert(source->phase == SCAN_PHASE_UNORDERED);
	while (reorder_is_empty(source->reorder))
	{
		const GraphNode *node;

		source->last_unordered_id = store->get_next_id(store, source->last_unordered_id);
		if (source->last_unordered_id == INVALID_NODE_ID)
		{
			finish_scan(source);
			return;
		}
		node = store->lock(store, source->last_unordered_id, false);
		if (node_is_live(node, 0))
		{
			Candidate candidate = make_candidate(source->last_unordered_id, node, BOUND_NAN);

			reorder_add_candidate(source->reorder, &candidate);
		}
		store->unlock(store);
	}
}

/* Returns the fixed ef that suffices for k neighbors, which is also a typical query's. */
double
graph_choose_ef(const SearchParameters *parameters, const Tuning *tuning, double k)
{
	if (parameters->ef_search > 0)
		return fmax(parameters->ef_search, k);
	return ef_table_get_ef(&tuning->ef_tables[0], parameters->target_recall, k);
}

/* Returns the ef at which a full scan costs no more than the search.  It may be underestimated. */
static double
get_full_scan_ef(const GraphSource *source)
{
	return graph_store_estimate_slot_count(source->store) / FULL_SCAN_SLOTS_PER_EF;
}

static bool
is_full_scan_cheaper(GraphSource *source, double ef)
{
	/* known_block_count is a lower bound, so the file size is requested only if it matters. */
	if (ef < get_full_scan_ef(source))
		return false;
	file_refresh_block_count(source->store->file);
	return ef >= get_full_scan_ef(source);
}

/* Records the search's progress, and switches to SCAN_PHASE_FULL_SCAN if it cannot continue. */
static void
update_progress(GraphSource *source)
{
	source->base.ef = (double) source->search.beam.ef;
	source->base.read_count = source->search.read_count;
	source->base.difficulty = log((double) source->search.read_count / source->base.k);
	if (search_is_exhausted(&source->search) || source->search.is_stopped)
		source->phase = SCAN_PHASE_FULL_SCAN;
}

/* Starts or resumes the search with ef, or switches to SCAN_PHASE_FULL_SCAN. */
static void
extend_search(GraphSource *source, double ef)
{
	Assert(source->phase == SCAN_PHASE_SEARCH);
	if (is_full_scan_cheaper(source, ef))
	{
		source->phase = SCAN_PHASE_FULL_SCAN;
		return;
	}
	if (source->base.ef == 0)
		search_run_from_entry(&source->search, graph_get_entry(source->store), (size_t) ef);
	else
		search_resume_query(&source->search, (size_t) ef);
	update_progress(source);
}

/* Like extend_search(), but the stopping rule chooses an ef of at least min_ef. */
static void
extend_by_stop_rule(GraphSource *source, double min_ef, double adjusted_ef)
{
	GraphSearch *search = &source->search;

	Assert(source->phase == SCAN_PHASE_SEARCH);
	if (source->base.ef == 0)
		search_descend_levels(search, graph_get_entry(source->store));
	else
		search->is_resumed = true;
	search_run_beam(search, (size_t) min_ef);
	while (source->phase == SCAN_PHASE_SEARCH &&
		   !stop_rule_run_search(search, (size_t) source->base.k, adjusted_ef,
								 get_full_scan_ef(source)))
		if (is_full_scan_cheaper(source, (double) stop_rule_get_next_ef(search->beam.ef)))
			source->phase = SCAN_PHASE_FULL_SCAN;
	update_progress(source);
}

/*
 * Returns the calibrated adjusted ef for k neighbors, or 0 if the search must use a fixed ef.  An
 * index of version 0.1.0 has no adjusted ef values until it is calibrated again.
 */
static double
choose_adjusted_ef(const SearchParameters *parameters, const Tuning *tuning, double k)
{
	const EfTable *table = &tuning->ef_tables[ADJUSTED_EF_LEVEL];
	double adjusted_ef;

	if (parameters->ef_search > 0 || table->values[REFERENCE_K_INDEX][0] == 0)
		return 0;
	adjusted_ef = ef_table_get_ef(table, parameters->target_recall, k);

	/* At the end of the grid, the true value may be larger. */
	return adjusted_ef < ef_grid_get_ef(EF_GRID_SIZE - 1) ? adjusted_ef : 0;
}

/* Extends the search, and advances covered_rank to rank or somewhat beyond. */
static void
search_to_rank(GraphSource *source, uint64 rank)
{
	const SearchParameters *parameters = &source->base.parameters;
	const Tuning *tuning = source->tuning;
	RankTarget rank_target = scan_compute_rank_target(parameters, rank, EF_GROWTH_FACTOR);
	double k = ceil(rank_target.k);
	double ef = graph_choose_ef(parameters, tuning, rank_target.k);
	double adjusted_ef = choose_adjusted_ef(parameters, tuning, k);
	double factor = scan_get_factor(parameters, k);
	double min_ef = rank > parameters->limit ? graph_choose_ef(parameters, tuning, 1) : 0;

	source->covered_rank = rank_target.max_rank;
	if (is_full_scan_cheaper(source, fmax(ef, min_ef)))
	{
		source->base.k = 0;
		source->phase = SCAN_PHASE_FULL_SCAN;
		return;
	}
	source->base.k = k;
	source->search.has_fixed_ef = adjusted_ef == 0;
	source->adjusted_ef = adjusted_ef > 0 ? adjusted_ef : ef;
	if (adjusted_ef > 0)
		extend_by_stop_rule(source, fmax(k, min_ef), adjusted_ef * factor);
	else
		extend_search(source, fmax(ef * factor, min_ef));
	if (factor > MIN_PROBING_FACTOR && source->phase == SCAN_PHASE_SEARCH)
	{
		search_probe_clusters(&source->search);
		update_progress(source);
	}
}

/* Extends the search while its codes are too coarse to identify the covered_rank nearest rows. */
static void
compensate_code_errors(GraphSource *source)
{
	const SearchParameters *parameters = &source->base.parameters;
	double planned_rank = source->covered_rank;

	while (source->phase == SCAN_PHASE_SEARCH && parameters->ef_search == 0)
	{
		double rank = code_errors_compute_rank(&source->code_errors, &source->search,
											   source->store->transform, source->covered_rank,
											   parameters->target_recall);
		double ef;

		if (rank <= planned_rank)
			return;
		planned_rank = rank;
		ef = graph_choose_ef(parameters, source->tuning, rank);
		extend_search(source, fmax(ef, source->base.ef));
	}
}

/* Extends a search over packed codes beyond every node that may hold one of the nearest rows. */
static void
extend_past_overlap(GraphSource *source)
{
	while (source->phase == SCAN_PHASE_SEARCH)
	{
		double ef = overlap_compute_min_ef(&source->overlap, source->covered_rank);

		if (ef <= source->base.ef)
			return;
		extend_search(source, fmax(ef, source->base.ef * MIN_OVERLAP_GROWTH_FACTOR));
	}
}

/*
 * Extends a search of sparse vectors until it has found enough rows that share a term with the
 * query.  The scores of other rows do not indicate where those are, so until then, its ef is no
 * measure of its recall.
 */
static void
extend_to_related_rows(GraphSource *source)
{
	while (source->phase == SCAN_PHASE_SEARCH && source->base.parameters.ef_search == 0 &&
		   source->related_row_count < source->covered_rank)
		extend_search(source, 2 * source->base.ef);
}

/* See CandidateSource.  No buffer remains pinned on return. */
static void
produce_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	GraphSource *source = (GraphSource *) base;

	source->reorder = reorder;
	if (source->phase == SCAN_PHASE_SEARCH &&
		scan_get_required_rank(&base->parameters, rank) > source->covered_rank)
	{
		search_to_rank(source, rank);

		double planned_ef = base->ef;

		compensate_code_errors(source);
		if (source->store->graph.layout.signature_kind == SIGNATURE_TERMS)
			extend_to_related_rows(source);
		if (source->has_packed_codes)
			extend_past_overlap(source);
		source->min_ef = base->ef > planned_ef ? base->ef : 0;
	}
	while (source->phase == SCAN_PHASE_SEARCH && reorder_is_empty(reorder))
		extend_search(source, base->ef * EF_GROWTH_FACTOR + 1);

	if (source->phase == SCAN_PHASE_FULL_SCAN)
		run_full_scan(source);
	else if (source->phase == SCAN_PHASE_UNORDERED)
		add_next_unordered_node(source);
	graph_store_unpin_buffer(source->store);
}

/* See CandidateSource. */
static bool
measure_query(CandidateSource *base, double tail_ratio, QuerySampleResult *result)
{
	GraphSource *source = (GraphSource *) base;
	GraphQuery query = {.vector = &source->query.vector,
						.k = (size_t) base->k,
						.adjusted_ef = source->adjusted_ef,
						.factor = scan_get_factor(&base->parameters, base->k),
						.has_fixed_ef = source->search.has_fixed_ef,
						.tail_ratio = tail_ratio,
						.full_scan_ef = get_full_scan_ef(source),
						.max_read_count = source->search.max_read_count,
						.min_ef = source->min_ef};
	bool is_measured = graph_measure_query(&source->store->graph, &query, result);

	graph_store_unpin_buffer(source->store);
	return is_measured;
}

static LeaveOneOut
make_leave_one_out(GraphSource *source, const float *query)
{
	const VectorTransform *transform = source->store->transform;

	source->row_vector.direction = palloc0(transform->padded_dims * sizeof(float));
	transform_row_as_query(transform, query, &source->row_vector);
	return (LeaveOneOut){
		true,
		vector_compute_hash(vector_create_for_metric(transform->metric, query, transform->dims)),
		source->base.parameters.duplicates.squared_radius, &source->row_vector,
		source->base.parameters.duplicates.squared_gap_radius};
}

/* query has the index's dimensions, or is NULL to produce every row in any order. */
CandidateSource *
graph_create_source(OpenIndex *open_index, const float *query, SearchParameters parameters)
{
	GraphStore *store = graph_get_store(open_index);
	LeaveOneOut leave_one_out = {};
	GraphSource *source = palloc0(sizeof(GraphSource));

	source->base.produce_candidates = produce_candidates;
	source->base.measure_query = measure_query;
	source->base.scan_group = scan_group;
	source->store = store;
	source->base.parameters = parameters;
	source->phase = scan_prepare_query(store->transform, query, &source->query);
	if (source->phase == SCAN_PHASE_UNORDERED)
		return &source->base;

	source->tuning = engine_get_group_tuning(store->file, store->meta);
	source->norm_out_of_range = source->phase == SCAN_PHASE_FULL_SCAN;
	if (file_has_keys(store->file) && !is_partial(source))
		source->phase = SCAN_PHASE_FULL_SCAN;
	source->has_packed_codes = quantizer_is_packed(&store->transform->quantizer);
	if (source->has_packed_codes)
		source->overlap = overlap_create_counter(
			parameters.ef_search > 0 ? EF_SEARCH_INTERVAL_RECALL : parameters.target_recall);
	graph_begin_query(&source->search, &store->graph, &source->query.vector, choose_visitor(source),
					  source);
	if (parameters.leave_one_out)
		leave_one_out = make_leave_one_out(source, query);
	search_instrument(&source->search, parameters.stats, leave_one_out);
	source->search.max_read_count =
		Min(source->search.max_read_count,
			scan_get_memory_limit() / BYTES_PER_READ / Max(parameters.partial_source_count, 1));
	return &source->base;
}
