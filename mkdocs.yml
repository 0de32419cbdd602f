site_name: Cascade NB
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another site.
exclude_docs: recordings/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guide:
      - guide/installing.md
      - guide/first-loop.md
      - guide/hosted-models.md
      - guide/analysing-data.md
      - guide/labelling.md
      - guide/certified-cascade.md
      - guide/agents-in-agents.md
      - guide/nightly-job.md
      - guide/sharing.md
      - guide/your-own-model.md
      - guide/teaching.md
      - guide/coming-from.md
  - Reference:
      - reference/magic.md
      - reference/view.md
      - reference/models.md
      - reference/embedded.md
      - reference/custom-models.md
      - reference/files.md
      - reference/cascade.md
      - reference/tools.md
      - reference/data.md
      - reference/data-sources.md
      - reference/python.md
      - reference/mcp.md
      - reference/documents.md
      - reference/pools.md
      - reference/limits.md
      - reference/replay.md
      - reference/many-rows.md
      - reference/evaluate.md
      - reference/certified.md
      - reference/api.md
      - reference/saved-runs.md
      - reference/workflow.md
      - reference/events.md
      - reference/errors.md
      - reference/testing.md
      - reference/performance.md
      - reference/cascade-benchmark.md
  - Project:
      - upgrading.md
      - architecture.md
