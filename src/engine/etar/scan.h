/*
 * scan.h
 *		An etar_scan index as a source of candidates, which eventually produces every row.
 */
#ifndef VSEARCH_ENGINE_ETAR_SCAN_H
#define VSEARCH_ENGINE_ETAR_SCAN_H

#include "core/column/etar_tuning.h"
#include "engine/column/code_store.h"
#include "scan/parameters.h"
#include "scan/reorder.h"

typedef struct OpenIndex OpenIndex;

typedef struct EtarOptions
{
	int bits;	/* per coordinate in the columns: 4 or 8 */
	double rho; /* fraction of the query's energy in the head, or 0 to use target_recall */
	int hmax;	/* maximum head size, or 0 for no limit */
	bool rerank_from_codes; /* select rows by their codes alone, as the paper's ETAR-LM does */
} EtarOptions;

typedef struct EtarSearchOptions
{
	EtarOptions options;
	SearchParameters parameters;
} EtarSearchOptions;

extern EtarParameters etar_get_scan_parameters(const ColumnStore *store,
											   const EtarSearchOptions *search, double k);
extern Bitmapset *etar_get_head_coordinates(OpenIndex *open_index, const float *query, double k);
extern CandidateSource *etar_create_source(ColumnStore *store, const float *query,
										   EtarSearchOptions search);

#endif
