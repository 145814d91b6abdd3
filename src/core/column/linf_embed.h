/*
 * linf_embed.h
 *		Greedily selects a subset of coordinates that approximates all pairwise distances.
 *
 * Let D be the L-infinity distance, and D_S the same over the subset S.  A pair of
 * rows is distorted if distortion * D_S < D.  While a distorted pair exists, the
 * witness of the one with the greatest D is added to S.  At the end, every pair
 * satisfies D / distortion <= D_S <= D.
 */
#ifndef VSEARCH_CORE_COLUMN_LINF_EMBED_H
#define VSEARCH_CORE_COLUMN_LINF_EMBED_H

#include "core/column/linf_pairs.h"
#include "core/column/linf_search.h"
#include "core/util/containers.h"

/* Memory per ordered pair of rows: an element of distances, witness_tiles and subset_distances. */
constexpr int LINF_BYTES_PER_PAIR = 12;

typedef struct SubsetEmbedding
{
	PairMatrix *matrix;
	SubsetHeader header;
	KeyArray coordinates;	 /* S, as a min-heap */
	float *subset_distances; /* D_S, indexed like matrix->distances */
} SubsetEmbedding;

/* Receives the blocks of a segment in order.  size is at most SEGMENT_BLOCK_SIZE. */
typedef void (*BlockWriter)(void *arg, const void *block, size_t size);

extern SubsetEmbedding linf_build_embedding(PairMatrix *matrix, double distortion, int branching);
extern void linf_write_embedding(SubsetEmbedding *embedding, BlockWriter write_block, void *arg);

#endif
