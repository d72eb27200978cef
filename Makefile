PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ENV := .venv/.installed

.PHONY: demo reproduce reproduce-authors planted results report ui test lint bench calibration

demo: $(ENV)
	$(BIN)/python run.py -m dataset=demands generator=viv,autoiv backbone=deepiv

reproduce: $(ENV)
	$(BIN)/python run.py -m +experiment=table1,table2 $(ARGS)

reproduce-authors: $(ENV)
	$(BIN)/python run.py -m +experiment=authors_closed_form,authors_networks $(ARGS)

planted: $(ENV)
	$(BIN)/python run.py +experiment=planted $(ARGS)

results: $(ENV)
	$(BIN)/python scripts/publish.py

report ui: $(ENV)
	$(BIN)/python run.py task=$@ $(ARGS)

test: $(ENV)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(ENV) .peer/.installed
	$(BIN)/python scripts/bench.py $(ARGS)

calibration: $(ENV) .peer/.installed
	$(BIN)/python scripts/calibration.py $(ARGS)

$(ENV): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,search,slurm,studies]'
	touch $@

.peer/.installed: Makefile .python-version
	$(PYTHON) -m venv --clear .peer
	.peer/bin/python -m pip install --quiet torch==2.13.0 mliv==0.0.2 pandas scikit-learn doubleml==0.11.4 pynpiv==0.1.0 statspai==1.40.2
	touch $@
