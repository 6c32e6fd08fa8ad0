# The usual targets: deps, all, demo, test, lint, bench, install, dist, deb, portable.
# Settings: PREFIX, DESTDIR, BUILD, PYTHON, SANITIZE, STATIC, VULKAN_SDK. See docs/building.md.

BUILD ?= build
PYTHON ?= /usr/bin/python3
VERSION := $(shell sed -n 's/.*define TNSR_VERSION "\(.*\)"/\1/p' src/lib/tnsr.h)

ifneq ($(and $(filter deps,$(MAKECMDGOALS)),$(filter-out deps,$(MAKECMDGOALS))),)

# The build looks for its libraries as make starts, so after `deps` the rest needs a new make.
LATER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
.PHONY: $(MAKECMDGOALS) later-goals
$(LATER_GOALS): later-goals
	@:
later-goals: deps
	@$(MAKE) --no-print-directory -j"$$(nproc)" $(LATER_GOALS)

else

ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
include mk/build.mk mk/shaders.mk mk/check.mk mk/install.mk mk/systems.mk

endif

# Before other goals it installs only what those need.
NEEDS = $(if $(LATER_GOALS),$(if $(filter test% bench% fuzz%,$(LATER_GOALS)),test) $(filter lint,$(LATER_GOALS)),test lint)
.PHONY: deps
deps:
	@scripts/install-deps build run $(NEEDS)
