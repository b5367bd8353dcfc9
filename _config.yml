title: Spurious features, found and removed
author: the causalbook authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, outputs, recorded, "**.ipynb_checkpoints"]

execute:
  # Jupyter's own cache would miss edits to the package; the package caches its jobs itself.
  execute_notebooks: force
  timeout: -1

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

bibtex_bibfiles: [references.bib]

html:
  home_page_in_navbar: false

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx.ext.viewcode
    - sphinx-mathjax-offline
    - causalbook.chapter.site
  config:
    nb_execution_raise_on_error: true
    nb_merge_streams: true
    # Sphinx links an image that has a width to its full size.
    nb_render_image_options: {width: 100%}
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    bibtex_reference_style: author_year
    autodoc_member_order: bysource
    autodoc_typehints: none
    # As lists, names keep their trailing underscores, and may come in pairs.
    napoleon_use_param: false
    napoleon_custom_sections: [[Attributes, params_style]]
    copybutton_prompt_text: '>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    html_static_path: [_static]
