monitor_sources += files('advice/recipe.c', 'advice/wording.c', 'part.c')
