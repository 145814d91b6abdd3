/*
 * client.c
 *		The benchmark's timed client: one connection, one statement at a time.
 *
 * Usage: client DATABASE PARAMETERS IDS
 *
 * Each line of standard input is a command and gets a one-line response.
 *
 * use COUNT K BINARY PREPARED LENGTH1 LENGTH2 STATEMENT
 *		Reads COUNT records from the file PARAMETERS.  A record has one or two
 *		values of LENGTH1 and LENGTH2 bytes; text is padded with zero bytes.
 *		If PREPARED is 1, STATEMENT is prepared under the name "timed";
 *		otherwise each execution sends its text.
 * pass START COUNT SECONDS
 *		Executes the statement for COUNT records from the index START, stopping
 *		early after SECONDS or when statement_timeout expires.  Writes K native
 *		int64 ids per execution to the file IDS, with -1 for missing rows.
 *		Responds with the elapsed seconds, then 1 if the last execution was
 *		cancelled or 0.
 * latencies
 *		Responds with the seconds of each execution of the last pass.
 * for SECONDS
 *		Cycles through the records for SECONDS, and responds with the number of
 *		executions per second.
 *
 * Any other line is SQL, and the response is its first value.
 *
 * The connection is reused across passes because a new backend takes a page
 * fault on its first access to each shared buffer.
 */
#include <endian.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

#include "clock.h"

#define QUERY_CANCELED "57014"

/* The current statement, its parameter records and its result ids. */
typedef struct Statement
{
	const char *parameters_path;
	const char *ids_path;
	char *sql;
	char *parameters;
	int lengths[2]; /* the second is 0 if there is one parameter */
	size_t record_count;
	int k;
	bool binary;
	bool prepared;
	int64_t *ids;
	double *latencies; /* of the last pass, in seconds */
	size_t latency_count;
} Statement;

[[noreturn]] static void
exit_with_error(const char *context, const char *detail)
{
	fprintf(stderr, "client: %s: %s\n", context, detail);
	exit(EXIT_FAILURE);
}

static PGresult *
check_result(PGconn *conn, PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);

	if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
		exit_with_error("statement failed", PQerrorMessage(conn));
	return result;
}

/* Parses a nonnegative integer at *arguments, and advances *arguments past it. */
static long
parse_count(char **arguments)
{
	char *start = *arguments;
	long value = strtol(start, arguments, 10);

	if (*arguments == start || value < 0)
		exit_with_error("expected a count", start);
	return value;
}

static void
free_statement(Statement *statement)
{
	free(statement->sql);
	free(statement->parameters);
	free(statement->ids);
	free(statement->latencies);
}

/* Executes the "use" command. */
static void
set_statement(PGconn *conn, Statement *statement, char *arguments)
{
	FILE *file;
	size_t length;

	free_statement(statement);
	statement->record_count = parse_count(&arguments);
	statement->k = (int) parse_count(&arguments);
	statement->binary = parse_count(&arguments) != 0;
	statement->prepared = parse_count(&arguments) != 0;
	statement->lengths[0] = (int) parse_count(&arguments);
	statement->lengths[1] = (int) parse_count(&arguments);
	length = (size_t) statement->lengths[0] + statement->lengths[1];
	if (statement->record_count == 0 || statement->k == 0 || length == 0)
		exit_with_error("use", "COUNT, K and LENGTH1 must be positive");

	statement->sql = strdup(arguments);
	statement->ids = calloc(statement->record_count, sizeof(int64_t) * statement->k);
	statement->parameters = calloc(statement->record_count, length);
	statement->latencies = calloc(statement->record_count, sizeof(double));
	statement->latency_count = 0;
	if (statement->sql == nullptr || statement->ids == nullptr ||
		statement->parameters == nullptr || statement->latencies == nullptr)
		exit_with_error("use", "out of memory");
	file = fopen(statement->parameters_path, "rb");
	if (file == nullptr || fread(statement->parameters, length, statement->record_count, file) !=
							   statement->record_count)
		exit_with_error("cannot read", statement->parameters_path);
	fclose(file);

	PQclear(check_result(conn, PQexec(conn, "DEALLOCATE ALL")));
	if (statement->prepared)
		PQclear(check_result(conn, PQprepare(conn, "timed", statement->sql, 0, nullptr)));
}

