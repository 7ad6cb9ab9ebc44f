site_name: softhull
site_description: Fast, exact support vector machines with a certificate of optimality
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

extra_css: [wide.css]  # for lines of 100 characters
hooks: [tools/site_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # The estimators' docstrings are put together on import.
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            inherited_members: true

nav:
  - Start:
      - index.md
      - install.md
      - tutorial.md
      - gallery.md
  - Guides:
      - choosing.md
      - automatic.md
      - search.md
      - studies.md
      - explaining.md
      - classes.md
      - linear.md
      - reduced.md
      - quantiles.md
      - certificate.md
      - geometry.md
      - formats.md
      - commands.md
      - scaling.md
      - scikit-learn.md
      - libsvm.md
  - Reference:
      - reference.md
      - api.md
      - tables.md
      - performance.md
      - changelog.md
  - Inside:
      - algorithm.md
      - architecture.md
      - file-format.md
      - contributing.md
