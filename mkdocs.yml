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
  - index.md
  - Python: python.md
  - Ops: [search.md, convolution.md, sparse-voxels.md, indexing.md, segments.md, voxels.md, features.md]
  - Surveys: [files.md, cli.md]
  - Other libraries: [models.md, migrating.md, frameworks.md, deployment.md]
  - C++ and SYCL: [cpp.md, sycl.md]
  - Reference: [api.md, limits.md, performance.md, sparse-voxels-speed.md]
  - Internals: [architecture.md, cpu-kernels.md, gpu-kernels.md]
