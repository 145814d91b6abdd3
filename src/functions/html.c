/*
 * html.c
 *		Writes a document as one self-contained HTML page, with inline SVG plots.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "functions/document.h"

/* The size of a plot, and the edges of the area inside its axes, in SVG user units. */
constexpr int SVG_WIDTH = 680;
constexpr int SVG_HEIGHT = 340;
constexpr int PLOT_LEFT = 60;
constexpr int PLOT_RIGHT = 660;
constexpr int PLOT_TOP = 40;
constexpr int PLOT_BOTTOM = 295;

/* Label positions in SVG user units, for the 13px font of the stylesheet. */
constexpr int LABEL_LINE_HEIGHT = 18;
constexpr int LABEL_MARGIN = 4;
constexpr int LABEL_BASELINE_OFFSET = 4;
constexpr int LEGEND_BASELINE = SVG_HEIGHT - 6;
constexpr int LEGEND_ENTRY_WIDTH = 120;
constexpr int LEGEND_LABEL_OFFSET = 10;

static const char stylesheet[] =
	":root{color-scheme:light dark;--foreground:#1f2430;--background:#fff;--border:#d9dde5;"
	"--code-background:#f3f5f8;"
	"--series0:#7a8394;--series1:#1a9070;--series2:#c8553d;--series3:#2c62c9}"
	"@media(prefers-color-scheme:dark){:root{--foreground:#e3e6ec;--background:#171a21;"
	"--border:#363c49;--code-background:#20252f;"
	"--series1:#4cc3a1;--series2:#f08a73;--series3:#7ba4f5}}"
	"body{font:16px/1.5 system-ui,sans-serif;color:var(--foreground);background:var(--background);"
	"max-width:44rem;margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}"
	"h1{font-size:1.6rem}h2{font-size:1.2rem;margin-top:2rem}"
	"table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:1rem 0}"
	"th,td{text-align:right;padding:.2rem .8rem;border-bottom:1px solid var(--border);"
	"white-space:nowrap}"
	"pre{background:var(--code-background);padding:.8rem;white-space:pre-wrap}"
	"svg{width:100%;height:auto;font-size:13px}text{fill:var(--foreground)}"
	"line{stroke:var(--border)}";

/* Append text with HTML escapes.  The output is ASCII, so it is valid in any client encoding. */
static void
write_escaped(StringInfo out, const char *text)
{
	const unsigned char *utf8 =
		(const unsigned char *) pg_server_to_any(text, (int) strlen(text), PG_UTF8);

	for (; *utf8 != '\0'; utf8 += pg_utf_mblen(utf8))
		if (IS_HIGHBIT_SET(*utf8))
			appendStringInfo(out, "&#%u;", utf8_to_unicode(utf8));
		else if (*utf8 == '<')
			appendStringInfoString(out, "&lt;");
		else if (*utf8 == '>')
			appendStringInfoString(out, "&gt;");
		else if (*utf8 == '&')
			appendStringInfoString(out, "&amp;");
		else if (*utf8 == '"')
			appendStringInfoString(out, "&quot;");
		else
			appendStringInfoChar(out, (char) *utf8);
}

/* Append an element that contains text, which is escaped.  tag and attributes are not escaped. */
static void
write_element(StringInfo out, const char *tag, const char *attributes, const char *text)
{
	appendStringInfo(out, "<%s%s>", tag, attributes);
	write_escaped(out, text);
	appendStringInfo(out, "</%s>\n", tag);
}

static void
begin_document(StringInfo out, const char *title)
{
	appendStringInfoString(
		out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n"
			 "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\"/>\n");
	write_element(out, "title", "", title);
	appendStringInfo(out, "<style>%s</style>\n</head>\n<body>\n", stylesheet);
	write_element(out, "h1", "", title);
}

static void
write_heading(StringInfo out, const char *text)
{
	write_element(out, "h2", "", text);
}

static void
write_paragraph(StringInfo out, const char *text)
{
	write_element(out, "p", "", text);
}

static void
write_sql(StringInfo out, const char *statements)
{
	write_element(out, "pre", "", statements);
}

static void
write_table(StringInfo out, const DocumentTable *table)
{
	Assert(table->column_count > 0 && table->cell_count % table->column_count == 0);
	appendStringInfoString(out, "<table>\n");
	for (int row_start = 0; row_start < table->cell_count; row_start += table->column_count)
	{
		appendStringInfoString(out, "<tr>");
		for (int i = row_start; i < row_start + table->column_count; i++)
			write_element(out, row_start == 0 ? "th" : "td", "", table->cells[i]);
		appendStringInfoString(out, "</tr>\n");
	}
	appendStringInfoString(out, "</table>\n");
}

static double
map_x_to_svg(const PlotAxis *axis, double value)
{
	return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * plot_get_axis_position(axis, value);
}

