/*
 * text.c
 *		Writes a document as plain text that fits psql in an 80-column terminal.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"

#include "functions/document.h"

/* Characters per line, which leaves space for psql's borders and continuation marks. */
constexpr int LINE_WIDTH = 76;
constexpr int SQL_INDENT = 4;

/* Plot size in characters.  The 12 and 60 intervals divide evenly among most numbers of ticks. */
constexpr int PLOT_ROWS = 13;
constexpr int PLOT_COLUMNS = 61;
constexpr int LABEL_WIDTH = 7;

/* Characters to the left of the plot area: a tick label, a space and the y axis. */
constexpr int PLOT_INDENT = LABEL_WIDTH + 2;

typedef struct Canvas
{
	PlotAxis x_axis;
	PlotAxis y_axis;
	char cells[PLOT_ROWS][PLOT_COLUMNS + 1]; /* row 0 is the bottom row */
} Canvas;

/* The length in bytes and the display width of a word. */
typedef struct WordSize
{
	int bytes;
	int width;
} WordSize;

/*
 * Return the size of the word at the start of text.  A space inside double quotes does not end a
 * word.  A word wider than max_width is split after its schema name or, unless is_sql is set, at
 * max_width.
 */
static WordSize
measure_word(const char *text, int max_width, bool is_sql)
{
	bool is_quoted = false;
	WordSize word = {0};
	WordSize schema = {0};

	Assert(max_width > 0);
	for (const char *c = text; *c != '\0' && (*c != ' ' || is_quoted); c = text + word.bytes)
	{
		WordSize extended = {word.bytes + pg_mblen(c), word.width + Max(pg_dsplen(c), 1)};

		if (extended.width > max_width && (schema.bytes > 0 || !is_sql))
			return schema.bytes > 0 ? schema : word;
		word = extended;
		is_quoted ^= *c == '"';
		if (*c == '.' && !is_quoted)
			schema = word;
	}
	return word;
}

/* Append text wrapped at LINE_WIDTH, followed by an empty line. */
static void
write_wrapped(StringInfo out, const char *text, bool is_sql)
{
	int indent = is_sql ? SQL_INDENT : 0;
	int column = 0;

	while (*text != '\0')
	{
		WordSize word = measure_word(text, LINE_WIDTH - indent, is_sql);

		if (column > 0 && column + 1 + word.width > LINE_WIDTH)
		{
			appendStringInfoChar(out, '\n');
			column = 0;
		}
		appendStringInfoSpaces(out, column > 0 ? 1 : indent);
		appendBinaryStringInfo(out, text, word.bytes);
		column += (column > 0 ? 1 : indent) + word.width;
		text += word.bytes + (text[word.bytes] == ' ');
	}
	appendStringInfoString(out, "\n\n");
}

static void
write_underlined(StringInfo out, const char *text, char underline)
{
	write_wrapped(out, text, false);
	Assert(out->data[out->len - 1] == '\n');
	out->data[--out->len] = '\0'; /* remove the empty line */
	for (int i = Min(pg_mbstrlen(text), LINE_WIDTH); i > 0; i--)
		appendStringInfoChar(out, underline);
	appendStringInfoChar(out, '\n');
}

static void
begin_document(StringInfo out, const char *title)
{
	write_underlined(out, title, '=');
}

static void
write_heading(StringInfo out, const char *text)
{
	write_underlined(out, text, '-');
}

static void
write_paragraph(StringInfo out, const char *text)
{
	write_wrapped(out, text, false);
}

static void
write_sql(StringInfo out, const char *statements)
{
	write_wrapped(out, statements, true);
}

static void
write_table(StringInfo out, const DocumentTable *table)
{
	int widths[MAX_TABLE_COLUMNS] = {0};

	Assert(table->column_count > 0 && table->column_count <= MAX_TABLE_COLUMNS);
	Assert(table->cell_count % table->column_count == 0);
	for (int i = 0; i < table->cell_count; i++)
		widths[i % table->column_count] =
			Max(widths[i % table->column_count], (int) strlen(table->cells[i]));
	for (int i = 0; i < table->cell_count; i++)
		appendStringInfo(out, "  %*s%s", widths[i % table->column_count], table->cells[i],
						 (i + 1) % table->column_count == 0 ? "\n" : "");
	appendStringInfoChar(out, '\n');
}

