"""Figures inside a page."""

from bs4 import BeautifulSoup

from fcl_ext._common.figures import Figure
from fcl_ext._common.svg import to_svg


def test_two_figures_share_a_page_whatever_their_text():
    figure = Figure()
    axes = figure.subplots()
    axes.plot([0, 1 / 3], [0, 1], "o-")
    axes.set_title('<g id="x"> & \x07bell')
    page = BeautifulSoup(to_svg(figure, "a") + to_svg(figure, "b"), "html.parser")
    ids = [element["id"] for element in page.select("[id]")]
    assert len(page.select("svg")) == 2
    assert len(ids) == len(set(ids))
    assert {use["xlink:href"][1:] for use in page.select("use")} <= set(ids)
    assert page.find_all("text")[-1].string == '<g id="x"> & bell'
