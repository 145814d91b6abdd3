# Builds vsearch with PGXS, in this directory or, with "make -f", in another.
# docs/development.md describes the targets.

PG_CONFIG ?= pg_config

root := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
find_files = $(sort $(patsubst $(root)/%,%,$(wildcard $(addprefix $(root)/,$(1)))))
find_sources = $(if $(call find_files,$(1)/*),$(call find_files,$(1)/*.c) $(call find_sources,$(1)/*))
find_test_names = $(basename $(notdir $(call find_files,$(1))))

# src/core includes no PostgreSQL header, so the unit tests link it without a server.
# Its flags let loops vectorize without changing any floating-point result.
CORE_SOURCES := $(strip $(call find_sources,src/core))
CORE_CFLAGS = -O3 -fno-math-errno -fno-trapping-math -fno-wrapv
DIALECT_CFLAGS = -std=gnu23 -Wno-declaration-after-statement

# These targets install PostgreSQL if necessary, so they cannot depend on PGXS.
TOOL_TARGETS = test test-clients test-packages soak unit lint format demo bench dist deb

ifneq ($(filter-out $(TOOL_TARGETS),$(or $(MAKECMDGOALS),all)),)

MODULE_big = vsearch
OBJS := $(patsubst %.c,%.o,$(call find_sources,src))
EXTENSION = vsearch vsearch_pgvector
DATA := $(call find_files,sql/*--*.sql)
EXTRA_CLEAN = $(OBJS:.o=.d) exports.map tmp_check

PG_CPPFLAGS = -I$(root)/src
PG_CFLAGS = $(DIALECT_CFLAGS) -MMD -MP

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found: install PostgreSQL's server development files, or set PG_CONFIG)
endif

# assert() is enabled where PostgreSQL's Assert() is.
pg_config_h := $(shell $(PG_CONFIG) --includedir-server)/pg_config.h
ifeq ($(shell grep '^.define USE_ASSERT_CHECKING' '$(pg_config_h)'),)
PG_CPPFLAGS += -DNDEBUG
endif

has_pgvector := $(wildcard $(shell $(PG_CONFIG) --sharedir)/extension/vector.control)
has_isolation := $(wildcard $(dir $(PGXS))../test/isolation/pg_isolation_regress)
excluded_tests := setup $(basename $(notdir $(DATA))) $(if $(has_pgvector),,pgvector%)

REGRESS := setup $(filter-out $(excluded_tests),$(call find_test_names,sql/*.sql))
ISOLATION := $(if $(has_isolation),$(call find_test_names,test/isolation/specs/*.spec))
ISOLATION_OPTS = --inputdir=$(root)/test/isolation --load-extension=vsearch
TAP := $(call find_test_names,test/t/*.pl)

# The JIT gains nothing from inlining an index, and bitcode would need clang.
override with_llvm = no

# Search the source tree for sources only: VPATH would also find its objects.
override VPATH =
vpath %.c $(root)
vpath %.control $(root)

include $(PGXS)

# conda's PGXS names a compiler that is in the server's bindir.
export PATH := $(PATH):$(bindir)

# Export only the symbols that PostgreSQL looks up, so that calls within the library are
# direct and cannot bind to another extension's symbols.  -fvisibility=hidden is not
# enough, because PostgreSQL 15 does not mark SQL-callable functions as exported.
ifeq ($(PORTNAME),linux)
override CFLAGS += -fno-semantic-interposition
SHLIB_LINK += -Wl,--version-script=exports.map

$(shlib): exports.map
exports.map: $(OBJS) $(root)/scripts/lib/print-export-map
	@$(root)/scripts/lib/print-export-map $(OBJS) >$@
endif
SHLIB_LINK += -lm

# CPPFLAGS comes last on the command line, and conda's contains -O2.
$(CORE_SOURCES:.c=.o): override CPPFLAGS += $(CORE_CFLAGS)

# As an intermediate target this runs once, and only if something is to be compiled.
.INTERMEDIATE: check-compiler
$(OBJS): check-compiler
check-compiler:
	@$(root)/scripts/lib/check-compiler $(CC)

%.o: %.c $(root)/Makefile
	@$(MKDIR_P) $(@D)
	$(COMPILE.c) -o $@ $<

# Cancel the built-in rule, which would be preferred to the one above.
%.o: %.c

-include $(OBJS:.o=.d)

# PGXS looks for TAP tests only in t/, and only if the server was built for it.
ifneq ($(TAP),)
.PHONY: installcheck-tap
installcheck: installcheck-tap
installcheck-tap:
	PG_CONFIG='$(PG_CONFIG)' $(root)/scripts/lib/run-tap $(TAP)
endif

endif

# The server that the tools use: debian, conda, conda:MAJOR, assert or a pg_config.
PG ?= $(if $(filter file,$(origin PG_CONFIG)),debian,$(PG_CONFIG))

test_options = --pg '$(PG)' $(if $(VALGRIND),--valgrind)

CRASHES = 100
CRASH_SECONDS = 2
SEED = $(shell date +%s)

tool_env = CORE_SOURCES='$(CORE_SOURCES)' CORE_CFLAGS='$(CORE_CFLAGS)' \
	DIALECT_CFLAGS='$(DIALECT_CFLAGS)'

.PHONY: $(TOOL_TARGETS)

test:
	@$(root)/scripts/lib/install-dependencies --pg '$(PG)' server tap
	@$(tool_env) $(root)/scripts/lib/run-unit
	@$(root)/scripts/run-tests $(test_options)

test-clients:
	@$(root)/scripts/run-clients

test-packages:
	@$(root)/scripts/lib/test-packages

soak:
	@VSEARCH_CRASHES='$(CRASHES)' VSEARCH_CRASH_SECONDS='$(CRASH_SECONDS)' VSEARCH_SEED='$(SEED)' \
		VSEARCH_PROVE_FLAGS=--verbose $(root)/scripts/run-tests $(test_options) crash_load

unit:
	@$(tool_env) $(root)/scripts/lib/run-unit $(TESTS)

lint:
	@$(tool_env) $(root)/scripts/lib/run-lint $(CHECKS)

format:
	@$(tool_env) $(root)/scripts/lib/run-lint reformat

demo:
	@$(root)/scripts/lib/install-dependencies --pg '$(PG)' server demo
	@$(root)/scripts/with-server --pg '$(PG)' -c shared_buffers=1GB -c max_wal_size=4GB \
		$(root)/scripts/lib/run-demo

bench:
	$(root)/bench/run $(BENCH_ARGS)

dist:
	@$(root)/scripts/lib/make-dist

deb:
	@$(root)/scripts/lib/make-deb '$(PG)'
