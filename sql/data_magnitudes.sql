-- Magnitudes that overflow or underflow in float4 arithmetic.  The result order must be that of
-- float8 arithmetic.

CALL create_items(1500, 'make_gaussian(i, 16, scale => 1e20)');
SELECT * FROM check_build_and_insert();

CALL create_items(1500, 'make_gaussian(i, 16, scale => 1e-25)');
SELECT * FROM check_build_and_insert();

-- The limits of the float4 range.
CALL create_items(400, 'make_gaussian(i, 8, scale => 5e37)', query_count => 20);
SELECT * FROM check_build_and_insert();

CALL create_items(400, 'make_gaussian(i, 8, scale => 1e-39)', query_count => 20);
SELECT * FROM check_build_and_insert();

-- One outlier, which is the first row inserted into the empty index.
CALL create_items(600, 'make_gaussian(i, 8, CASE i WHEN 1 THEN 1e30 ELSE 1 END)', query_count => 20);
SELECT * FROM check_build_and_insert();

-- Magnitudes from 1e-35 to 1e35 in one table, and in the queries.
CALL create_items(300, 'make_gaussian(i, 8, 10::float8 ^ (i % 71 - 35))', query_count => 10);
SELECT * FROM check_build_and_insert(recall => 0, ef => 20);
SELECT check_full_scan('items');
