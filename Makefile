# `make run`, `make test`, `make bench` and `make lint` build into .venv what they need.
# After `make sycl` they include the SYCL plugin.

PYTHON ?= python3
CPU ?= ALL
CUDA ?= PRESENT
SYCL ?= AUTO
# By default those of this machine's GPUs.
CUDA_ARCH ?=
CMAKE_FLAGS ?=
TIDY_FLAGS ?=
TORCH_VERSIONS ?= 2.4 2.6 2.8 2.16
# The oldest and the newest.
NVCC_VERSIONS ?= 12.6 13.2

VENV := .venv
# The versions of all Python packages. `make lock` rewrites it.
LOCK := constraints.txt
BIN := $(CURDIR)/$(VENV)/bin
PIP_INSTALL = "$(BIN)/pip" install $(addprefix --constraint ,$(LOCK))
BUILD := build/dev
TOOLS := $(CURDIR)/.tools
export PATH := $(BIN):$(PATH)

# What `make sycl` installed, or else the one on the PATH.
ICPX = $(if $(wildcard .tools/has-sycl),$(TOOLS)/sycl/bin/icpx,$(shell command -v icpx))
# Nothing if the compiler finds GoogleTest by itself.
GTEST := $(shell $(CXX) -E -x c++ -std=c++20 -include gtest/gtest.h /dev/null >/dev/null 2>&1 \
  || echo .tools/has-gtest)

ONNX_HEADER = NEARFIELD_ONNXRUNTIME_INCLUDE=$(TOOLS)/onnxruntime/include/onnxruntime/core/session
DEFINES = NEARFIELD_CPU=$(CPU) NEARFIELD_CUDA=$(CUDA) CMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCH) \
  NEARFIELD_SYCL=$(SYCL) $(addprefix NEARFIELD_SYCL_COMPILER=,$(ICPX)) $(if $(wildcard .tools/has-onnxruntime),$(ONNX_HEADER)) \
  $(CMAKE_FLAGS)
TEST_DEFINES = NEARFIELD_TESTS=ON $(if $(GTEST),GTest_ROOT=$(TOOLS)/gtest)
ifneq ($(shell command -v ccache),)
DEFINES += CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
endif
CXX_FILES = $(shell git ls-files -co --exclude-standard '*.h' '*.cpp' '*.cuh' '*.cu')

.PHONY: build sycl onnx readers run test bench cliffs lint format manual wheel wheel-check lock clean
.PHONY: deploy models sanitize asan tsan sycl-sanitize sycl-aot qemu aarch64 test-newest
.PHONY: torch-versions nvcc-versions
.NOTPARALLEL:

build: $(VENV)/has-build
	$(PIP_INSTALL) --verbose --no-build-isolation --editable '.[cli]' -C build-dir=$(BUILD) \
	  $(addprefix -C cmake.define.,$(DEFINES))

sycl:
	@$(if $(ICPX),echo "SYCL compiler: $(ICPX)",$(MAKE) --no-print-directory .tools/has-sycl)

# ONNX Runtime for C++. The library of custom ops takes a header from it.
onnx: .tools/has-onnxruntime

# Other programs that read point clouds. The tests have them read what nearfield writes.
readers: .tools/has-pdal .tools/has-open3d

# Compiles for this machine alone.
run: CPU = PRESENT
run: BUILD = build/run
run: PIP_INSTALL += --no-compile
run: build
	"$(BIN)/nearfield" demo $(FILE) --overwrite

# Compiling kernels takes most of the SYCL CPU device's time. So all tests share the results, and its
# compiler optimises as usual but takes less care with registers and the order of instructions.
test: export SYCL_CACHE_PERSISTENT ?= 1
test: export SYCL_CACHE_DIR ?= $(CURDIR)/build/sycl-cache
test: export CL_CONFIG_LLVM_OPTIONS ?= -optimize-regalloc=false -enable-misched=false \
  -pre-RA-sched=fast -disable-cgp -disable-lsr
test: DEFINES += $(TEST_DEFINES)
test: $(VENV)/has-test $(GTEST) build
	"$(BIN)/ctest" --test-dir $(BUILD) --output-on-failure --parallel 2
	"$(BIN)/pytest" -n 2 $(ARGS)

