PYTHON ?= python3
VENV := .venv
# The ROS wheels exist for Linux on x86-64 alone.
ifeq ($(shell uname -sm),Linux x86_64)
EXTRAS := ros,demo,dev
else
EXTRAS := demo,dev
$(info The ROS wheels are for Linux on x86-64, so the demo cannot run here, and the tests leave ROS out.)
endif

.PHONY: demo test lint

demo: $(VENV)/installed
	$(VENV)/bin/cl_perception demo

test: $(VENV)/installed
	$(VENV)/bin/pytest

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/installed: pyproject.toml requirements.txt setup.py CMakeLists.txt $(wildcard msg/* srv/* action/* launch/*.py config/*)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
