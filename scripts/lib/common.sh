# shellcheck shell=bash
# Shell options and functions that every script sources.

set -euo pipefail
shopt -s inherit_errexit nullglob

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# The server's account must be able to read what root creates for it.
umask 022

# A make that a script starts must not inherit the flags of a make that started the script.
unset MAKEFLAGS MAKELEVEL MFLAGS

log_message() {
	printf '%s\n' "$*" >&2
}

die() {
	log_message "${0##*/}: $*"
	exit 1
}

# Prints the calling script's header comment, and exits with status 2.
exit_with_usage() {
	sed -n '2,/^$/s/^# \?//p' "$0" >&2
	exit 2
}

# Runs a command, showing its output only if it fails.
run_quietly() {
	local output
	output=$("$@" 2>&1) || {
		log_message "$output"
		return 1
	}
}

# Reads its input to the end, and prints the latest line and the elapsed time every five seconds.
print_progress() {
	local line latest_line='' started=$SECONDS printed=$SECONDS
	while read -r -t 1 line || (($? > 128)); do
		latest_line=${line:-$latest_line}
		if ((SECONDS - printed >= 5)); then
			printed=$SECONDS
			log_message "  $((SECONDS - started)) s: ${latest_line:0:100}"
		fi
	done
}

# Like run_quietly, but shows the progress of a slow command.
run_with_progress() {
	local log status=0
	log=$(mktemp)
	"$@" 2>&1 | tee "$log" | print_progress || status=1
	((status == 0)) || cat "$log" >&2
	rm "$log"
	return $status
}

# Usage: run_make_in BUILD_DIR [MAKE_ARGUMENT]...
run_make_in() {
	make --silent -C "$1" -f "$root/Makefile" "${@:2}"
}

# PostgreSQL refuses to run as root, so root runs the command as "nobody".  The
# "postgres" account is avoided because it can write to the system's cluster.
run_as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
	else
		"$@"
	fi
}

chown_to_server_user() {
	((EUID != 0)) || chown -R nobody: "$@"
}

# Runs psql on the server that with-server started.
run_sql() {
	psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 "$@"
}

make_temp_dir() {
	local dir
	dir=$(mktemp -d --tmpdir "vsearch-$1.XXXXXX")
	chmod 755 "$dir"
	echo "$dir"
}

# Usage: create_conda_environment PREFIX PACKAGE...
create_conda_environment() {
	command -v micromamba >/dev/null ||
		die "installing ${*:2} from conda-forge needs micromamba on PATH.  It is a single" \
			"program: see \"Micromamba Installation\" in the Mamba documentation."

	log_message "Installing ${*:2} in $1"
	run_with_progress micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Prints the major version of the newest server from Debian's packages, if any.
get_debian_major() {
	local servers=(/usr/lib/postgresql/*/bin/postgres)
	printf '%s\n' "${servers[@]}" | cut -d/ -f5 | sort -n | tail -n 1
}

get_extension_version() {
	sed -n "s/^default_version = '\(.*\)'$/\1/p" "$root/vsearch.control"
}
