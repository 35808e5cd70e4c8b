# Each target installs what it needs into a local venv, at the versions in pins.txt.
#   make test ARGS="test/solver -x"      make benchmark ARGS="speed --graphs intel.g2o"
#   make test PYTHON=python3.12 VENV=.venv312

# The newest Python that the ROS and GTSAM wheels are built for, if this machine has it.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
VENV ?= .venv
ARGS ?=
# Test processes: one for each core, or 0 for a debugger.
WORKERS ?= auto

BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

# The venv brings its own ROS 2: keep a sourced installation out of it, and DDS on this machine.
ifdef ROS_DISTRO
unexport LD_LIBRARY_PATH
endif
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH PYTHONPATH RMW_IMPLEMENTATION ROS_DISTRO
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST

# What stands below the simulator, and so runs compiled code at close range.
CORE_TESTS := $(wildcard test/geometry test/solver test/robust test/backend)

# Both dimensions compile side by side, before the workers would each do so.
COMPILE := echo 2 3 | xargs -n 1 -P 2 $(BIN)/robust-backend warmup --dimension
# A file stays with one worker, so that its fixtures are built once. Workers share out the ROS
# domains, which is why there are at most eight.
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --maxprocesses 8 \
	--dist loadfile --no-loadscope-reorder

.PHONY: help demo example test test-bounds lint benchmark benchmark-node parameters pins clean
.PRECIOUS: $(VENV)/has-%

help:  ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 22

demo: $(VENV)/has-ros  ## Run the node against a simulated front-end, and draw the result
	$(BIN)/robust-backend demo $(ARGS)

example: $(VENV)/has-example,ros  ## Map simulated laser scans, or a bag's, with the example front-end
	$(BIN)/python examples/laser_demo.py $(ARGS)

test: $(VENV)/has-example,ros,ros-test,test  ## Run the tests
	$(COMPILE)
	$(PYTEST) $(ARGS)

test-bounds: export NUMBA_BOUNDSCHECK := 1
test-bounds: $(VENV)/has-test  ## Run the core's tests with numba's bounds checks on
	$(COMPILE)
	$(PYTEST) $(CORE_TESTS) $(ARGS)

lint: $(VENV)/has-lint  ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/has-benchmark  ## Measure speed and robustness beside GTSAM
	$(BIN)/python -m benchmarks $(ARGS)

benchmark-node: $(VENV)/has-ros,ros-test  ## Measure the running node's delays and memory
	$(BIN)/python -m tools.interfaces $(BIN)/python -m benchmarks.node $(ARGS)

parameters: $(VENV)/has-test  ## Write docs/parameters.md from the settings classes
	$(BIN)/python -m tools.parameters_page

pins: $(BIN)/python  ## Move pins.txt to the newest versions that setup.py allows
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile setup.py --all-extras --universal --python-version 3.10 --upgrade \
		--quiet --no-annotate --custom-compile-command "make pins" --output-file pins.txt

clean:  ## Remove the venv and what was built
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or newer is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# The package with some of its extras.
$(VENV)/has-%: setup.py pins.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint pins.txt --editable ".[$*]"
	@touch $@
