/*
 * search.h
 *		The two stages of an etar_scan search: shortlisting by columns, and reranking by codes.
 */
#ifndef VSEARCH_ENGINE_ETAR_SEARCH_H
#define VSEARCH_ENGINE_ETAR_SEARCH_H

#include "core/column/etar_score.h"
#include "engine/column/code_store.h"
#include "engine/column/directory.h"

extern SegmentDirectory *etar_scan_segments(ColumnStore *store, EtarQuery *query);
extern int etar_visit_shortlist(ColumnStore *store, const SegmentDirectory *directory,
								const KeyArray *keys, IdSet *seen_ids, CodeVisitor visit,
								void *arg);
extern double etar_compute_code_distance(const VectorTransform *transform,
										 const TransformedVector *query, const CodeRecord *code);
extern TransformedVector etar_decode_row(const VectorTransform *transform, const CodeRecord *code);
extern double etar_compute_row_distance(const VectorTransform *transform,
										const TransformedVector *row_vector,
										const CodeRecord *code);

#endif
