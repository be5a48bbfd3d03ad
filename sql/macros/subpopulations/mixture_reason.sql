-- Why a group of cells has no mixture, or why a single component is inconclusive.
create macro internal.mixture_reason(model, cell_count, fewest_cells, is_normalized) as case
    when cell_count < fewest_cells then format('fewer than {} cells have a value', fewest_cells)
    when not is_normalized then 'the plate cannot be normalized'
    when model is null then 'all cells have the same value'
    when model.finding = 'too few cells'
        then format('{} cells are too few to rule out a second population', cell_count)
    when model.finding = 'too few values' then 'a second component needs six distinct values'
end