/* Map an axis position from 0 to 1 to the nearest of cell_count cells. */
static int
get_cell_index(double position, int cell_count)
{
	int cell_index = (int) rint(position * (cell_count - 1));

	Assert(cell_index >= 0 && cell_index < cell_count);
	return cell_index;
}

/* Draw each point of series and, if it is a line, the cells between consecutive points. */
static void
draw_series(Canvas *canvas, const PlotSeries *series)
{
	for (int i = 0; i < series->point_count; i++)
	{
		int start_index = series->is_fitted_curve && i > 0 ? i - 1 : i;
		int first_column = get_cell_index(
			plot_get_axis_position(&canvas->x_axis, series->x[start_index]), PLOT_COLUMNS);
		int last_column =
			get_cell_index(plot_get_axis_position(&canvas->x_axis, series->x[i]), PLOT_COLUMNS);
		double y = plot_get_axis_position(&canvas->y_axis, series->y[i]);
		double slope = (y - plot_get_axis_position(&canvas->y_axis, series->y[start_index])) /
					   Max(last_column - first_column, 1);

		for (int column = first_column; column <= last_column; column++)
			canvas->cells[get_cell_index(y - slope * (last_column - column), PLOT_ROWS)][column] =
				series->marker;
	}
}

static void
write_canvas_rows(StringInfo out, const Canvas *canvas)
{
	for (int row = PLOT_ROWS - 1; row >= 0; row--)
	{
		const char *label = "";
		int length = PLOT_COLUMNS;

		for (int i = 0; i < canvas->y_axis.tick_count; i++)
			if (get_cell_index(plot_get_axis_position(&canvas->y_axis, canvas->y_axis.ticks[i]),
							   PLOT_ROWS) == row)
				label = document_format_tick(canvas->y_axis.ticks[i]);
		while (length > 0 && canvas->cells[row][length - 1] == ' ')
			length--;
		appendStringInfo(out, "%*s %c%.*s\n", LABEL_WIDTH, label, *label ? '+' : '|', length,
						 canvas->cells[row]);
	}
}

static void
write_x_axis(StringInfo out, const PlotAxis *axis)
{
	char line[PLOT_COLUMNS + 1] = {0};
	StringInfoData labels;

	initStringInfo(&labels);
	memset(line, '-', PLOT_COLUMNS);
	for (int i = 0; i < axis->tick_count; i++)
	{
		int column = get_cell_index(plot_get_axis_position(axis, axis->ticks[i]), PLOT_COLUMNS);
		const char *label = document_format_tick(axis->ticks[i]);

		line[column] = '+';
		appendStringInfoSpaces(&labels,
							   Max(PLOT_INDENT + column - (int) strlen(label) / 2 - labels.len, 1));
		appendStringInfoString(&labels, label);
	}
	appendStringInfo(out, "%*s +%s\n%s\n", LABEL_WIDTH, "", line, labels.data);
}

static void
write_plot(StringInfo out, const Plot *plot)
{
	Canvas canvas = {plot_compute_axis(plot, false), plot_compute_axis(plot, true)};

	memset(canvas.cells, ' ', sizeof(canvas.cells));
	for (int i = 0; i < plot->series_count; i++)
		draw_series(&canvas, &plot->series[i]);
	appendStringInfo(out, "  %s\n", plot->y_label);
	write_canvas_rows(out, &canvas);
	write_x_axis(out, &canvas.x_axis);
	appendStringInfo(out, "%*s\n", PLOT_INDENT + PLOT_COLUMNS, plot->x_label);
	for (int i = 0; i < plot->series_count && plot->series_count > 1; i++)
		appendStringInfo(out, "   %c %s%s", plot->series[i].marker, plot->series[i].label,
						 i + 1 == plot->series_count ? "\n" : "");
	appendStringInfoChar(out, '\n');
}

static void
end_document(StringInfo out)
{
	while (out->len > 0 && out->data[out->len - 1] == '\n')
		out->data[--out->len] = '\0';
}

const DocumentFormat document_text_format = {begin_document, write_heading, write_paragraph,
											 write_sql,		 write_table,	write_plot,
											 end_document};
