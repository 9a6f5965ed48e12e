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
  - index.md
  - analysis.md
  - prediction.md
  - mle.md
  - examples.md
  - coming-from.md
  - course.md
  - Data:
      - formulas.md
      - files.md
      - scale.md
  - Models:
      - models/linear.md
      - models/logistic.md
      - models/counts.md
      - models/proportions.md
      - models/survival.md
      - models/groups.md
      - models/visits.md
      - models/series.md
      - models/smooths.md
      - models/sparsity.md
      - models/generative.md
      - models/discriminants.md
      - models/naive-bayes.md
      - models/perceptron.md
  - Reference:
      - effects.md
      - errors.md
      - plots.md
      - priors.md
      - engines.md
      - pymc.md
      - command-line.md
      - file-format.md
      - api.md
  - upgrading.md
  - benchmarks.md
  - architecture.md
