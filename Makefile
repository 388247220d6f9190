PYTHON ?= python3
VENV ?= .venv
ifeq ($(OS),Windows_NT)
BIN := $(VENV)/Scripts
else
BIN := $(VENV)/bin
endif
INSTALLED := $(VENV)/.installed
C_SOURCES := $(wildcard native/include/*.h native/src/*.[ch] native/src/*/*.[ch] src/textblend/runtime/binding/*.[ch])

.PHONY: help install demo test lint

help:
	@echo "make install   install everything into $(VENV)"
	@echo "make demo      train on examples/tickets.csv and predict"
	@echo "make test      run the tests"
	@echo "make lint      check style and types"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt $(C_SOURCES)
	@$(PYTHON) -c "import sys; sys.exit('Python 3.11 or newer is needed: try make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --no-compile -c constraints.txt -e ".[dev]"
	touch $@

demo: install
	$(BIN)/textblend train examples/tickets.csv -o tickets.tblend --time-budget 90s
	$(BIN)/textblend predict tickets.tblend \
		--text "I have been charged twice for one order" \
		--text "my parcel still hasn't turned up" \
		--text "The app freezes whenever I upload a photo"

# Reordering would start the long sanitiser test last, and leave one core idle.
test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
