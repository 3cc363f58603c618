site_name: wilks
site_description: Which model do the data support, and can the p-value be trusted?
strict: true
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
            inherited_members: true
            filters: ["!^_", "!^of$"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Quick start: index.md
  - Guides:
      - regression.md
      - calibration.md
      - regions.md
      - counting.md
      - conditional-logit.md
      - custom-models.md
      - power.md
      - selection.md
      - scan.md
      - data.md
      - large-data.md
      - pictures.md
  - Reference:
      - api.md
      - command-line.md
      - methods.md
      - performance.md
      - papers.md
      - architecture.md
