site_name: irl-opt
site_description: Inverse reinforcement learning by linear programming
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_", "!^outputs$"]
markdown_extensions:
  - toc: {toc_depth: 3}
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Start here: index.md
  - From a policy:
      - The formulation: formulation.md
      - Prior knowledge: constraints.md
      - The exact check: checking.md
  - From demonstrations:
      - Partial and imperfect demonstrations: demonstrations.md
      - Apprenticeship learning: apprenticeship.md
  - From a noisy log:
      - Decision logs: logs.md
  - From a simulator:
      - Simulators and trajectories: simulators.md
  - Decisions:
      - From a reward to a decision: decisions.md
      - Planning under constraints: forward.md
  - Solvers and pipelines:
      - Solvers: solvers.md
      - Very large models: large.md
      - Embedding: embedding.md
      - Saving and loading results: archives.md
      - The command line: commands.md
  - Building a model:
      - Models from functions: functions.md
      - Files: files.md
      - Arrays and Gymnasium: arrays.md
      - Horizons, averages and networks: models.md
      - Episodes and long-run averages: time.md
  - Reference:
      - Options, results and errors: conventions.md
      - Limits: limits.md
      - API: api.md
      - Benchmark: benchmark.md
      - Changelog: changelog.md
  - Contributing:
      - Adding a solver: plugins.md
      - Architecture: architecture.md
extra_css:
  - style.css
