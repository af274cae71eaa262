"""Reading tables as people save them: `grids` of cells, their `layout`, then `dates` and `numbers`."""
