-- Values that are equal under a key column's nondeterministic collation are in one group.

SELECT getdatabaseencoding() <> 'UTF8' OR NOT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu') AS lacks_icu \gset
\if :lacks_icu
\quit
\endif

BEGIN;
SET LOCAL client_min_messages = warning;
CREATE COLLATION ignore_case (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TEMP TABLE docs AS
SELECT i AS id, make_gaussian(i, 4) AS v, ('{Ann, ANN, ann, Bob}'::text[])[i % 4 + 1] AS owner FROM generate_series(1, 40) i;
SET LOCAL enable_sort = off;
CREATE TEMP VIEW results AS
SELECT filter, c.* FROM unnest(ARRAY['owner = ''aNN'' COLLATE ignore_case', 'owner = ''aNN''::name COLLATE ignore_case',
									 'owner = ''ANN'' COLLATE "C"']) filter,
	compare_plans('docs', format('SELECT id FROM docs WHERE %s ORDER BY v <-> make_gaussian(0, 4) LIMIT 50', filter)) c;
CALL create_key_indexes('docs', 'v, owner COLLATE ignore_case');
TABLE results;
CALL create_key_indexes('docs', 'v, owner');
TABLE results;
ROLLBACK;