# A peer that cannot be installed is left out.
bench: $(VENV)/has-test build
	-$(MAKE) --no-print-directory --keep-going .tools/has-nanoflann .tools/has-pdal
	"$(BIN)/python" -m benchmarks $(ARGS)

cliffs: $(VENV)/has-test build
	"$(BIN)/python" -m benchmarks.cliffs $(ARGS)

lint: DEFINES += $(TEST_DEFINES)
lint: $(VENV)/has-lint $(VENV)/has-test $(GTEST) build
	"$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/python" scripts/check_layers.py
	"$(BIN)/run-clang-tidy.py" -quiet -p $(BUILD) $(TIDY_FLAGS) \
	  '^(?!.*/(site-packages|backends/gpu)/).*\.cpp$$'

format: $(VENV)/has-lint
	"$(BIN)/clang-format" -i $(CXX_FILES)
	"$(BIN)/ruff" check --fix-only
	"$(BIN)/ruff" format

manual: $(VENV)/has-manual
	"$(BIN)/mkdocs" build

# The slower checks. Each has a build tree of its own.

# $(call check_build,NAME,FLAGS) builds the library and its C++ tests in build/NAME.
check_build = "$(BIN)/cmake" -S . -B build/$1 -G Ninja --log-level=WARNING \
  $(addprefix -D,$(DEFINES) $(TEST_DEFINES)) -DNEARFIELD_CUDA=OFF $2 && "$(BIN)/cmake" --build build/$1

# Builds and runs the programs of examples/deploy.
deploy: onnx $(VENV)/has-test build
	"$(BIN)/pytest" -m '' tests/python/deploy $(ARGS)

sanitize: asan tsan sycl-sanitize

# Leaves the checked library in .venv, until the next build. Python itself frees nothing at exit.
ASAN_LIBRARIES = $(foreach name,libasan.so libstdc++.so,$(shell $(CXX) -print-file-name=$(name)))
asan: $(VENV)/has-test $(GTEST)
	$(MAKE) build BUILD=build/$@ CUDA=OFF SYCL=OFF \
	  CMAKE_FLAGS="$(TEST_DEFINES) NEARFIELD_SANITIZE=address,undefined"
	"$(BIN)/ctest" --test-dir build/$@ --output-on-failure
	LD_PRELOAD="$(ASAN_LIBRARIES)" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  "$(BIN)/pytest" -n 2 --capture=sys -m 'not slow and not unsanitized' $(ARGS)

tsan: $(VENV)/has-build $(GTEST)
	$(call check_build,$@,-DNEARFIELD_SYCL=OFF -DNEARFIELD_SANITIZE=thread)
	"$(BIN)/ctest" --test-dir build/$@ --output-on-failure

# Leaves the checked plugin in .venv, until the next build. Large clouds would take minutes each.
# The blocks that the plugin's cache holds at exit would count as leaks. The sanitizer leaves freed
# memory poisoned, even once a new thread's stack lies there, so tests that start threads run apart,
# under a quarantine that gives nothing back.
sycl_checked = NEARFIELD_REQUIRE_SYCL=1 UR_LAYER_ASAN_OPTIONS='detect_leaks:0$1' \
  "$(BIN)/pytest" --capture=sys
sycl-sanitize: $(VENV)/has-test sycl
	$(MAKE) build BUILD=build/$@ CUDA=OFF SYCL=ON CMAKE_FLAGS=NEARFIELD_SYCL_SANITIZE=ON
	$(call sycl_checked,;quarantine_size_mb:4096) \
	  -k 'sycl:0 and many_threads or device_is_there' $(ARGS)
	$(call sycl_checked) \
	  -k 'sycl:0 and not (many_threads or large or skewed or real_scans or rollout)' $(ARGS)

# Needs Intel's ocloc (Debian: intel-ocloc) in a version that knows these GPUs, such as 26.27.
sycl-aot: SYCL = ON
sycl-aot: sycl build
	"$(BIN)/python" -m scripts.sycl_aot $(BUILD)/lib/libnearfield_sycl.so $(ARGS)

# Shows that the baseline code uses nothing that an old processor lacks. Needs qemu-user.
qemu: $(VENV)/has-build $(GTEST)
	$(call check_build,$@,-DNEARFIELD_SYCL=OFF)
	qemu-x86_64 -cpu Nehalem build/$@/tests/cpp/nearfield_tests --gtest_brief=1

