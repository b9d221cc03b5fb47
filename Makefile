VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint outputs

# `dev` has every extra.
# pip would write bytecode on one core. Some libraries ship files for a later Python, which do not compile.
$(VENV)/.installed: pyproject.toml constraints.txt
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j 0 -x '/(tests|rllib|examples)/' $(VENV)/lib || true
	touch $@

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/translate cutile-to-triton examples/matmul.py -o build/matmul_triton.py --overwrite \
		--example 'linear_relu(f16[300, 200], f16[150, 200], f16[150])'

# Workers write no bytecode, so each would compile an editable install anew.
test: $(VENV)/.installed
	$(BIN)/python -m compileall -q translate
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A test holds these current.
outputs: $(VENV)/.installed
	$(BIN)/translate cutile-to-triton examples/vector_add.py -o examples/outputs/vector_add_triton.py --overwrite
	$(BIN)/translate cutile-to-tilelang examples/matmul.py -o examples/outputs/matmul_tilelang.py --overwrite
	$(BIN)/translate torch-to-cutile examples/gated_norm.py -o examples/outputs/gated_norm_cutile.py --overwrite
