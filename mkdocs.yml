site_name: gym-mc
site_description: Monte Carlo reinforcement learning and bandits for Gymnasium, with exact answers
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            heading_level: 3
            members_order: source
            show_root_full_path: false
            show_root_heading: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Quick start: index.md
  - Environments:
      - Blackjack: blackjack.md
      - The bandit: bandit.md
      - Exact answers: exact.md
  - Agents:
      - Using an agent: using.md
      - Choosing an agent: agents.md
      - Bandit agents: bandit-agents.md
      - Saving: saving.md
      - Stable-Baselines3: sb3.md
      - Your own environment or agent: extending.md
  - Tools:
      - Evaluating logs: logs.md
      - Comparing agents: comparing.md
      - Plots and figures: figures.md
      - The command: command.md
  - Reference:
      - Benchmarks: benchmarks.md
      - Limits: limits.md
      - Architecture: architecture.md
      - API: api.md
