PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# A Java that `scripts/find-java` installed is used where the machine has none.
WITH_JAVA = JAVA_HOME="$$(scripts/find-java)" && export JAVA_HOME &&

GPU_PYTHON ?= 3.12
WHEELS ?= wheels

OLDEST_RAY := $(shell sed -n 's/.*"ray\[.*\]>=\([0-9.]*\).*/\1/p' pyproject.toml)
OLDEST_VENV := .venv/oldest-ray
OLDEST_SPARK := .venv/oldest-spark
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# Installing compiles nothing, so each module is compiled once, when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all test-oldest-ray test-oldest-spark lint docs gpu gpu-wheels

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 14) or sys.exit("Python 3.14 is needed: make PYTHON=/path/to/python3.14")'
	test -x $(BIN)/python3.14 || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	@$(WITH_JAVA) $(BIN)/giant-dist run --out runs/demo --set k=6 --overwrite
	@$(BIN)/giant-dist recommend runs/demo/model --user coffee-fan-03 -k 3

test: install
	$(WITH_JAVA) OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-all: test
	$(BIN)/pytest -m slow

# This environment holds only the oldest Ray that pyproject.toml allows, and finds the rest in the main one.
$(OLDEST_VENV)/installed: pyproject.toml | install
	$(BIN)/python -m venv --clear $(OLDEST_VENV)
	$(BIN)/python $(SITE_PACKAGES) > "$$($(OLDEST_VENV)/bin/python $(SITE_PACKAGES))/main.pth"
	$(OLDEST_VENV)/bin/pip install --quiet 'ray[data,default,train,tune]==$(OLDEST_RAY)'
	$(OLDEST_VENV)/bin/pip install --quiet --no-deps -e .
	touch $@

test-oldest-ray: $(OLDEST_VENV)/installed
	OMP_NUM_THREADS=1 $(OLDEST_VENV)/bin/python -m pytest tests/ray_jobs tests/serving/test_batch.py \
		tests/serving/test_replacement.py

# PySpark holds Spark itself, and comes first on the path of the driver and of the executors. Its own
# cloudpickle is too old for this Python, and is replaced as docs/data.md says.
test-oldest-spark: install
	test -d $(OLDEST_SPARK) || $(BIN)/pip install --quiet --target $(OLDEST_SPARK) 'pyspark==3.5.*'
	echo 'from cloudpickle import dumps, loads' > $(OLDEST_SPARK)/pyspark/cloudpickle/__init__.py
	$(WITH_JAVA) PATH=$(abspath $(BIN)):$$PATH PYTHONPATH=$(abspath $(OLDEST_SPARK)) \
		$(BIN)/pytest tests/spark_jobs/test_executor.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python scripts/write_reference.py

# A GPU host brings its own Python and torch. It takes any other packages from wheels/, if that is there.
gpu:
	test ! -d $(WHEELS) || python3 -m pip install --quiet --no-index --no-deps --upgrade --target build/gpu $(WHEELS)/*.whl
	PYTHONPATH=build/gpu:$$PYTHONPATH python3 -m benchmarks.gpu

# Run this beforehand, for a GPU host that cannot download. GPU_PYTHON is that host's version.
gpu-wheels: install
	$(BIN)/pip download --quiet --no-deps --only-binary=:all: --python-version $(GPU_PYTHON) --dest $(WHEELS) \
		$(patsubst %,--platform manylinux%_x86_64,_2_28 _2_27 2014) icu4py isal lightgbm narwhals scikit-learn
