# A corrupt index returns a result or raises an error, and never crashes or loops forever.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $trial_count = $ENV{VSEARCH_DAMAGE_TRIALS} || 48;
my $first_seed = $ENV{VSEARCH_SEED} || 1;

my $node = Vsearch::Node->start_new('main');

# Each corruption is a function that modifies $_, the contents of the index file.

sub set_bytes { substr($_, $_[0], length $_[1]) = $_[1]; return }
sub sample_element { return $_[ rand @_ ] }
sub sample_bytes { return pack 'C*', map { rand 256 } 1 .. $_[0] }
sub sample_block { return 1 + int rand(length() / $PAGE_SIZE - 1) }
sub list_data_blocks { return $FIRST_DATA_BLOCK .. length() / $PAGE_SIZE - 1 }

# Returns the file offset and the id of a random slot.
sub sample_slot
{
	my $block = sample_block();
	my $trailer = parse_trailer($_, $block);
	my $slot = int rand $trailer->{slot_count};

	return (get_contents_offset($block) + $slot * $trailer->{slot_size}, $block << $NODE_SLOT_BITS | $slot);
}

# Uniformly random corruption mostly hits vector codes, so most kinds target the fields that control reads.
my %graph_corruptions = (
	headers => sub {
		for my $n (1 .. 1 + rand 60) { set_bytes((sample_slot())[0] + int rand 48, sample_bytes(1)) }
	},
	kinds => sub {
		for my $n (1 .. 1 + rand 60) { set_bytes((sample_slot())[0] + int rand 3, chr rand 5) }
	},
	links => sub {
		for my $n (1 .. 1 + rand 1000)
		{
			my ($offset, $id) = sample_slot();
			set_bytes($offset + 4 * (1 + int rand 20), pack 'L', rand() < 0.5 ? $id : (sample_slot())[1]);
		}
	});
my %page_corruptions = (
	bytes => sub {
		for my $n (1 .. 500) { set_bytes($PAGE_SIZE + int rand(length() - $PAGE_SIZE), sample_bytes(1)) }
	},
	metapage => sub { set_bytes($VERSION_OFFSET + 4 * (1 + int rand 9), chr rand 256) },
	header_page => sub { for my $n (1 .. 3) { set_bytes($POSTING_HEADERS_OFFSET + int rand 96, chr rand 64) } },
	trailer => sub { set_bytes(get_trailer_offset(sample_block()) + int rand $TRAILER_OFFSETS{page_id}, chr rand 17) },
	page_bounds => sub {
		set_bytes(sample_block() * $PAGE_SIZE + $PAGE_LOWER_OFFSET + 2 * int rand 2, pack 'S', rand $PAGE_SIZE);
	},
	page_noise => sub {
		set_bytes(get_contents_offset(sample_block()), sample_bytes($PAGE_SIZE - $PAGE_HEADER_SIZE - $TRAILER_SIZE));
	},
	page_zeroed => sub { set_bytes(sample_block() * $PAGE_SIZE, "\0" x $PAGE_SIZE) },
	page_copied => sub { set_bytes(sample_block() * $PAGE_SIZE, substr $_, sample_block() * $PAGE_SIZE, $PAGE_SIZE) },
	truncated => sub { $_ = substr $_, 0, sample_block() * $PAGE_SIZE });

# Returns a random extent of the directory whose $field is nonzero.
sub sample_extent
{
	my ($field) = @_;
	my (undef, @extents) = parse_extents($_);

	return sample_element(grep { $_->{$field} } @extents);
}

sub sample_segment_offset
{
	my ($page_index) = @_;
	return get_extent_data_offset(sample_extent('generation'), $page_index);
}

sub sample_code_block
{
	my $contents = $_;
	return sample_element(grep { parse_trailer($contents, $_)->{kind} == $CODE_PAGE_KIND } list_data_blocks()) // 0;
}