static PGresult *
execute_statement(PGconn *conn, const Statement *statement, size_t query)
{
	const char *record =
		statement->parameters + query * (statement->lengths[0] + statement->lengths[1]);
	const char *values[] = {record, record + statement->lengths[0]};
	const int formats[] = {statement->binary, statement->binary};
	int parameter_count = statement->lengths[1] > 0 ? 2 : 1;

	if (statement->prepared)
		return PQexecPrepared(conn, "timed", parameter_count, values, statement->lengths, formats,
							  1);
	return PQexecParams(conn, statement->sql, parameter_count, nullptr, values, statement->lengths,
						formats, 1);
}

/* Runs the record at index query and stores its ids.  Returns false if it was cancelled. */
static bool
run_query(PGconn *conn, const Statement *statement, size_t query)
{
	PGresult *result = execute_statement(conn, statement, query);
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	bool finished = state == nullptr || strcmp(state, QUERY_CANCELED) != 0;

	if (finished)
		check_result(conn, result);
	for (int row = 0; row < statement->k; row++)
	{
		uint64_t id = UINT64_MAX;

		if (row < PQntuples(result))
			memcpy(&id, PQgetvalue(result, row, 0), sizeof(id));
		statement->ids[query * statement->k + row] = (int64_t) be64toh(id);
	}
	PQclear(result);
	return finished;
}

/* Executes the "pass" command. */
static void
run_pass(PGconn *conn, Statement *statement, char *arguments)
{
	size_t first = parse_count(&arguments);
	size_t count = parse_count(&arguments);
	double time_budget = strtod(arguments, nullptr);
	double start = get_monotonic_seconds();
	double seconds = 0;
	size_t run_count = 0;
	bool finished;
	FILE *file;

	if (first >= statement->record_count)
		exit_with_error("pass", "START must be less than the record count");
	do
	{
		double previous_seconds = seconds;

		finished = run_query(conn, statement, first + run_count);
		seconds = get_monotonic_seconds() - start;
		statement->latencies[run_count++] = seconds - previous_seconds;
	} while (finished && run_count < count && first + run_count < statement->record_count &&
			 seconds < time_budget);
	statement->latency_count = run_count;

	file = fopen(statement->ids_path, "wb");
	if (file == nullptr ||
		fwrite(statement->ids + first * statement->k, sizeof(int64_t) * statement->k, run_count,
			   file) != run_count ||
		fclose(file) != 0)
		exit_with_error("cannot write", statement->ids_path);
	printf("%.9f %d", seconds, !finished);
}

/* Executes the "latencies" command. */
static void
print_latencies(const Statement *statement)
{
	for (size_t i = 0; i < statement->latency_count; i++)
		printf("%.9f ", statement->latencies[i]);
}

/* Executes the "for" command. */
static void
run_for_duration(PGconn *conn, const Statement *statement, double seconds)
{
	double start = get_monotonic_seconds();
	size_t run_count = 0;

	while (get_monotonic_seconds() - start < seconds)
		run_query(conn, statement, run_count++ % statement->record_count);
	printf("%.3f", (double) run_count / (get_monotonic_seconds() - start));
}

/* Executes sql and prints its first value on one line. */
static void
run_sql(PGconn *conn, const char *sql)
{
	PGresult *result = check_result(conn, PQexec(conn, sql));

	if (PQntuples(result) > 0)
	{
		for (const char *c = PQgetvalue(result, 0, 0); *c != '\0'; c++)
			putchar(*c == '\n' ? ' ' : *c);
	}
	PQclear(result);
}

int
main(int argc, char **argv)
{
	Statement statement = {};
	PGconn *conn;
	char *line = nullptr;
	size_t capacity = 0;

	if (argc != 4)
		exit_with_error("usage", "client DATABASE PARAMETERS IDS");
	statement.parameters_path = argv[2];
	statement.ids_path = argv[3];

	conn = PQsetdb(nullptr, nullptr, nullptr, nullptr, argv[1]);
	if (PQstatus(conn) != CONNECTION_OK)
		exit_with_error("cannot connect", PQerrorMessage(conn));

	while (getline(&line, &capacity, stdin) > 0)
	{
		if (strncmp(line, "use ", 4) == 0)
			set_statement(conn, &statement, line + 4);
		else if (statement.record_count > 0 && strncmp(line, "pass ", 5) == 0)
			run_pass(conn, &statement, line + 5);
		else if (strcmp(line, "latencies\n") == 0)
			print_latencies(&statement);
		else if (statement.record_count > 0 && strncmp(line, "for ", 4) == 0)
			run_for_duration(conn, &statement, strtod(line + 4, nullptr));
		else
			run_sql(conn, line);
		putchar('\n');
		fflush(stdout);
	}
	PQfinish(conn);
	free(line);
	free_statement(&statement);
	return EXIT_SUCCESS;
}
