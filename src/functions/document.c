/*
 * document.c
 *		Table and plot construction, axis scaling and number formatting, shared by all formats.
 */
#include "postgres.h"

#include <math.h>

#include "functions/document.h"

/* The approximate number of ticks per axis, whose labels fit in a text plot. */
constexpr int TARGET_TICK_COUNT = 6;

/* Tick values are 1, 2 or 5 times a power of 10. */
constexpr int TICKS_PER_DECADE = 3;

void
document_add_cell(DocumentTable *table, const char *cell)
{
	Assert(table->cell_count < MAX_TABLE_CELLS);
	table->cells[table->cell_count++] = cell;
}

PlotSeries *
plot_add_series(Plot *plot, const char *label, char marker, bool is_fitted_curve)
{
	Assert(plot->series_count < MAX_PLOT_SERIES);
	plot->series[plot->series_count] = (PlotSeries){label, marker, is_fitted_curve};
	return &plot->series[plot->series_count++];
}

/*
 * Append (x, y), unless y is NaN, infinite or not positive, which means that it was not measured.
 */
void
plot_add_point(PlotSeries *series, double x, double y)
{
	Assert(series->point_count < MAX_SERIES_POINTS);
	if (!(isfinite(y) && y > 0))
		return;
	series->x[series->point_count] = x;
	series->y[series->point_count++] = y;
}

/* Return element tick_index of the sequence ..., 0.5, 1, 2, 5, 10, ..., in which element 0 is 1. */
static double
get_tick_value(int tick_index)
{
	static const double mantissas[TICKS_PER_DECADE] = {1, 2, 5};
	int decade = (int) floor((double) tick_index / TICKS_PER_DECADE);

	return mantissas[tick_index - TICKS_PER_DECADE * decade] * pow(10, decade);
}

/* Return the index of the largest tick value that does not exceed value. */
static int
find_tick_index(double value)
{
	int tick_index = TICKS_PER_DECADE * (int) ceil(log10(value));

	Assert(value > 0);
	while (get_tick_value(tick_index) > value)
		tick_index--;
	return tick_index;
}

/* Extend the axis to tick values.  A long axis has ticks only at powers of 10. */
static void
choose_log_ticks(PlotAxis *axis)
{
	int first = find_tick_index(axis->min_value);
	int last = find_tick_index(axis->max_value) + 1;
	int step =
		last - first < TARGET_TICK_COUNT + 2
			? 1
			: TICKS_PER_DECADE * (1 + (last - first) / (TICKS_PER_DECADE * TARGET_TICK_COUNT));

	axis->min_value = get_tick_value(first);
	axis->max_value = get_tick_value(last);
	for (int tick_index = first; tick_index <= last; tick_index++)
		if (tick_index % step == 0)
			axis->ticks[axis->tick_count++] = get_tick_value(tick_index);
	Assert(axis->tick_count <= MAX_AXIS_TICKS);
}

/* Extend the axis from 0 to the first tick above its maximum. */
static void
choose_linear_ticks(PlotAxis *axis)
{
	double step = get_tick_value(find_tick_index(axis->max_value / TARGET_TICK_COUNT) + 1);

	axis->tick_count = (int) (axis->max_value / step) + 2;
	Assert(axis->tick_count <= MAX_AXIS_TICKS);
	axis->min_value = 0;
	axis->max_value = step * (axis->tick_count - 1);
	for (int i = 0; i < axis->tick_count; i++)
		axis->ticks[i] = step * i;
}

/* Return the x or y axis of plot, with a range that contains every point. */
PlotAxis
plot_compute_axis(const Plot *plot, bool is_y_axis)
{
	PlotAxis axis = {.is_log = !is_y_axis || plot->has_log_y, .min_value = INFINITY};

	for (const PlotSeries *series = plot->series; series < plot->series + plot->series_count;
		 series++)
		for (int i = 0; i < series->point_count; i++)
		{
			axis.min_value = fmin(axis.min_value, (is_y_axis ? series->y : series->x)[i]);
			axis.max_value = fmax(axis.max_value, (is_y_axis ? series->y : series->x)[i]);
		}
	if (axis.max_value == 0)
		axis.min_value = axis.max_value = 1;
	(axis.is_log ? choose_log_ticks : choose_linear_ticks)(&axis);
	return axis;
}

/* Return the position of value on axis, from 0 at min_value to 1 at max_value. */
double
plot_get_axis_position(const PlotAxis *axis, double value)
{
	Assert(axis->min_value < axis->max_value);
	if (axis->is_log)
		return log(value / axis->min_value) / log(axis->max_value / axis->min_value);
	return (value - axis->min_value) / (axis->max_value - axis->min_value);
}

/* Format value as an integer with commas as thousands separators, regardless of the locale. */
char *
document_format_count(double value)
{
	const char *digits = document_format_fixed(value, 0);
	size_t remaining_digits = strlen(digits);
	StringInfoData out;

	initStringInfo(&out);
	for (; *digits != '\0'; digits++)
		appendStringInfo(&out, "%c%s", *digits,
						 --remaining_digits > 0 && remaining_digits % 3 == 0 ? "," : "");
	return out.data;
}

/* Format a tick label, such as 20k for 20000. */
char *
document_format_tick(double value)
{
	static const char *const suffixes[] = {"", "k", "M", "B", "T"};
	size_t suffix_index = 0;

	for (; value >= 1000 && suffix_index + 1 < lengthof(suffixes); suffix_index++)
		value /= 1000;
	return psprintf("%g%s", value, suffixes[suffix_index]);
}

/* Format value with a fixed number of decimals, or as "-" if it is not finite. */
char *
document_format_fixed(double value, int decimals)
{
	return isfinite(value) ? psprintf("%.*f", decimals, value) : pstrdup("-");
}
