/*
 * bit.c
 *		Reads bit strings as vectors.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/varbit.h"

#include "platform/compat.h"
#include "types/datum.h"

/* PostgreSQL keeps the unused bits of a string's last byte at zero. */
static Vector
read_bits(Datum datum)
{
	const VarBit *string = DatumGetVarBitP(datum);
	int dims = VARBITLEN(string);
	void *words;

	if (dims == 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION), errmsg("vector is an empty bit string")));
	words = palloc0(vector_kind_get_size(VECTOR_KIND_BITS, NULL, dims));
	return (Vector){memcpy(words, VARBITS(string), VARBITBYTES(string)), dims, VECTOR_KIND_BITS};
}

static Datum
make_bits(Vector vector)
{
	VarBit *string = palloc(VARBITTOTALLEN(vector.dims));

	SET_VARSIZE(string, VARBITTOTALLEN(vector.dims));
	VARBITLEN(string) = vector.dims;
	memcpy(VARBITS(string), vector.values, VARBITBYTES(string));
	return VarBitPGetDatum(string);
}

const VectorType bit_string_type = {
	.kind = VECTOR_KIND_BITS, .read_datum = read_bits, .make_datum = make_bits};

PG_FUNCTION_INFO_V1(vsearch_bit_support);

Datum
vsearch_bit_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&bit_string_type);
}
