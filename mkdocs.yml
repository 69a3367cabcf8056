site_name: Stridewise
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
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            inherited_members: false
            merge_init_into_class: true
            show_bases: false
            show_source: false
            separate_signature: true
markdown_extensions:
  - tables
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - Start here: index.md
  - tutorial.md
  - Guides:
      - accel.md
      - images.md
      - files.md
      - frameworks.md
      - tensorflow.md
      - graph.md
      - porting.md
  - Reference:
      - ops.md
      - performance.md
      - support.md
      - glossary.md
  - API:
      - api/numpy.md
      - api/ndimage.md
      - api/accel.md
      - api/dask.md
      - api/torch.md
      - api/jax.md
      - api/tensorflow.md
      - api/keras.md
      - api/raw_ops.md
      - api/graph.md
  - Inside:
      - architecture.md
      - extending.md
