# Each target sets up what it needs. Any python3 can install uv, which then finds Python 3.12.
UV := .tools/bin/uv
# Without bytecode, every import is several times slower where Python may not write it.
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraints constraints.txt --editable .
export BAYESLIN_REFERENCE ?= $(realpath ../shared/reference)
# The examples, which use every feature, and the tests that lean most on other libraries.
LOWEST := bayeslin tests/test_docs.py tests/test_declarations.py tests/test_scikit_learn.py \
	tests/data tests/storage/test_released.py tests/analysis/test_inference_data.py \
	tests/scale/test_partitions.py tests/cli/test_fit.py

.PHONY: demo test test-slow calibrate sweep test-lowest lint docs dist bench constraints

demo: .venv/base.ready
	.venv/bin/bayeslin run models/logistic.toml

test: .venv/test.ready
	.venv/bin/pytest -n auto --dist worksteal

test-slow: .venv/test.ready .venv/docs.ready .venv/peers.ready
	.venv/bin/pytest -n auto --dist worksteal -m "slow and not calibration"

calibrate: .venv/test.ready .venv/peers.ready
	.venv/bin/pytest -n auto --dist worksteal -m calibration $(ARGS)

sweep: .venv/test.ready
	.venv/bin/python -m sweep $(ARGS)

# Against the oldest versions that pyproject.toml allows.
test-lowest: $(UV)
	$(UV) venv --quiet --clear build/lowest
	$(UV) pip install --quiet --compile-bytecode --python build/lowest --resolution lowest-direct --editable . --group test
	build/lowest/bin/pytest -n auto --dist worksteal $(LOWEST)

lint: .venv/lint.ready .venv/test.ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/python .ci/check_circles.py

docs: .venv/docs.ready
	.venv/bin/mkdocs build --strict

dist: $(UV)
	$(UV) build --quiet
	bash .ci/check-install $(UV)

bench: .venv/peers.ready .venv/test.ready
	.venv/bin/python -m compileall -q bayeslin
	.venv/bin/python -m benchmarks $(ARGS)

# Renew the tested versions, which every target but dist and test-lowest installs.
constraints: $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.12 --no-header --no-annotate \
		--all-extras --group test --group lint --group docs --group peers pyproject.toml -o constraints.txt

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/base.ready: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(INSTALL)
	touch $@

.venv/%.ready: .venv/base.ready
	$(INSTALL) --group $*
	touch $@
