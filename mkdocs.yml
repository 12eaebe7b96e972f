site_name: nearfield
site_dir: build/manual
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_options: { warnings: false }
            filters: ["!^_"]
nav:
  - Start: index.md
  - Tutorials:
      - tutorials/spconv.md
      - tutorials/network.md
      - tutorials/atoms.md
      - tutorials/change.md
  - How-to guides:
      - how-to/install.md
      - how-to/models.md
      - how-to/frameworks.md
      - how-to/deployment.md
      - how-to/surveys.md
      - how-to/cpp.md
      - how-to/sycl.md
  - Reference:
      - reference/python.md
      - reference/search.md
      - reference/convolution.md
      - reference/sparse-voxels.md
      - reference/voxels.md
      - reference/segments.md
      - reference/indexing.md
      - reference/features.md
      - reference/m3c2.md
      - reference/files.md
      - reference/cli.md
      - reference/drop-ins.md
      - reference/limits.md
      - reference/api.md
  - Speed:
      - performance.md
      - sparse-voxels-speed.md
  - Internals:
      - internals/architecture.md
      - internals/cpu-kernels.md
      - internals/gpu-kernels.md
      - internals/sycl.md
