-- S/B: the mean of the signal control's list a over the mean of the background's list b.
create macro signal_to_background(a, b) as finite(internal.finite_mean(a) / internal.finite_mean(b))
