# The on-disk layout of an index, and functions that read and overwrite its file.
#
# This is the only test code that knows sizes and offsets.  They are in bytes, and must follow the
# disk structs in src.

package Vsearch::PageLayout;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

our @EXPORT = qw(
  $PAGE_SIZE $PAGE_HEADER_SIZE $PAGE_LOWER_OFFSET $TRAILER_SIZE $CODE_PAGE_KIND %TRAILER_OFFSETS
  $KEY_PAGE_KIND $KEY_ENTRY_SIZE
  $MAGIC_OFFSET $VERSION_OFFSET $MAX_DEGREE_OFFSET $COLUMN_BITS_OFFSET $DIMENSIONS_OFFSET $CODE_BITS_OFFSET
  $REFLECTION_COUNT_OFFSET $BASIS_BLOCK_OFFSET
  $TUNING_OFFSET $EF_TABLES_OFFSET $EF_TABLES_FLOAT_COUNT $HISTORY_OFFSET $HISTORY_FLOAT_COUNT
  $POSTING_HEADERS_OFFSET $NODE_SLOT_BITS $FIRST_DATA_BLOCK
  $ROOT_OFFSET $PENDING_LIST_OFFSET $EXTENT_FIRST_BLOCK_OFFSET
  $CODE_SLOT_BITS $CODE_HEADER_SIZE %CODE_HEADER_OFFSETS
  @SEGMENT_HEADER_FIELDS $ROWS_PER_ROW_BLOCK $ROW_BLOCK_IDS_OFFSET
  get_contents_offset get_trailer_offset get_extent_data_offset get_subset_header_index
  get_format_version parse_trailer parse_extents read_tuning_row_count read_segments
  count_overwritten_segments write_bytes replace_contents);

# Every page.  $PAGE_LOWER_OFFSET is that of pd_lower, which pd_upper follows.
our $PAGE_SIZE = 8192;
our $PAGE_HEADER_SIZE = 24;
our $PAGE_LOWER_OFFSET = 12;
our $TRAILER_SIZE = 8;
our %TRAILER_OFFSETS = (kind => 0, slot_count => 2, slot_size => 4, page_id => 6);
our $CODE_PAGE_KIND = 7;

# The key tree.
our $KEY_PAGE_KIND = 9;
our $KEY_ENTRY_SIZE = 32;

# The metapage, as file offsets.  The ef tables are followed by one calibration history per rho level.
our ($MAGIC_OFFSET, $VERSION_OFFSET, $MAX_DEGREE_OFFSET, $COLUMN_BITS_OFFSET, $DIMENSIONS_OFFSET, $TUNING_OFFSET) =
  map { $PAGE_HEADER_SIZE + $_ } 0, 4, 16, 20, 24, 56;
our $CODE_BITS_OFFSET = $PAGE_HEADER_SIZE + 52;
our ($REFLECTION_COUNT_OFFSET, $BASIS_BLOCK_OFFSET) = map { $PAGE_HEADER_SIZE + $_ } 5232, 5236;
our $EF_TABLES_OFFSET = $TUNING_OFFSET + 56;
our $EF_TABLES_FLOAT_COUNT = 120;
our $HISTORY_OFFSET = $EF_TABLES_OFFSET + 4 * $EF_TABLES_FLOAT_COUNT;
our $HISTORY_FLOAT_COUNT = 232;

# Block 1 has the headers of the NULL and NaN posting lists.
our $POSTING_HEADERS_OFFSET = get_contents_offset(1);
our $FIRST_DATA_BLOCK = 2;

# An id is a block number followed by this many bits of slot number.
our $NODE_SLOT_BITS = 4;
our $CODE_SLOT_BITS = 8;

# The root of a column index: the last generation, the directory's extent, and the pending list.
my $EXTENT_SIZE = 20;
our $EXTENT_FIRST_BLOCK_OFFSET = 4;
our $ROOT_OFFSET = get_contents_offset(2);
my $DIRECTORY_EXTENT_OFFSET = $ROOT_OFFSET + 4;
our $PENDING_LIST_OFFSET = $DIRECTORY_EXTENT_OFFSET + $EXTENT_SIZE + 4;

