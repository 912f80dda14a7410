TARGET = $(or $(CARGO_TARGET_DIR),target)
CAROLFI = $(TARGET)/release/carolfi
VENV = target/venv
INSTALL = sh scripts/install-missing.sh
# The package, unless its program is there. Runtimes often come from elsewhere.
unless_found = $(if $(shell command -v $(1) 2>/dev/null),,$(2))

TEST_PACKAGES = g++ clang libclang-rt-dev musl-tools gfortran gdb gdbserver sqlite3 xz-utils git python3-venv \
	libc++-dev libc++abi-dev libomp-dev lld binutils openmpi-bin libopenmpi-dev mpich libmpich-dev python3-numpy
HEAVY_PACKAGES = gdb-multiarch qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross slurm-wlm munge iproute2 \
	chromium stress-ng bindfs exfat-fuse exfatprogs fuse3 libacl1-dev e2fsprogs xfsprogs btrfs-progs dwz libc6-dbg \
	libleveldb-dev liblmdb-dev gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
	$(call unless_found,node,nodejs) $(call unless_found,go,golang-go) \
	$(call unless_found,javac,default-jdk-headless)
HEAVY_CRATES = pjdfstest@0.2.2 fsx@0.3.2
PYTHON_TESTS = pytest==8.4.2 atomicwrites==1.4.1
PYTHON_ARRAYS = numpy==2.4.6 pandas==3.1.2 ml_dtypes==0.7.0
PYTHON_LINTERS = ruff==0.14.0 mypy==1.18.2
FUZZ_SECONDS = 60
# Linting for it shows that nothing outside src/arch depends on this machine's architecture.
OTHER_ARCHITECTURE = aarch64-unknown-linux-gnu

.PHONY: release demo test test-all soak real-disks lint fuzz bench bench-others

release:
	cargo build --release --locked

demo: release
	$(CAROLFI) -c confs/quicksort.conf -i 20 --set size=500000 --logs logs/demo
	$(CAROLFI) report logs/demo -o stats/demo.html

test:
	@$(INSTALL) debian $(TEST_PACKAGES)
	@$(INSTALL) python $(VENV) $(PYTHON_TESTS) $(PYTHON_ARRAYS)
	cargo test --locked --no-fail-fast
	PATH="$(abspath $(dir $(CAROLFI))../debug):$$PATH" $(VENV)/bin/pytest -q python

# The tests that need root or heavy dependencies. One runs the crates as another user, so they go to /usr/local.
test-all:
	@$(INSTALL) debian $(TEST_PACKAGES) $(HEAVY_PACKAGES)
	@$(INSTALL) crates /usr/local $(HEAVY_CRATES)
	PATH="$$PATH:/usr/local/bin:/usr/sbin:/sbin" cargo test --locked --no-fail-fast -- --ignored

# Such as: make soak PROGRAMS=200 SEED=1 FRAGMENTS=files,threads MODES=on,audit CAROLFI=/opt/carolfi
soak: $(if $(filter file,$(origin CAROLFI)),release)
	@$(INSTALL) debian gdb
	@SOAK_CAROLFI='$(CAROLFI)' SOAK_PROGRAMS='$(or $(PROGRAMS),200)' SOAK_SEED='$(SEED)' SOAK_FRAGMENTS='$(FRAGMENTS)' \
	SOAK_MODES='$(MODES)' SOAK_SHRINK='$(SHRINK)' SOAK_JOBS='$(JOBS)' \
	SOAK_CAMPAIGNS='$(CAMPAIGNS)' cargo test --locked --test generated -- --ignored --nocapture

# The crash models against real file systems; needs root. Such as: make real-disks WORKLOADS=1000 SEED=300
real-disks:
	@$(INSTALL) debian e2fsprogs xfsprogs btrfs-progs
	PATH="$$PATH:/usr/sbin:/sbin" REAL_DISKS_WORKLOADS='$(or $(WORKLOADS),300)' REAL_DISKS_SEED='$(SEED)' \
	cargo test --locked --lib generated::real -- --ignored --nocapture --test-threads 5

lint: fuzz/Cargo.lock
	@$(INSTALL) debian python3-venv
	@$(INSTALL) python $(VENV) $(PYTHON_TESTS) $(PYTHON_LINTERS)
	@$(INSTALL) rust_target $(OTHER_ARCHITECTURE)
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --target $(OTHER_ARCHITECTURE) -- -D warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir $(TARGET) --no-default-features -- -D warnings
	$(VENV)/bin/ruff check benches python sample-code
	$(VENV)/bin/ruff format --check benches python sample-code
	$(VENV)/bin/mypy benches python/carolfi

# Such as: make fuzz FUZZ_SECONDS=600 FUZZ_TARGETS='dwarf records'
fuzz: fuzz/Cargo.lock
	@$(INSTALL) debian g++ clang gfortran gdb
	@mkdir -p target/tools/bin && $(INSTALL) crates target/tools cargo-fuzz@0.13.2
	PATH="$(abspath target/tools/bin):$$PATH" fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzz/Cargo.lock: Cargo.lock
	cp $< $@

# Such as: make bench OPTIONS='--programs lzw debian --sites operand --zofi /opt/zofi/zofi'
bench: release
	@$(INSTALL) debian gdb python3 python3-numpy gzip bzip2 xz-utils sqlite3 openmpi-bin libopenmpi-dev
	python3 benches/campaigns.py --binary $(CAROLFI) $(OPTIONS)

bench-others: release
	@$(INSTALL) debian g++ gdb gdbserver sqlite3 python3-venv
	@$(INSTALL) python $(VENV) $(PYTHON_TESTS) $(PYTHON_ARRAYS)
	benches/gdb-overhead.sh $(CAROLFI)
	benches/endurance.sh $(CAROLFI)
	python3 benches/debug_info.py --binary $(CAROLFI)
	python3 benches/replay.py $(CAROLFI)
	python3 benches/sweep.py $(CAROLFI)
	python3 benches/balance.py $(CAROLFI)
	$(VENV)/bin/python benches/windows.py $(CAROLFI)
	$(VENV)/bin/python benches/results.py $(CAROLFI)
	python3 benches/comparisons.py $(CAROLFI)
	$(VENV)/bin/python benches/powercut.py $(CAROLFI)
