site_name: qc_keras
site_dir: build/site
strict: true
hooks: [tools/site_pages.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      execute: true
      allow_errors: false
      cache: false
  - mkdocstrings:
      handlers:
        python:
          options:
            members: false
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
nav:
  - index.md
  - Tutorials:
      - tutorials/iris-to-device.ipynb
      - tutorials/feature-maps.ipynb
      - tutorials/quantum-data.ipynb
  - Guide:
      - keras.md
      - estimator.md
      - command-line.md
      - tables.md
      - compare.md
      - plots.md
      - custom-circuits.md
      - quantum-data.md
      - engines.md
      - noise.md
      - hardware.md
      - from-tfq.md
  - Figures:
      - accuracy.md
      - results.md
      - performance.md
      - paper.md
  - Project:
      - reference.md
      - architecture.md
      - changelog.md
