"""The Heterogeneity Browser: linked views of a screen's stored results, in a web page.

A request's query string is parsed as a `PageState`. SQL over a `Snapshot` of the results turns that
into a `Selection` of units (wells or replicate sets). Each view renders it as `Drawing`s,
and static/browser.js copies those into the Bokeh figures that figures.py creates.
"""
