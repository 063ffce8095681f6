"""How a site's pages relate: their paths, sections, learned groups and categories."""
