-- The column `index_name` (such as qe or nnrm) of `of_well`, a row of analysis_wells.
create macro internal.index_named(index_name, of_well) as case lower(index_name)
    when 'qe' then of_well.qe
    when 'nnrm' then of_well.nnrm
    when 'pct_outliers' then of_well.pct_outliers
    when 'pct_active' then of_well.pct_active
    when 'mean' then of_well.mean
    when 'median' then of_well.median
    when 'sd' then of_well.sd
    else error(
        concat('no index is named "', index_name, '". ')
        || 'Choose qe, nnrm, pct_outliers, pct_active, mean, median or sd.'
    )
end
