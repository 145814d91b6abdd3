/*
 * document.h
 *		The format-independent model of a report: tables, plots, and the interface of an output
 *		format.
 *
 * All strings that are passed to a DocumentFormat are plain text, which the format escapes.
 */
#ifndef VSEARCH_FUNCTIONS_DOCUMENT_H
#define VSEARCH_FUNCTIONS_DOCUMENT_H

#include "lib/stringinfo.h"

/* Array capacities.  report.c asserts that its largest table and plot fit. */
constexpr int MAX_TABLE_COLUMNS = 6;
constexpr int MAX_TABLE_CELLS = 144;
constexpr int MAX_PLOT_SERIES = 4;
constexpr int MAX_SERIES_POINTS = 24;
constexpr int MAX_AXIS_TICKS = 12;

/* The cells are in row-major order, and the first row holds the column headings. */
typedef struct DocumentTable
{
	int column_count;
	int cell_count;
	const char *cells[MAX_TABLE_CELLS];
} DocumentTable;

typedef struct PlotSeries
{
	const char *label;
	char marker;		  /* the character that draws the series in the text format */
	bool is_fitted_curve; /* drawn as a line without point markers */
	int point_count;
	double x[MAX_SERIES_POINTS];
	double y[MAX_SERIES_POINTS];
} PlotSeries;

/* The x axis is always logarithmic.  Later series are drawn over earlier ones. */
typedef struct Plot
{
	const char *x_label;
	const char *y_label;
	bool has_log_y;
	int series_count;
	PlotSeries series[MAX_PLOT_SERIES];
} Plot;

typedef struct PlotAxis
{
	bool is_log;
	double min_value;
	double max_value;
	int tick_count;
	double ticks[MAX_AXIS_TICKS];
} PlotAxis;

typedef struct DocumentFormat
{
	void (*begin_document)(StringInfo out, const char *title);
	void (*write_heading)(StringInfo out, const char *text);
	void (*write_paragraph)(StringInfo out, const char *text);
	void (*write_sql)(StringInfo out, const char *statements);
	void (*write_table)(StringInfo out, const DocumentTable *table);
	void (*write_plot)(StringInfo out, const Plot *plot);
	void (*end_document)(StringInfo out);
} DocumentFormat;

extern const DocumentFormat document_text_format;
extern const DocumentFormat document_html_format;

extern void document_add_cell(DocumentTable *table, const char *cell);
extern PlotSeries *plot_add_series(Plot *plot, const char *label, char marker,
								   bool is_fitted_curve);
extern void plot_add_point(PlotSeries *series, double x, double y);

extern PlotAxis plot_compute_axis(const Plot *plot, bool is_y_axis);
extern double plot_get_axis_position(const PlotAxis *axis, double value);

extern char *document_format_count(double value);
extern char *document_format_tick(double value);
extern char *document_format_fixed(double value, int decimals);

#endif
