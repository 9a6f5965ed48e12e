site_name: bayeslin
theme:
  name: material
  font: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
markdown_extensions:
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Tutorial: index.md
  - examples.md
  - Coming from other tools: coming-from.md
  - The course material: course.md
  - Data:
      - formulas.md
      - files.md
      - scale.md
  - Models:
      - models/linear.md
      - models/logistic.md
      - models/generative.md
      - models/discriminants.md
      - models/naive-bayes.md
      - models/perceptron.md
      - models/counts.md
      - models/proportions.md
      - models/survival.md
      - models/cox.md
      - models/groups.md
      - models/visits.md
      - models/smooths.md
      - models/series.md
      - models/sparsity.md
  - priors.md
  - engines.md
  - errors.md
  - analysis.md
  - classical.md
  - effects.md
  - prediction.md
  - plots.md
  - pymc.md
  - command-line.md
  - file-format.md
  - upgrading.md
  - benchmarks.md
  - api.md
  - architecture.md
