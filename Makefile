IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 12))'
# pyenv's shims run only the selected version, so its other ones are tried by path.
PYTHONS = python3 python3.14 python3.13 python3.12 $$(ls -dr "$$(pyenv root 2>/dev/null)"/versions/3.*/bin/python3 2>/dev/null)
PYTHON ?= $(shell for each in $(PYTHONS); do "$$each" $(IS_NEW_ENOUGH) 2>/dev/null && break; done; echo "$$each")
BIN := .venv/bin

.PHONY: install demo run test bench lint test-agents test-browser fuzz soak test-live

install: .venv/installed

.venv/installed: pyproject.toml
	@"$(PYTHON)" $(IS_NEW_ENOUGH) 2>/dev/null || \
		{ echo "llm-projector needs Python 3.12 or newer. Name one with: make PYTHON=/path/to/python3.12" >&2; exit 1; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/llm-projector demo

run: install
	$(BIN)/mitmdump -s addon --listen-host 127.0.0.1 $(ARGS)

test: install
	$(BIN)/pytest -q -n 2

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-agents: install .agents/installed
	$(BIN)/pytest -q -n 2 tests/agents

# npm may be set to skip install scripts, and Claude Code's puts its binary in place.
.agents/installed: tests/agents/package.json
	mkdir -p .agents
	cp $< .agents/
	cd .agents && npm install --no-audit --no-fund --no-package-lock
	cd .agents/node_modules/@anthropic-ai/claude-code && node install.cjs
	touch $@

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(foreach d,chat responses messages gemini ollama,request-$(d) answer-$(d)) wire config

fuzz: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev,fuzz]'
	status=0; for target in $(FUZZ_TARGETS); do \
		$(BIN)/python -m tests.fuzz $$target $(FUZZ_SECONDS) build/fuzz || status=1; done; exit $$status

soak: install
	$(BIN)/python -m tests.soak

test-browser: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements pyproject.toml --extra browser
	$(BIN)/pytest -q tests/browser

test-live: install build/live/installed
	$(BIN)/pytest -q tests/live

build/live/installed: | install
	micromamba create --quiet --yes --prefix $(CURDIR)/build/live/ollama --channel conda-forge 'ollama=*=cpu*'
	micromamba create --quiet --yes --prefix $(CURDIR)/build/live/llama --channel conda-forge 'llama.cpp=*=cpu*'
	$(BIN)/uv tool run --python $(BIN)/python --from huggingface_hub hf download HuggingFaceTB/SmolLM2-135M-Instruct \
		--local-dir build/live/model --include '*.json' --include '*.txt' --include model.safetensors
	touch $@
