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
  - Tutorial: index.md
  - The linear program:
      - The formulation: formulation.md
      - Partial and imperfect demonstrations: demonstrations.md
      - The exact check: checking.md
      - Solvers: solvers.md
      - Very large models: large.md
      - Prior knowledge: constraints.md
      - Predicting and deciding: decisions.md
      - Embedding: embedding.md
      - Planning under constraints: forward.md
  - Other methods:
      - Simulators and trajectories: simulators.md
      - Apprenticeship learning: apprenticeship.md
      - Decision logs: logs.md
      - Horizons, averages and networks: models.md
  - Reference:
      - Episodes and long-run averages: time.md
      - Files: files.md
      - Models from functions: functions.md
      - Arrays and Gymnasium: arrays.md
      - The command line: commands.md
      - Options, results and errors: conventions.md
      - Saving and loading results: archives.md
      - Limits: limits.md
      - API: api.md
      - Benchmark: benchmark.md
      - Changelog: changelog.md
  - Contributing:
      - Adding a solver: plugins.md
      - Architecture: architecture.md
extra_css:
  - style.css
