-- A large common offset, which causes catastrophic cancellation in float4.  The result order must
-- be that of float8 arithmetic.

CALL create_items(3000, 'make_gaussian(i, 16, shift => 1e4)');
SELECT * FROM check_build_and_insert();
