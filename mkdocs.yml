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