# Needs qemu-user, g++-aarch64-linux-gnu, and GoogleTest's sources (Debian: googletest).
CROSS = -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
aarch64: $(VENV)/has-build .tools/has-gtest-aarch64
	$(call check_build,$@,$(CROSS) -DNEARFIELD_SYCL=OFF -DGTest_ROOT=$(TOOLS)/gtest-aarch64)
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/$@/tests/cpp/nearfield_tests --gtest_brief=1

# One wheel, under each version of PyTorch, with the tests that are marked as slow.
TORCH_TESTS ?= -m '' $(addprefix tests/python/,torch runtime/test_frameworks.py ops/test_ragged.py \
  ops/test_voxels.py ops/conv/test_conv_autograd.py ops/*/test_*_frameworks.py)
torch-versions: $(VENV)/has-build $(TORCH_VERSIONS:%=.tools/has-torch-%)
	rm -rf build/$@
	"$(BIN)/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir build/$@ . \
	  -C build-dir=$(BUILD) $(addprefix -C cmake.define.,$(DEFINES))
	"$(BIN)/pip" install --quiet --no-deps --target build/$@/site build/$@/*.whl
	for version in $(TORCH_VERSIONS); do PYTHONPATH="$(CURDIR)/build/$@/site" \
	  .tools/torch-$$version/bin/python -m pytest $(TORCH_TESTS) $(ARGS) || exit; done

# That each nvcc compiles the CUDA plugin. The code is not run, so the host's is not optimised.
nvcc-versions: $(VENV)/has-build $(NVCC_VERSIONS:%=.tools/has-cuda-%)
	for version in $(NVCC_VERSIONS); do rm -f build/$@/CMakeCache.txt; \
	  "$(BIN)/cmake" -S . -B build/$@ -G Ninja -DCMAKE_BUILD_TYPE=None -DNEARFIELD_CPU=PRESENT \
	    -DNEARFIELD_SYCL=OFF -DNEARFIELD_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=80-virtual \
	    -DCMAKE_CUDA_COMPILER="$(TOOLS)/cuda-$$version/bin/nvcc" $(addprefix -D,$(CMAKE_FLAGS)) && \
	  "$(BIN)/cmake" --build build/$@ --target nearfield_cuda || exit; done

# The tests on the newest packages that PYTHON can install, in an environment of their own.
test-newest:
	rm -rf .tools/newest build/$@
	$(MAKE) test VENV=.tools/newest LOCK= BUILD=build/$@

# Other projects' models, on the checkouts that OPEN3D_ML, POINTCEPT and OPENPCDET name.
check_models = $(if $2,"$(BIN)/nearfield" run -m scripts.models.$1 "$2" $(ARGS))
models: $(VENV)/has-test build
	$(if $(OPEN3D_ML)$(POINTCEPT)$(OPENPCDET),,$(error Set OPEN3D_ML, POINTCEPT or OPENPCDET))
	$(call check_models,open3d_ml,$(OPEN3D_ML))
	$(call check_models,pointcept,$(POINTCEPT))
	$(call check_models,openpcdet,$(OPENPCDET))

# Pins the newest versions, for every Python that pyproject.toml allows.
lock: $(VENV)/has-lock
	"$(BIN)/uv" pip compile pyproject.toml --extra cli --universal --python-version 3.11 --upgrade \
	  $(addprefix --group ,build conda test manual package lock lint) \
	  --quiet --no-annotate --custom-compile-command 'make lock' --output-file constraints.txt

# The release: an sdist, a wheel for Python 3.11, and one on the stable ABI for all later versions.
# Both share the CUDA objects. The C++ library is linked in, since manylinux_2_28's is too old.
RELEASE = $(TOOLS)/release/bin
RELEASE_ARCHS ?= 75-real;80-real;87-real;90-real;100-real;120
wheel: export CXX = $(RELEASE)/x86_64-conda-linux-gnu-g++
wheel: export CUDAHOSTCXX = $(CXX)
wheel: export CUDACXX = $(RELEASE)/nvcc
wheel: export CUDAARCHS = $(RELEASE_ARCHS)
wheel: export LDFLAGS = -static-libstdc++ -Wl,--exclude-libs,ALL
wheel: $(VENV)/has-package $(VENV)/has-build .tools/has-release onnx
	rm -rf build/wheels dist
	"$(BIN)/python" -m build --sdist
	for python in .tools/release .tools/release-3.11; do rm -f build/release/CMakeCache.txt; \
	  $$python/bin/python -m pip wheel --verbose --no-deps --wheel-dir build/wheels . \
	    -C build-dir=build/release -C wheel.py-api=cp312 \
	    $(addprefix -C cmake.define.,NEARFIELD_CUDA=ON NEARFIELD_SYCL=OFF $(ONNX_HEADER)) || exit; done
	"$(BIN)/auditwheel" repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist build/wheels/*
	test -z "$$(find dist -size +97656k)"  # PyPI takes files of up to 100 MB

# Installs the release's wheel, or the requirement SOURCE, and follows the tutorials away from the checkout.
SOURCE ?= --no-index --no-deps --only-binary nearfield --find-links "$(CURDIR)/dist" nearfield
wheel-check:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" && \
	  $(PYTHON) -m venv env && env/bin/pip install --quiet $(SOURCE) && \
	  env/bin/pip install --quiet --no-compile 'nearfield[cli]' torch ase && env/bin/nearfield demo && \
	  env/bin/python "$(CURDIR)/scripts/run_tutorial.py" "$(CURDIR)"/docs/tutorials/*.md

clean:
	rm -rf .venv .tools build dist

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --quiet 'pip>=25.1'
	touch $@

# A dependency group of pyproject.toml.
$(VENV)/has-%: $(VENV)/has-pip pyproject.toml $(LOCK)
	$(PIP_INSTALL) --quiet --group $*
	touch $@

.tools/has-torch-%: | $(VENV)/has-lock
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" .tools/torch-$*
	"$(BIN)/uv" pip install --quiet --python .tools/torch-$* 'torch==$*.*' numpy pytest hypothesis setuptools
	touch $@

# What PyPI lacks comes from conda-forge.
CONDA_INSTALL = "$(BIN)/python" scripts/conda_install.py

# conda-forge's TBB needs the C++ library of GCC 14, but a Python process has already loaded the
# system's, and would find no CPU device. Intel's own build of it asks for less.
.tools/has-sycl: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/sycl dpcpp_linux-64=2025.3.2 intel-opencl-rt=2025.3.2 tbb=2022.3.0
	"$(BIN)/pip" install --quiet --no-deps --ignore-installed --prefix .tools/sycl tbb==2022.3.1
	touch $@

.tools/has-onnxruntime: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/onnxruntime onnxruntime-cpp=1.24
	touch $@

# A compiler for glibc 2.28, and the last CUDA that runs on the drivers of CUDA 12.
.tools/has-release: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/release gxx_linux-64=13 sysroot_linux-64=2.28 python=3.12 pip \
	  cuda-nvcc-impl=12.9 cuda-cudart-dev=12.9 cuda-cudart-static=12.9
	$(CONDA_INSTALL) .tools/release-3.11 python=3.11 pip
	touch $@

.tools/has-nanoflann: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/nanoflann nanoflann=1.6.1
	touch $@

.tools/has-pdal: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/pdal libpdal-core=2.10.2
	touch $@

# In an environment of its own, so that its dependencies pin nothing in ours.
.tools/has-open3d:
	$(PYTHON) -m venv .tools/open3d
	.tools/open3d/bin/pip install --quiet open3d-cpu==0.20.0
	touch $@

# A version that is old enough to link with the C++ library of GCC 11.
.tools/has-gtest: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/gtest gtest=1.14.0
	touch $@

.tools/has-gtest-aarch64: | $(VENV)/has-build
	"$(BIN)/cmake" -S /usr/src/googletest -B build/gtest-aarch64 -G Ninja $(CROSS) -DBUILD_GMOCK=OFF \
	  --install-prefix $(TOOLS)/gtest-aarch64
	"$(BIN)/cmake" --build build/gtest-aarch64 --target install
	touch $@

# For checking that the CUDA plugin compiles, on a machine without the toolkit.
.tools/has-cuda-%: | $(VENV)/has-conda
	$(CONDA_INSTALL) .tools/cuda-$* cuda-nvcc-impl=$* cuda-cudart-dev=$* cuda-cudart-static=$*
	touch $@