# The contents of an extent's page start with its generation, and its data starts at this page offset.
my $EXTENT_DATA_OFFSET = 64;

our $CODE_HEADER_SIZE = 24;
our %CODE_HEADER_OFFSETS = (step => 0, norm => 8, error => 12, heap_tid => 16, state => 22);

# The offset and the pack() format of floating-point fields of a segment's header, and of the first energy.
our @SEGMENT_HEADER_FIELDS = ([ 0, 'd' ], [ 8, 'f' ], [ 16, 'd' ], [ 24, 'd' ], [ 32, 'f' ]);

# A row block has an array of scales, one of norms and one of code ids, with 4-byte elements.
our $ROWS_PER_ROW_BLOCK = 640;
our $ROW_BLOCK_IDS_OFFSET = 8 * $ROWS_PER_ROW_BLOCK;

sub get_contents_offset
{
	my ($block) = @_;
	return $block * $PAGE_SIZE + $PAGE_HEADER_SIZE;
}

sub get_trailer_offset
{
	my ($block) = @_;
	return ($block + 1) * $PAGE_SIZE - $TRAILER_SIZE;
}

sub get_extent_data_offset
{
	my ($extent, $page_index) = @_;
	return ($extent->{first_block} + $page_index) * $PAGE_SIZE + $EXTENT_DATA_OFFSET;
}

# Returns the page index of a subset's header, which follows the segment's header and row blocks.
sub get_subset_header_index
{
	my ($segment) = @_;
	return 1 + int(($segment->{item_count} + $ROWS_PER_ROW_BLOCK - 1) / $ROWS_PER_ROW_BLOCK);
}

sub get_format_version
{
	my ($contents) = @_;
	return unpack 'L', substr $contents, $VERSION_OFFSET, 4;
}

sub parse_trailer
{
	my ($contents, $block) = @_;
	my $offset = get_trailer_offset($block);

	return { map { $_ => unpack 'S', substr $contents, $offset + $TRAILER_OFFSETS{$_}, 2 } keys %TRAILER_OFFSETS };
}

sub parse_extent
{
	my ($contents, $offset) = @_;
	my %extent = (offset => $offset);

	@extent{qw(generation first_block page_count item_count dead_count has_subset)} =
	  unpack 'L4 S2', substr $contents, $offset, $EXTENT_SIZE;
	return \%extent;
}

# Returns the directory's own extent, and then the extents that it lists, which must fit in one page.
# A free extent has generation 0.
sub parse_extents
{
	my ($contents) = @_;
	my $directory = parse_extent($contents, $DIRECTORY_EXTENT_OFFSET);
	my $list_offset = get_extent_data_offset($directory, 0);

	return $directory,
	  map { parse_extent($contents, $list_offset + $_ * $EXTENT_SIZE) } 0 .. $directory->{item_count} - 1;
}

sub read_tuning_row_count
{
	my ($path) = @_;
	return unpack 'd', substr slurp_file($path), $TUNING_OFFSET, 8;
}

sub read_index_file
{
	my ($node, $table) = @_;

	$node->run_sql('CHECKPOINT');
	return slurp_file($node->get_index_path($table));
}

sub read_segments
{
	my ($node, $table) = @_;
	my (undef, @extents) = parse_extents(read_index_file($node, $table));

	return grep { $_->{generation} } @extents;
}

# Returns the number of @segments whose first page now has another generation.
sub count_overwritten_segments
{
	my ($node, $table, @segments) = @_;
	my $contents = read_index_file($node, $table);

	return scalar
	  grep { unpack('L', substr $contents, get_contents_offset($_->{first_block}), 4) != $_->{generation} } @segments;
}

sub write_bytes
{
	my ($path, $offset, $bytes) = @_;

	open my $file, '+<:raw', $path or die "could not open $path: $!";
	seek $file, $offset, 0;
	print $file $bytes;
	close $file or die "could not write $path: $!";
	return;
}

sub replace_contents
{
	my ($path, $contents) = @_;

	truncate $path, 0 or die "could not truncate $path: $!";
	append_to_file($path, $contents);
	return;
}

1;
