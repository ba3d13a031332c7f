site_name: fastsparse
site_dir: build/site
use_directory_urls: false  # so that the site also works without a server
hooks: [make/site_hooks.py]

# A broken link or anchor, or a page that is missing below, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

nav:
  - Overview: README.md
  - Install: install.md
  - Tutorial: tutorial.md
  - How to:
      - troubleshooting.md
      - migration.md
      - memory.md
      - kernels.md
      - deployment.md
  - Reference:
      - pyg.md
      - cuda.md
      - performance.md
      - API reference: api.md
      - environment.md
  - Project:
      - architecture.md
      - contributing.md
      - CHANGELOG.md
