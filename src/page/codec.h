/*
 * codec.h
 *		Conversion between the metapage's disk structs and the in-memory structs.
 */
#ifndef VSEARCH_PAGE_CODEC_H
#define VSEARCH_PAGE_CODEC_H

#include "page/metapage.h"

/*
 * The decoders and encoders of one format version.  contents is the metapage's only slot, and
 * histories has RHO_LEVEL_COUNT elements.  Encoders leave the header and the padding unchanged.
 */
typedef struct MetapageCodec
{
	uint32 version;
	size_t size; /* of the slot, in bytes */

	/* Raises index_corrupted for file if a stored value has no in-memory equivalent. */
	void (*decode_metadata)(const IndexFile *file, const void *contents, IndexMetadata *meta);
	void (*encode_metadata)(const IndexMetadata *meta, void *contents);
	void (*decode_histories)(const void *contents, CalibrationHistory *histories);
	void (*encode_histories)(const CalibrationHistory *histories, void *contents);
} MetapageCodec;

[[nodiscard]] extern const MetapageCodec *codec_find_by_version(uint32 version);

#endif
