"""The plots of well scores, hits, dose responses and shape classes, by documented name."""

from hetdb.display.plots import dose_response, hits, shapes, targets
from hetdb.display.plots.style import PlotFunction

PLOTS: dict[str, PlotFunction] = {
    "scores": hits.draw_scores,
    "treatments": hits.draw_treatments,
    "hits": hits.draw_hits,
    "hit_distributions": hits.draw_hit_distributions,
    "targets": targets.draw_targets,
    "dose_response": dose_response.draw_dose_response,
    "dose_distributions": dose_response.draw_dose_distributions,
    "shape_classes": shapes.draw_shape_classes,
    "shape_confusion": shapes.draw_shape_confusion,
    "distribution_matrix": shapes.draw_distribution_matrix,
}
