title: Kernelbook
author: The Kernelbook authors
copyright: "2026"

repository:
  # The one place for the repository's URL. It feeds the Colab button and each chapter's set-up cell.
  url: ""
  branch: main

only_build_toc_files: true
exclude_patterns: [".*", ".*/**", "_raw"]
execute:
  execute_notebooks: "off"  # `kernelbook build` executes them, with papermill
launch_buttons:
  colab_url: https://colab.research.google.com
html:
  use_repository_button: true

sphinx:
  extra_extensions: [kernelbook.publish.without_thebe]
  recursive_update: true  # without it, html_theme_options below would drop the Colab button
  config:
    html_static_path: [book/_static]
    html_css_files: [kernelbook.css]
    html_js_files: [zoom.js]
    html_extra_path: [_raw]
    html_theme_options:
      navbar_persistent: []
    mathjax_path: mathjax/tex-chtml-full.js
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
