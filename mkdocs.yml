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
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Tutorial: index.md
  - The linear program:
      - The formulation: formulation.md
      - The exact check: checking.md
      - Solvers: solvers.md
      - Very large models: large.md
      - Prior knowledge: constraints.md
      - Embedding: embedding.md
      - Planning under constraints: forward.md
  - Other methods:
      - Simulators and trajectories: simulators.md
      - Apprenticeship learning: apprenticeship.md
      - Decision logs: logs.md
  - Reference:
      - Files: files.md
      - Arrays and Gymnasium: arrays.md
      - The command line: commands.md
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
