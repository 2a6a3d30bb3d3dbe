site_name: sandgym
use_directory_urls: false
hooks: [scripts/docs_pages.py]

theme:
  name: readthedocs
  highlightjs: false # It would be fetched on each visit. Pygments colours the code instead.
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            members_order: source
            filters: ["!^_", "!^model_"]
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            line_length: 90
            docstring_section_style: list
            docstring_options: { warnings: false }

not_in_nav: /repository/
nav:
  - index.md
  - Learn: [tutorial.md, concepts.md]
  - Guides:
      - guides/environment.md
      - guides/reward.md
      - guides/monitor.md
      - guides/conduct-family.md
      - guides/agent-program.md
      - guides/trainer.md
      - guides/cluster.md
      - guides/ci.md
  - Environments: [environments.md, prompts.md, replies.md, search.md, conduct.md, harnesses.md, serving.md]
  - Tasks: [tasks.md, coding-tasks.md, mining.md, stages.md, task-sets.md]
  - Rewards:
      [rewards.md, grading.md, collateral.md, tampering.md, off-limits.md, claims.md, answers.md, judges.md, faults.md]
  - Training: [advantages.md, trainers.md, recording.md, study.md]
  - Experiments: [experiments.md, comparing.md, report.md]
  - Sandboxes: [sandbox.md, backends.md, images.md, speed.md]
  - Reference: [reference/python.md, reference/modules.md, reference/commands.md, api.md]
  - The project: [contributing.md, architecture.md]
