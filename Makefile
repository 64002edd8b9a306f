PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, every command that a test or a benchmark starts is compiled afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup test test-browser test-containers test-systemd test-clients test-slurm test-platforms test-providers test-upgrade faults lint demo reference peers bench
.PHONY: test-systemd-personal test-systemd-shared test-systemd-cgroups

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Most tests wait for real processes, so more workers than cores still saves time.
test: setup
	$(BIN)/pytest --numprocesses 4 --dist worksteal --ignore tests/browser

# The dashboard in Debian's chromium under axe-core, and a real Prometheus. Needs npm and micromamba.
test-browser: setup .venv-axe/ready .venv-prometheus/ready
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/browser

.venv-axe/ready:
	npm install --silent --no-save --ignore-scripts --prefix $(@D) axe-core@4.14.1
	touch $@

.venv-prometheus/ready:
	test -d $(@D) || micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) \
		--override-channels --channel conda-forge prometheus=2.34.0
	touch $@

# The quick start and the agent's tests on conda-forge's Pythons, which lack several of Linux's
# calls. Needs micromamba. PYTHONS=3.12 chooses among them.
PYTHONS ?= 3.11 3.12 3.13 3.14
test-platforms: $(PYTHONS:%=.venv-conda-%/ready)
	set -e; for each in $(^D); do \
		$$each/bin/pytest --numprocesses 2 tests/agent tests/test_manual.py::test_the_readme; \
	done

.venv-conda-%/ready: pyproject.toml constraints.txt
	test -d $(@D) || micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) \
		--override-channels --channel conda-forge python=$* pip
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable . \
		pytest pytest-timeout pytest-xdist mpi4py mpich
	touch $@

# Release 0.1, from git's history, is upgraded to this checkout with jobs running.
test-upgrade: setup
	$(BIN)/pytest --numprocesses 2 tests/upgrade/rolling.py

# Containers under conda-forge's Apptainer too. Needs root, micromamba, and Debian's podman, crun,
# catatonit, uidmap and busybox-static.
test-containers: setup
	test -d .venv-apptainer || micromamba create --quiet --yes --prefix $(CURDIR)/.venv-apptainer \
		--override-channels --channel conda-forge apptainer
	$(BIN)/pytest tests/containers

# The fault simulation, for many more seeds than the tests run.
faults: setup
	$(BIN)/python -m tests.faults.simulation --seeds 10000

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/pipeline/demo.sh

# Real workflow tools and MPI launchers. Needs root, a C compiler and Debian's libopenmpi-dev.
# ONLY='submitit or dask' chooses among them; LARGE= spares installing the larger ones.
LARGE ?= .venv-clients/large
test-clients: setup .venv-clients/ready $(LARGE)
	CLIENTS_BIN=$(CURDIR)/.venv-clients/bin tests/peers/loopback-only.sh \
		$(BIN)/pytest --numprocesses 2 -k '$(ONLY)' tests/clients

# The cases of Slurm's commands, on a real Slurm. Needs root, a C compiler and Debian's slurm-wlm,
# slurmdbd, munge, mariadb-server, libopenmpi-dev and libpmix-dev. ONLY= chooses among them.
test-slurm: setup
	AGAINST_SLURM=1 tests/peers/loopback-only.sh $(BIN)/pytest -k '$(ONLY)' tests/compat/slurm

.venv-clients/ready: tests/clients/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install --quiet --requirement $<
	touch $@

.venv-clients/large: tests/clients/requirements-large.txt .venv-clients/ready
	.venv-clients/bin/pip install --quiet --requirement tests/clients/requirements.txt --requirement $<
	touch $@

# Providers on a real Slurm and a real Ray. Needs root and Debian's slurm-wlm and munge.
test-providers: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	tests/peers/loopback-only.sh $(BIN)/pytest tests/providers/real_peers.py

# `headway service install` under a real systemd, in a QEMU guest that sees this machine's files.
# Needs root, a C compiler and Debian's qemu-system-x86, cpio, systemd, dbus and libpam-systemd.
# Each part boots a guest of its own, and takes minutes.
test-systemd: test-systemd-personal test-systemd-shared test-systemd-cgroups

test-systemd-personal: setup
	tests/systemd/guest.sh $(BIN)/headway tests/systemd/inside.sh

# A shared cluster checks every file of its installation, so it gets a small one.
test-systemd-shared: setup
	rm -rf .guest/installed
	$(BIN)/python -m tests.installing $(CURDIR)/.guest/installed
	tests/systemd/guest.sh .guest/installed/bin/headway tests/systemd/shared.sh

test-systemd-cgroups: setup
	tests/systemd/guest.sh $(BIN)/headway tests/systemd/cgroups.sh

# Every figure of the reference simulator on the traces in ../shared. Takes about ten minutes.
reference: setup
	$(BIN)/python benchmarks/replay.py --exact

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet hyperqueue==0.27.0 \
		distributed==2026.11.0 parsl==2026.10.26 submitit==1.5.4

bench: setup
	@$(BIN)/python benchmarks/table.py
