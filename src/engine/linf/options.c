/*
 * options.c
 *		The reloptions of linf_subset.
 */
#include "postgres.h"

#include "engine/linf/engine.h"

/* A distance ratio.  A larger one gives smaller subsets, whose bounds exclude fewer rows. */
constexpr double DEFAULT_DISTORTION = 1.5;

/* In rows.  A segment's build compares all pairs, so the cost per row is linear in this. */
constexpr int DEFAULT_SEGMENT_ROWS = 1000;

typedef struct LinfRelOptions
{
	int32 vl_len_;
	LinfOptions options;
	double target_recall;
} LinfRelOptions;

static relopt_kind linf_relopt_kind;

static void
register_options(void)
{
	relopt_kind kind = linf_relopt_kind = add_reloption_kind();

	options_add_target_recall(kind, 1);
	add_real_reloption(kind, "distortion",
					   "Maximum factor by which a subset may underestimate a distance",
					   DEFAULT_DISTORTION, 1, 1000, ShareUpdateExclusiveLock);
	add_int_reloption(kind, "segment_rows", "Maximum number of rows that use the same subset",
					  DEFAULT_SEGMENT_ROWS, 2, MAX_SEGMENT_ROWS, ShareUpdateExclusiveLock);
	add_int_reloption(kind, "branching",
					  "Number of children per node of the witness tree, or 0 for no tree", 0, 0,
					  MAX_SEGMENT_ROWS, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum reloptions, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"distortion", RELOPT_TYPE_REAL, offsetof(LinfRelOptions, options.distortion)},
		{"segment_rows", RELOPT_TYPE_INT, offsetof(LinfRelOptions, options.segment_rows)},
		{"branching", RELOPT_TYPE_INT, offsetof(LinfRelOptions, options.branching)},
		{"target_recall", RELOPT_TYPE_REAL, offsetof(LinfRelOptions, target_recall)},
	};
	LinfRelOptions *values = build_reloptions(reloptions, validate, linf_relopt_kind,
											  sizeof(LinfRelOptions), table, lengthof(table));

	if (validate && values != NULL && values->options.branching == 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("value 1 out of bounds for option \"branching\""),
						errdetail("Valid values are 0, for no tree, and between \"2\" and \"%d\".",
								  MAX_SEGMENT_ROWS)));
	return (bytea *) values;
}

static void
read_options(const void *reloptions, IndexOptions *options)
{
	static const LinfRelOptions defaults = {.options = {DEFAULT_DISTORTION, DEFAULT_SEGMENT_ROWS},
											.target_recall = 1};
	const LinfRelOptions *values = reloptions != NULL ? reloptions : &defaults;

	options->search = (SearchParameters){.target_recall = values->target_recall};
	*(LinfOptions *) options->engine_options = values->options;
}

const IndexMethod linf_subset_method = {&linf_engine, register_options, parse_options,
										read_options};
