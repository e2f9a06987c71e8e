site_name: jaxrl_fa
strict: true
use_directory_urls: false  # so that the site also opens from disk
exclude_docs: |
  /hooks.py
  __pycache__
hooks: [docs/hooks.py]
extra_css: [style.css]
validation:
  anchors: warn
  omitted_files: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warnings: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            unwrap_annotated: true

# docs/hooks.py adds the reference, and the pages that are at the repository's root.
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Run experiments:
          [sweeps.md, grids.md, studies.md, presets.md, saving.md, agents.md, clusters.md, accelerators.md]
      - Read results: [statistics.md, plots.md, loggers.md]
      - Choose a task: [environments.md, gymnasium.md, packages.md, logged_data.md, log_files.md]
      - Bring your own:
          - own_loop.md
          - own_rule.md
          - own_environment.md
          - own_approximator.md
          - own_step_rule.md
          - own_exploration.md
          - own_target.md
          - memory.md
  - Algorithms:
      - algorithms.md
      - approximators.md
      - step_sizes.md
      - Prediction:
          - algorithms/td0.md
          - algorithms/n_step_td.md
          - algorithms/monte_carlo.md
          - algorithms/lambda_return.md
          - algorithms/td_lambda.md
          - algorithms/true_online_td.md
          - algorithms/swift_td.md
          - algorithms/gradient_td.md
          - algorithms/emphatic_td.md
          - algorithms/lstd.md
          - algorithms/replay_td.md
          - horde.md
      - Control:
          - algorithms/sarsa.md
          - algorithms/expected_sarsa.md
          - algorithms/q_learning.md
          - algorithms/n_step_sarsa.md
          - algorithms/sarsa_lambda.md
          - algorithms/true_online_sarsa.md
          - algorithms/q_lambda.md
          - algorithms/differential_sarsa.md
          - algorithms/lspi.md
          - algorithms/fitted_q.md
      - Deep control:
          - algorithms/dqn.md
          - deep.md
          - algorithms/rainbow.md
          - algorithms/munchausen.md
          - algorithms/pqn.md
          - algorithms/recurrent_pqn.md
          - algorithms/stream_q.md
          - algorithms/qrc.md
  - Evidence: [gallery.md, performance.md]
  - Project: [changelog.md, contributing.md, architecture.md]
