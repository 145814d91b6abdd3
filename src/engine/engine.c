/*
 * engine.c
 *		Finds the engine and the effective options of an index.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/rel.h"

#include "core/tuning/ratio_text.h"
#include "engine/engine.h"

/* The lower limit of the target_recall option.  It excludes 0, which means "not set". */
constexpr double MIN_TARGET_RECALL = 0.01;

static const IndexMethod *const *registered_methods;
static int registered_method_count;

static int ef_search_setting;
static double target_recall_setting;

/* Declare the reloptions of methods, which must be a static array.  Call once. */
void
engine_register_methods(const IndexMethod *const *methods, int method_count)
{
	Assert(registered_methods == NULL);
	registered_methods = methods;
	registered_method_count = method_count;
	for (int i = 0; i < method_count; i++)
	{
		for (int j = 0; j < i; j++)
			Assert(methods[j]->parse_options != methods[i]->parse_options);
		methods[i]->register_options();
	}
}

/*
 * The key is the amoptions callback, because it defines the layout of rd_options.  An access
 * method's OID would need a catalog lookup, and rd_amcache can be reset at any lock.
 */
static const IndexMethod *
get_index_method(Relation index)
{
	for (int i = 0; i < registered_method_count; i++)
		if (registered_methods[i]->parse_options == index->rd_indam->amoptions)
			return registered_methods[i];
	elog(ERROR, "\"%s\" is not a vsearch index", RelationGetRelationName(index));
}

const IndexEngine *
engine_get_for_index(Relation index)
{
	return get_index_method(index)->engine;
}

int
engine_get_max_dimensions(const IndexEngine *engine, VectorKind kind)
{
	if (kind == VECTOR_KIND_DENSE)
		return engine->max_dimensions;
	return kind == VECTOR_KIND_BITS ? MAX_BIT_DIMENSIONS : MAX_SPARSE_DIMENSIONS;
}

void
options_define_settings(void)
{
	DefineCustomIntVariable(
		"vsearch.ef_search", "Sets the initial size of a search's candidate list.",
		"A larger value gives higher recall. 0 uses the index's options.", &ef_search_setting, 0, 0,
		MAX_EF_SEARCH, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomRealVariable("vsearch.target_recall", "Sets the target mean recall of searches.",
							 "1 gives exact results. 0 uses the index's options.",
							 &target_recall_setting, 0, 0, 1, PGC_USERSET, GUC_EXPLAIN, NULL, NULL,
							 NULL);
}

/* Declare the target_recall reloption, which every method has. */
void
options_add_target_recall(relopt_kind kind, double default_recall)
{
	Assert(default_recall >= MIN_TARGET_RECALL && default_recall <= 1);
	add_real_reloption(kind, "target_recall", "Mean fraction of the true nearest neighbors to find",
					   default_recall, MIN_TARGET_RECALL, 1, ShareUpdateExclusiveLock);
}

static void
validate_query_calibration(const char *value)
{
	if (value != NULL && !ratio_text_is_valid(value))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for option \"query_calibration\": \"%s\"", value),
						errhint("Only vsearch_calibrate should set this option.")));
}

/* Declare the reloption from which a build restores a calibration with given queries. */
void
options_add_query_calibration(relopt_kind kind)
{
	add_string_reloption(kind, "query_calibration", "Result of vsearch_calibrate with queries",
						 NULL, validate_query_calibration, ShareUpdateExclusiveLock);
}

/* Return the value of a string reloption whose field is offset, or NULL if it is not set. */
const char *
options_get_string(const void *reloptions, int offset)
{
	return offset != 0 ? (const char *) reloptions + offset : NULL;
}

/* Set the target recall, and reset every option that could keep a search from reaching it. */
void
options_force_target_recall(IndexOptions *options, double recall)
{
	Assert(recall > 0 && recall <= 1);
	options->search = (SearchParameters){.target_recall = recall};
	if (options->engine->clear_recall_limits != NULL)
		options->engine->clear_recall_limits(options);
}

/*
 * Return the options of a vsearch index.  Either setting overrides the reloptions.  Within the
 * settings, and within the reloptions, ef_search overrides target_recall.
 */
IndexOptions
options_get_effective(Relation index)
{
	const IndexMethod *method = get_index_method(index);
	IndexOptions options = {.engine = method->engine};

	method->read_options(index->rd_options, &options);
	if (target_recall_setting > 0)
		options_force_target_recall(&options, target_recall_setting);
	if (ef_search_setting > 0)
		options.search.ef_search = ef_search_setting;
	return options;
}
