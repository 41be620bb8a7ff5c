site_name: gym-mc
site_description: Monte Carlo reinforcement learning and bandits for Gymnasium, with exact answers
theme:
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
  - Tutorials:
      - Monte Carlo on Blackjack: tutorials/first-steps.md
      - From step to the exact answer: tutorials/your-environment.md
      - From a log to a decision: tutorials/log-to-decision.md
  - Environments:
      - Your own environment: own-environment.md
      - Blackjack: blackjack.md
      - Casino Blackjack: casino.md
      - The textbook's tasks: textbook-tasks.md
      - Bandits: bandit.md
      - Exact answers: exact.md
  - Agents:
      - Using an agent: using.md
      - Choosing an agent: agents.md
      - Prediction: prediction.md
      - Standard errors: standard-errors.md
      - Temporal differences: temporal-difference.md
      - Tree search: planning.md
      - Policy gradient: policy-gradient.md
      - Saving: saving.md
      - Stable-Baselines3: sb3.md
      - Your own agent: extending.md
  - Bandits and logs:
      - Bandit agents: bandit-agents.md
      - Live bandits: live-bandits.md
      - Bandits with features: linear-bandits.md
      - Serve, log and switch: serving-example.md
      - Deciding from logs: logs.md
      - Reading logs: reading-logs.md
  - Tools:
      - Comparing agents: comparing.md
      - Plots: plots.md
      - The book's figures: figures.md
      - The command: command.md
  - Reference:
      - Benchmarks: benchmarks.md
      - Limits: limits.md
      - Architecture: architecture.md
      - API: api.md
