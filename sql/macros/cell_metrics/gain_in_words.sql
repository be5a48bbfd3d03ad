-- Text that states whether a test found a gain, or why it was not run.
create macro internal.gain_in_words(is_found, p_value, why_untested) as case
    when p_value is null then 'no gain is claimed (' || why_untested || ')'
    when not is_found then 'no gain beyond chance'
    when p_value < 0.001 then 'a gain (p < 0.001)'
    else printf('a gain (p = %.3f)', p_value)
end