# A plausible count, block number or id passes more validation than random bytes do.
sub sample_uint32
{
	return pack 'L',
	  sample_element(0, 1, 2**31, 2**32 - 1, rand 20, rand 3000, rand 20_000, rand 2**32,
		sample_block(), sample_code_block() << $CODE_SLOT_BITS | rand 256);
}

sub sample_extreme_float
{
	my ($format) = @_;
	return pack $format, sample_element(0, -1, 1e-40, 1e38, 1e300, 'Inf', '-Inf', 'NaN');
}

my %column_corruptions = (
	root => sub { set_bytes($ROOT_OFFSET + 4 * int rand 7, sample_uint32()) },
	pending_list => sub {
		for my $n (1 .. 1 + rand 5) { set_bytes($PENDING_LIST_OFFSET + 4 * int rand 20, sample_uint32()) }
	},
	directory => sub { set_bytes(sample_element(parse_extents($_))->{offset} + 4 * int rand 5, sample_uint32()) },

	# Copies first_block and page_count from one directory entry to another.
	entry_copied => sub {
		my (undef, @extents) = parse_extents($_);
		my ($target, $source) = map { sample_element(@extents)->{offset} + $EXTENT_FIRST_BLOCK_OFFSET } 1, 2;
		set_bytes($target, substr $_, $source, 8);
	},
	generation => sub {
		set_bytes(get_contents_offset(sample_element(parse_extents($_))->{first_block}), sample_uint32());
	},
	segment_header => sub {
		my ($offset, $format) = @{ sample_element(@SEGMENT_HEADER_FIELDS) };
		set_bytes(sample_segment_offset(0) + $offset, sample_extreme_float($format));
	},
	row_block_floats => sub {
		my $offset = sample_segment_offset(1);
		for my $n (1 .. 1 + rand 500)
		{
			set_bytes($offset + 4 * int rand 2 * $ROWS_PER_ROW_BLOCK, sample_extreme_float('f'));
		}
	},
	row_block_ids => sub {
		my $offset = sample_segment_offset(1) + $ROW_BLOCK_IDS_OFFSET;
		for my $n (1 .. 1 + rand 5) { set_bytes($offset + 4 * int rand $ROWS_PER_ROW_BLOCK, sample_uint32()) }
	},
	code_headers => sub {
		for my $n (1 .. 1 + rand 5)
		{
			my ($offset, $bytes) = @{
				sample_element(
					[ $CODE_HEADER_OFFSETS{step}, sample_extreme_float('d') ],
					[ $CODE_HEADER_OFFSETS{norm}, sample_extreme_float('f') ],
					[ $CODE_HEADER_OFFSETS{error}, sample_extreme_float('f') ],
					[ $CODE_HEADER_OFFSETS{heap_tid} + int rand 6, sample_bytes(1) ],
					[ $CODE_HEADER_OFFSETS{state}, chr rand 4 ])
			};
			set_bytes(get_contents_offset(sample_code_block()) + $CODE_HEADER_SIZE * int(rand 200) + $offset, $bytes);
		}
	},
	tuning => sub { for my $n (1 .. 40) { set_bytes($TUNING_OFFSET + 4 * int rand 600, sample_extreme_float('f')) } });

# Returns the file offset of a page of a random subset.  $choose_page maps the subset's page count to a
# page index, where 0 is the subset's header.
sub sample_subset_offset
{
	my ($choose_page) = @_;
	my $segment = sample_extent('has_subset');
	my $header_index = get_subset_header_index($segment);

	return get_extent_data_offset($segment, $header_index + $choose_page->($segment->{page_count} - $header_index));
}

my %subset_corruptions = (
	subset_header => sub { set_bytes(sample_subset_offset(sub { 0 }) + 4 * int rand 10, sample_uint32()) },
	subset_pages => sub {
		for my $n (1 .. 1 + rand 200)
		{
			set_bytes(sample_subset_offset(sub { 1 + int rand $_[0] - 1 }) + 4 * int rand 2000,
				sample_element(sample_uint32(), sample_extreme_float('f')));
		}
	});

