/*
 * options.c
 *		The reloptions of etar_scan.
 */
#include "postgres.h"

#include "engine/etar/engine.h"

/* Higher than a graph's, because the scan of the columns costs more than a longer shortlist. */
constexpr double DEFAULT_TARGET_RECALL = 0.99;

/* Bits per column value.  A scan reads half as many pages as with 8. */
constexpr int DEFAULT_BITS = 4;

typedef struct EtarRelOptions
{
	int32 vl_len_;
	int bits;
	int hmax;
	int rerank;
	int rerank_from;
	int query_calibration;
	double rho;
	double target_recall;
} EtarRelOptions;

static relopt_kind etar_relopt_kind;

static void
register_options(void)
{
	static relopt_enum_elt_def bit_counts[] = {{"4", 4}, {"8", 8}, {NULL}};
	static relopt_enum_elt_def rerank_sources[] = {{"heap", false}, {"codes", true}, {NULL}};
	relopt_kind kind = etar_relopt_kind = add_reloption_kind();

	options_add_target_recall(kind, DEFAULT_TARGET_RECALL);
	options_add_query_calibration(kind);
	add_enum_reloption(kind, "bits", "Number of bits per value in a column", bit_counts,
					   DEFAULT_BITS, "Valid values are 4 and 8.", AccessExclusiveLock);
	add_real_reloption(kind, "rho",
					   "Fraction of a query's squared norm to scan, or 0 to use target_recall", 0,
					   0, 1, ShareUpdateExclusiveLock);
	add_int_reloption(kind, "hmax", "Maximum number of coordinates to scan, or 0 for no limit", 0,
					  0, MAX_DIMENSIONS, ShareUpdateExclusiveLock);
	add_int_reloption(kind, "rerank", "Initial number of rows to rerank, or 0 to use target_recall",
					  0, 0, MAX_EF_SEARCH, ShareUpdateExclusiveLock);
	add_enum_reloption(kind, "rerank_from", "Source of the vectors for reranking", rerank_sources,
					   false, "Valid values are \"heap\" and \"codes\".", ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum reloptions, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"bits", RELOPT_TYPE_ENUM, offsetof(EtarRelOptions, bits)},
		{"hmax", RELOPT_TYPE_INT, offsetof(EtarRelOptions, hmax)},
		{"rerank", RELOPT_TYPE_INT, offsetof(EtarRelOptions, rerank)},
		{"rerank_from", RELOPT_TYPE_ENUM, offsetof(EtarRelOptions, rerank_from)},
		{"query_calibration", RELOPT_TYPE_STRING, offsetof(EtarRelOptions, query_calibration)},
		{"rho", RELOPT_TYPE_REAL, offsetof(EtarRelOptions, rho)},
		{"target_recall", RELOPT_TYPE_REAL, offsetof(EtarRelOptions, target_recall)},
	};

	return build_reloptions(reloptions, validate, etar_relopt_kind, sizeof(EtarRelOptions), table,
							lengthof(table));
}

static void
read_options(const void *reloptions, IndexOptions *options)
{
	static const EtarRelOptions defaults = {.bits = DEFAULT_BITS,
											.target_recall = DEFAULT_TARGET_RECALL};
	const EtarRelOptions *values = reloptions != NULL ? reloptions : &defaults;

	options->search = (SearchParameters){values->rerank, values->target_recall};
	options->query_calibration = options_get_string(reloptions, values->query_calibration);
	*(EtarOptions *) options->engine_options =
		(EtarOptions){.bits = values->bits,
					  .rho = values->rho,
					  .hmax = values->hmax,
					  .rerank_from_codes = values->rerank_from};
}

const IndexMethod etar_scan_method = {&etar_engine, register_options, parse_options, read_options};
