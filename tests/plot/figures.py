def assert_fits(figure):
    """No text leaves the figure, and the labels leave room for every picture."""
    figure.canvas.draw()
    (left, low), (right, high) = figure.get_tightbbox().get_points()
    width, height = figure.get_size_inches()
    assert min(left, low, width - right, height - high) > -0.05
    for ax in figure.axes:
        if ax.get_label() != "<colorbar>":
            assert min(ax.bbox.size) > 1.2 * figure.dpi