# Overwrites $count words among the header and the first $entry_count entries of a page of the key tree.
sub corrupt_key_page
{
	my ($count, $entry_count) = @_;
	my $contents = $_;
	my $block = sample_element(grep { parse_trailer($contents, $_)->{kind} == $KEY_PAGE_KIND } 0 .. length() / $PAGE_SIZE - 1);

	for my $n (1 .. $count)
	{
		set_bytes(get_contents_offset($block) + 4 * int rand(2 + $entry_count * $KEY_ENTRY_SIZE / 4), sample_uint32());
	}
	return;
}

my %key_corruptions = (
	key_header => sub { corrupt_key_page(1, 0) },
	key_groups => sub { corrupt_key_page(4, 5) },
	key_sets => sub { corrupt_key_page(20, 30) });

sub set_all_trailers
{
	my ($field, $bytes) = @_;

	for my $block (list_data_blocks()) { set_bytes(get_trailer_offset($block) + $TRAILER_OFFSETS{$field}, $bytes) }
	return;
}

# Corruptions that every statement must detect, each with its expected error.
my $corruption_error = qr/ERROR:  XX002: index "\w+" is corrupt.*HINT:  Please REINDEX/s;
my %fixed_corruptions = (
	magic => [ $corruption_error, sub { set_bytes($MAGIC_OFFSET, 'junk') } ],
	layout => [
		$corruption_error,
		sub { for my $offset ($MAX_DEGREE_OFFSET, $COLUMN_BITS_OFFSET) { set_bytes($offset, pack 'L', 100_000) } }
	],
	dims => [ $corruption_error, sub { set_bytes($DIMENSIONS_OFFSET, pack 'L', 10_000_001) } ],
	no_metapage => [ $corruption_error, sub { set_bytes(0, "\0" x $PAGE_SIZE) } ],
	trailers => [ $corruption_error, sub { set_all_trailers(page_id => 'xx') } ],
	no_slots => [
		$corruption_error,
		sub { set_all_trailers(slot_count => pack 'S', 0); set_all_trailers(slot_size => pack 'S', 60_000) }
	],
	empty_bounds => [
		$corruption_error,
		sub {
			for my $block (list_data_blocks())
			{
				set_bytes($block * $PAGE_SIZE + $PAGE_LOWER_OFFSET, pack 'S2', ($PAGE_HEADER_SIZE) x 2);
			}
		}
	],
	version => [
		qr/ERROR:  0A000: index "\w+" has format version 999.*HINT: .*REINDEX/s,
		sub { set_bytes($VERSION_OFFSET, pack 'L', 999) }
	]);

sub list_subset_statements
{
	my ($table) = @_;
	my $index = "$table->{name}_idx";

	return (
		"SELECT vsearch_linf_coordinates('$index');",
		"SELECT vsearch_linf_nearest('$index', make_vector(-1, $table->{dims}));",
		"ANALYZE $table->{name} (id);");
}

sub list_statements
{
	my ($table) = @_;
	my $name = $table->{name};
	my $search = "SELECT id FROM $name ORDER BY v $table->{operator}";

	return (
		format_index_settings($table) . "$search make_vector(-1, $table->{dims}) LIMIT 10;",
		"$search make_vector(1, $table->{dims}) LIMIT 100000;",
		"$search (SELECT NULL::real[]) LIMIT 100000;",
		"SELECT * FROM vsearch_check('${name}_idx');",
		format_insert($table, 5001, $table->{is_graph} || $table->{dims} > 8 ? 5045 : 5420),
		"VACUUM (INDEX_CLEANUP ON) $name;",
		$table->{has_subsets} ? list_subset_statements($table) : ());
}

my @cases;

