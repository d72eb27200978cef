PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
AUTHORS := $(BIN)/python run.py -m preset=authors generator=trueiv,viv

.PHONY: demo reproduce reproduce-authors planted results report ui test lint bench calibration

demo: $(ENV)
	$(BIN)/python run.py -m dataset=demands generator=viv,autoiv backbone=deepiv

reproduce: $(ENV)
	$(BIN)/python scripts/reproduce.py $(ARGS)

reproduce-authors: $(ENV)
	$(AUTHORS) backbone=poly2sls,kerneliv,dualiv 'seed=range(10)' $(ARGS)
	$(AUTHORS) backbone=nn2sls,deepiv,onesiv,dfiv,deepgmm,agmm seed=0,1 $(ARGS)

planted: $(ENV)
	$(BIN)/python run.py -m dataset=planted 'generator=glob(*)' backbone=poly2sls 'seed=range(100)' $(ARGS)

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

calibration: $(ENV)
	$(BIN)/python scripts/calibration.py $(ARGS)

$(ENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,slurm,studies]'
	touch $@

.peer/.installed:
	$(PYTHON) -m venv .peer
	.peer/bin/python -m pip install --quiet torch==2.13.0 mliv==0.0.2 pandas scikit-learn
	touch $@
