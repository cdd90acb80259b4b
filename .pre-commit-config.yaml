# These use the tools in .venv, at the versions that CI uses. Run `make setup` first.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: lint
        name: types and import layers
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
        stages: [pre-push]