sub add_case
{
	my ($method, $label, $corrupt_contents, %case) = @_;
	my $is_wide = ($case{seed} // 1) % 7 == 0 && ($method->{is_graph} || !$case{expects_corruption_error});
	my @size = $is_wide ? (dims => $method->{wide_dims}, rows => 40) : (rows => $method->{is_graph} ? 500 : 1800);
	my $table = $node->create_table($method, name => "$method->{label}_$label", @size);

	# Two segments, free extents and a pending list.  The statements then merge and compact them.
	$node->run_sql(format_insert($table, 1801, 2400)) unless $method->{is_graph} || $is_wide;
	$node->run_sql("DELETE FROM $table->{name} WHERE id % 4 = 0");
	push @cases, { %case, table => $table, path => $node->get_index_path($table),
		corrupt_contents => $corrupt_contents };
	return;
}

for my $method (@STORAGE_VARIANTS)
{
	my %random_corruptions = (%page_corruptions, $method->{is_graph} ? %graph_corruptions : %column_corruptions);

	%random_corruptions = (%random_corruptions, %subset_corruptions) if $method->{has_subsets};
	%random_corruptions = (%page_corruptions, %key_corruptions) if $method->{key};
	my @kinds = sort keys %random_corruptions;

	# linf_subset has neither a degree nor bits.
	add_case($method, $_, $fixed_corruptions{$_}[1], error => $fixed_corruptions{$_}[0])
	  for grep { !$method->{options} && !$method->{key} && ($_ ne 'layout' || !$method->{has_subsets}) } sort keys %fixed_corruptions;

	# An invalid code width, and valid ones that the nodes do not have.
	for my $bits (!$method->{is_graph} ? () : $method->{options} ? (0, 16) : (12, 4))
	{
		add_case($method, "bits_$bits", sub { set_bytes($CODE_BITS_OFFSET, pack 'L', $bits) },
			error => $corruption_error);
	}

	# A trial on a column index needs a larger table, so there are half as many, as for a narrow code width.
	for my $seed ($first_seed .. $first_seed + $trial_count / ($method->{is_graph} && !$method->{options} && !$method->{key} ? 1 : 2) - 1)
	{
		my $kind = $kinds[ $seed % @kinds ];

		add_case($method, "${kind}_$seed", $random_corruptions{$kind},
			seed => $seed,
			expects_corruption_error => exists $column_corruptions{$kind} || exists $subset_corruptions{$kind});
	}
}

$node->stop;
for my $case (@cases)
{
	local $_ = slurp_file($case->{path});

	srand($case->{seed} // 0);
	$case->{corrupt_contents}->();
	replace_contents($case->{path}, $_);
}
$node->start;

for my $case (@cases)
{
	my $table = $case->{table};
	my @statements = list_statements($table);

	if ($case->{error})
	{
		like($node->capture_stderr("$FORCE_INDEX_SQL $_"), $case->{error}, "$table->{name}: raises an error")
		  for @statements;
		$node->run_sql("REINDEX INDEX $table->{name}_idx");
		$node->check_index($table, 'after REINDEX');
		next;
	}

	# Run the statements twice, because the writes of the first pass can spread the corruption.
	my $errors = $node->capture_stderr(
		"\\set ON_ERROR_STOP off\nSET statement_timeout = '${\int $TIMEOUT / 6}s'; @statements
		DELETE FROM $table->{name} WHERE id % 3 = 0 OR id > 5000; @statements");

	# An infinite loop ends with the timeout (57014) or by running out of memory (53200).
	unlike($errors, qr/57014|53200|connection to server/, "$table->{name}: no crash or loop");
	unlike($errors, qr/ERROR:  (?!XX002)/, "$table->{name}: no error but corruption")
	  if $case->{expects_corruption_error};
	next unless $errors =~ /connection to server/;
	$node->stop('immediate', fail_ok => 1);
	$node->start;
}

done_testing();