static double
map_y_to_svg(const PlotAxis *axis, double value)
{
	return PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * plot_get_axis_position(axis, value);
}

static void
draw_label(StringInfo out, double x, double y, const char *anchor, const char *text)
{
	write_element(out, "text", psprintf(" x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\"", x, y, anchor),
				  text);
}

static void
draw_grid_line(StringInfo out, double x1, double y1, double x2, double y2)
{
	appendStringInfo(out, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>\n", x1, y1, x2,
					 y2);
}

static void
draw_axes(StringInfo out, const Plot *plot, const PlotAxis *x_axis, const PlotAxis *y_axis)
{
	for (int i = 0; i < x_axis->tick_count; i++)
	{
		draw_grid_line(out, map_x_to_svg(x_axis, x_axis->ticks[i]), PLOT_TOP,
					   map_x_to_svg(x_axis, x_axis->ticks[i]), PLOT_BOTTOM);
		draw_label(out, map_x_to_svg(x_axis, x_axis->ticks[i]), PLOT_BOTTOM + LABEL_LINE_HEIGHT,
				   "middle", document_format_tick(x_axis->ticks[i]));
	}
	for (int i = 0; i < y_axis->tick_count; i++)
	{
		draw_grid_line(out, PLOT_LEFT, map_y_to_svg(y_axis, y_axis->ticks[i]), PLOT_RIGHT,
					   map_y_to_svg(y_axis, y_axis->ticks[i]));
		draw_label(out, PLOT_LEFT - 2 * LABEL_MARGIN,
				   map_y_to_svg(y_axis, y_axis->ticks[i]) + LABEL_BASELINE_OFFSET, "end",
				   document_format_tick(y_axis->ticks[i]));
	}
	draw_label(out, LABEL_MARGIN, PLOT_TOP - LABEL_LINE_HEIGHT, "start", plot->y_label);
	draw_label(out, PLOT_RIGHT, LEGEND_BASELINE, "end", plot->x_label);
}

static void
draw_point(StringInfo out, double x, double y, int color_index, const char *tooltip)
{
	appendStringInfo(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4\" style=\"fill:var(--series%d)\">",
					 x, y, color_index);
	write_element(out, "title", "", tooltip);
	appendStringInfoString(out, "</circle>\n");
}

/* Draw series in the stylesheet's color --seriesN, where N is color_index. */
static void
draw_series(StringInfo out, const PlotSeries *series, int color_index, const PlotAxis *x_axis,
			const PlotAxis *y_axis)
{
	Assert(color_index >= 0 && color_index < MAX_PLOT_SERIES);
	appendStringInfo(
		out, "<polyline style=\"fill:none;stroke:var(--series%d);stroke-width:1.5%s\" points=\"",
		color_index, series->is_fitted_curve ? ";stroke-dasharray:6 4" : "");
	for (int i = 0; i < series->point_count; i++)
		appendStringInfo(out, "%.1f,%.1f ", map_x_to_svg(x_axis, series->x[i]),
						 map_y_to_svg(y_axis, series->y[i]));
	appendStringInfoString(out, "\"/>\n");
	for (int i = 0; i < series->point_count && !series->is_fitted_curve; i++)
		draw_point(out, map_x_to_svg(x_axis, series->x[i]), map_y_to_svg(y_axis, series->y[i]),
				   color_index,
				   psprintf("%s: %.1f at %s", series->label, series->y[i],
							document_format_count(series->x[i])));
}

static void
write_plot(StringInfo out, const Plot *plot)
{
	PlotAxis x_axis = plot_compute_axis(plot, false);
	PlotAxis y_axis = plot_compute_axis(plot, true);

	appendStringInfo(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\">\n", SVG_WIDTH, SVG_HEIGHT);
	write_element(out, "title", "", psprintf("%s against %s", plot->y_label, plot->x_label));
	draw_axes(out, plot, &x_axis, &y_axis);
	for (int i = 0; i < plot->series_count; i++)
	{
		int color_index = MAX_PLOT_SERIES - plot->series_count + i;

		draw_series(out, &plot->series[i], color_index, &x_axis, &y_axis);
		if (plot->series_count > 1)
		{
			int legend_x = PLOT_LEFT + LABEL_MARGIN + LEGEND_ENTRY_WIDTH * i;

			draw_point(out, legend_x, LEGEND_BASELINE - LABEL_BASELINE_OFFSET, color_index,
					   plot->series[i].label);
			draw_label(out, legend_x + LEGEND_LABEL_OFFSET, LEGEND_BASELINE, "start",
					   plot->series[i].label);
		}
	}
	appendStringInfoString(out, "</svg>\n");
}

static void
end_document(StringInfo out)
{
	appendStringInfoString(out, "</body>\n</html>");
}

const DocumentFormat document_html_format = {begin_document, write_heading, write_paragraph,
											 write_sql,		 write_table,	write_plot,
											 end_document};
