monitor_sources += files('adviser.c', 'census.c', 'flow.c', 'missing.c', 'recipe.c', 'sizing.c', 'wording.c')
