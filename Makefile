CAROLFI = $(or $(CARGO_TARGET_DIR),target)/release/carolfi
# What the targets install, other than system packages, stays in here.
TOOLS = $(CURDIR)/target/tools
export PATH := $(TOOLS)/bin:$(PATH)
INSTALL = sh scripts/install-missing.sh

TEST_PACKAGES = g++ clang gfortran gdb gdbserver sqlite3 git python3-venv
HEAVY_PACKAGES = gdb-multiarch qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross slurm-wlm munge iproute2 \
	chromium stress-ng bindfs exfat-fuse exfatprogs fuse3 libacl1-dev
HEAVY_CRATES = pjdfstest@0.2.2 fsx@0.3.2
PYTEST = pytest==8.4.2
PYTHON_LINTERS = ruff==0.14.0 mypy==1.18.2

.PHONY: release demo test test-all lint bench

release:
	cargo build --release --locked

demo: release
	$(CAROLFI) -c confs/quicksort.conf -i 20 --logs logs/demo
	$(CAROLFI) report logs/demo -o stats/demo.html

test:
	@$(INSTALL) debian $(TEST_PACKAGES)
	@$(INSTALL) python "$(TOOLS)" $(PYTEST)
	cargo test --locked --no-fail-fast
	PATH="$(abspath $(dir $(CAROLFI))../debug):$$PATH" pytest -q python

# The tests that need root or heavy dependencies.
test-all:
	@$(INSTALL) debian $(TEST_PACKAGES) $(HEAVY_PACKAGES)
	@$(INSTALL) crates "$(TOOLS)" $(HEAVY_CRATES)
	cargo test --locked --no-fail-fast --test 'heavy_*' -- --ignored

lint:
	@$(INSTALL) debian python3-venv
	@$(INSTALL) python "$(TOOLS)" $(PYTEST) $(PYTHON_LINTERS)
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	ruff check --cache-dir target/ruff --line-length 120 benches python
	ruff format --cache-dir target/ruff --line-length 120 --check benches python
	mypy --cache-dir target/mypy --strict benches python

# Such as: make bench OPTIONS='--programs lzw --sites operand --zofi /opt/zofi/zofi'
bench: release
	@$(INSTALL) debian gdb python3
	python3 benches/campaigns.py --binary $(CAROLFI) $(OPTIONS)
