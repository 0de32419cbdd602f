site_name: Cascade NB
site_description: LLM tool loops in Jupyter, within a budget
site_dir: build/site
theme:
  name: material
  font: false # The fonts would be loaded from another site.
  icon:
    logo: material/sync
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}
  features: [content.code.copy, navigation.footer, navigation.sections]
extra:
  # The offline plugin loads a script from another site, unless one here is named iframe-worker.
  polyfills: [assets/iframe-worker.js, assets/search.js]
extra_css: [assets/site.css]
extra_javascript: [assets/tables.js]
plugins:
  - offline
  - search:
      # Words keep their % and @, so that %%cascade and @tool can be found. For flags, see search.js.
      separator: '[\s\-.,;:=?!*|()\[\]{}"`/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            heading_level: 3
            line_length: 80
            members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
      # IPython's lexer knows that the question under %%cascade is not Python.
      extend_pygments_lang: [{name: python, lang: ipython3}]
  - pymdownx.superfences
  - toc: {permalink: true}
exclude_docs: recordings/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Start:
      - guide/installing.md
      - guide/first-loop.md
      - guide/hosted-models.md
      - guide/coming-from.md
  - Guides:
      - guide/analysing-data.md
      - guide/labelling.md
      - guide/certified-cascade.md
      - guide/extracting.md
      - guide/testing-an-agent.md
      - guide/agents-in-agents.md
      - guide/nightly-job.md
      - guide/sharing.md
      - guide/your-own-model.md
      - guide/teaching.md
  - Reference:
      - In a notebook:
          - reference/magic.md
          - reference/view.md
      - In Python:
          - reference/names.md
          - reference/api.md
          - reference/saved-runs.md
          - reference/events.md
      - Models:
          - reference/models.md
          - reference/embedded.md
          - reference/custom-models.md
          - reference/files.md
          - reference/cascade.md
      - Tools:
          - reference/tools.md
          - reference/data.md
          - reference/data-sources.md
          - reference/python.md
          - reference/mcp.md
          - reference/reading-documents.md
          - reference/documents.md
          - reference/pools.md
      - Money:
          - reference/limits.md
          - reference/spend.md
          - reference/replay.md
      - Tables and scores:
          - reference/many-rows.md
          - reference/evaluate.md
          - reference/testing.md
          - reference/estimate.md
          - reference/certified.md
      - Measurements:
          - reference/performance.md
          - reference/cascade-benchmark.md
  - Project:
      - upgrading.md
      - architecture.md
