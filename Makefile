# Each target first sets up what it needs: a virtual environment and a Redis server.
# ARGS goes to the program that a target runs, as in: make test ARGS="-k retry"

export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/redis/bin

EXTRAS := django,encryption,opentelemetry
PIP := -m pip install --quiet --disable-pip-version-check
DEMO_ENV := .venv/.demo-installed
DEV_ENV := .venv/.dev-installed
DJANGO6_ENV := .venv-django6/.installed

.PHONY: help demo dashboard test test-django6 lint bench chaos environments redis

help:
	@echo "make demo          run the Flask example with a real worker"
	@echo "make dashboard     serve the dashboard over example jobs"
	@echo "make test          run the tests"
	@echo "make test-django6  run the Django tests on Django 6"
	@echo "make lint          check style, types and the direction of imports"
	@echo "make bench         measure relay beside other job queues"
	@echo "make chaos         count jobs while workers and Redis are killed"

demo: $(DEMO_ENV) redis
	.venv/bin/python examples/flask_app/demo.py $(ARGS)

dashboard: $(DEMO_ENV) redis
	.venv/bin/python examples/flask_app/dashboard.py $(ARGS)

# Four processes even on two cores, because most tests wait on other processes.
test: $(DEV_ENV) redis
	.venv/bin/python -m pytest -n 4 $(ARGS)

test-django6: $(DJANGO6_ENV) redis
	PATH="$(CURDIR)/.venv-django6/bin:$$PATH" .venv-django6/bin/python -m pytest -n 4 tests/django \
		"tests/docs/test_samples.py::test_samples_run[django-tasks]" $(ARGS)

lint: $(DEV_ENV)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: $(DEV_ENV) redis
	.venv/bin/python -m tests.benchmarks $(ARGS)

chaos: $(DEV_ENV) redis
	.venv/bin/python -m tests.faults.chaos $(ARGS)

environments: $(DEV_ENV) $(DJANGO6_ENV)

redis:
	@.ci/install redis

.venv/bin/pip:
	@.ci/install venv .venv 3.11

.venv-django6/bin/pip:
	@.ci/install venv .venv-django6 3.12

$(DEMO_ENV): pyproject.toml | .venv/bin/pip
	.venv/bin/python $(PIP) --editable . flask-sqlalchemy
	@touch $@

# Dependency groups need pip 25.1. This environment includes all that the demo needs.
$(DEV_ENV): pyproject.toml | .venv/bin/pip
	.venv/bin/python $(PIP) "pip>=25.1"
	.venv/bin/python $(PIP) --editable ".[$(EXTRAS)]" --group dev
	@touch $@ $(DEMO_ENV)

$(DJANGO6_ENV): pyproject.toml | .venv-django6/bin/pip
	.venv-django6/bin/python $(PIP) --editable ".[$(EXTRAS)]" "django>=6,<7" \
		hypothesis psutil "psycopg[binary]" pydantic pytest pytest-timeout pytest-xdist
	@touch $@
