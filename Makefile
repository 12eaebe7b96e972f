# `make run`, `make test`, `make bench` and `make lint` build into .venv what they need.

PYTHON ?= python3
CUDA ?= AUTO
# This machine's GPU, or one architecture that shows that the plugin compiles.
CUDA_ARCH ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo native || echo 90)
CMAKE_FLAGS ?=

BIN := $(CURDIR)/.venv/bin
BUILD := build/dev
export PATH := $(BIN):$(PATH)

DEFINES = NEARFIELD_CUDA=$(CUDA) CMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCH) $(CMAKE_FLAGS)
ifneq ($(shell command -v ccache),)
DEFINES += CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
endif
CXX_FILES = $(shell git ls-files -co --exclude-standard '*.h' '*.cpp' '*.cuh' '*.cu')

.PHONY: build run test bench lint format wheel clean

build: .venv/has-build
	"$(BIN)/pip" install --quiet --no-build-isolation --editable '.[cli]' -C build-dir=$(BUILD) \
	  $(addprefix -C cmake.define.,$(DEFINES))

run: build
	"$(BIN)/nearfield" demo $(FILE)

test: DEFINES += NEARFIELD_TESTS=ON
test: .venv/has-test build
	"$(BIN)/ctest" --test-dir $(BUILD) --output-on-failure
	"$(BIN)/pytest" $(ARGS)

bench: .venv/has-test build
	"$(BIN)/python" -m benchmarks $(ARGS)

lint: DEFINES += NEARFIELD_TESTS=ON
lint: .venv/has-lint .venv/has-test build
	"$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	"$(BIN)/run-clang-tidy.py" -quiet -p $(BUILD) '/(src|tests)/(?!.*nanobind).*\.cpp$$'

format: .venv/has-lint
	"$(BIN)/clang-format" -i $(CXX_FILES)
	"$(BIN)/ruff" check --fix-only
	"$(BIN)/ruff" format

wheel: .venv/has-pip
	"$(BIN)/pip" wheel --no-deps --wheel-dir dist .

clean:
	rm -rf .venv .tools build dist

.venv/has-pip:
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet 'pip>=25.1'
	touch $@

# A dependency group of pyproject.toml.
.venv/has-%: .venv/has-pip pyproject.toml
	"$(BIN)/pip" install --quiet --group $*
	touch $@
