"""Each plot shows the numbers that it should, and users' labels stay text."""

import io
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn import plots

STATES = [r"$\bad$", "_b <i>", "a$ & b$"]
FIRST, SECOND, LAST = STATES
TIMES = np.linspace(0, 4, 9)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def fit():
    truth = sj.CTMC({FIRST: {SECOND: 0.4}, SECOND: {FIRST: 0.3, LAST: 0.2}}, initial=FIRST)
    return truth.fit(truth.sample(8, n=150, seed=1))


@pytest.fixture(scope="module")
def hidden():
    """Fitted to shuffled rows, some of them missed."""
    chain = sj.DTMC([[0.9, 0.1], [0.2, 0.8]], states=STATES[:2], initial=[0.5, 0.5])
    truth = sj.HMM(chain, sj.Normal([0, 3], 1))
    table = truth.sample(60, n=3, seed=2).to_frame().sample(frac=1, random_state=0)
    table.loc[table["time"] == 7, "y"] = np.nan
    return truth.fit(sj.Panel(table, "subject", "time", "y")), table


def rendered(ax):
    """The text that ends up in the picture."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture := io.StringIO(), format="svg")
    return " ".join(parsed(picture.getvalue()).texts)


def parsed(markup):
    parser = HTMLParser()
    parser.texts, parser.tags = [], set()
    parser.handle_data = parser.texts.append
    parser.handle_starttag = lambda tag, _: parser.tags.add(tag)
    parser.feed(markup)
    return parser


@pytest.mark.parametrize(
    "draw",
    [
        lambda fit, ax: plots.diagram(fit, level=0.9, ax=ax),
        lambda fit, ax: plots.occupancy(fit, TIMES, ax=ax),
        lambda fit, ax: plots.prevalence(fit, ax=ax),
        lambda fit, ax: plots.decoded(fit, ax=ax),
        lambda fit, ax: fit.occupancy(TIMES).plot(ax),
        lambda fit, ax: fit.mean_sojourn().plot(ax),
    ],
)
def test_labels_stay_text(draw, fit, ax):
    assert draw(fit, ax) is ax
    text = rendered(ax)
    assert all(state in text for state in STATES)


def test_html_is_escaped(fit):
    for shown in (fit, fit.summary(), fit.generator()):
        page = parsed(shown._repr_html_())
        assert "table" in page.tags
        assert "i" not in page.tags
        assert SECOND in "".join(page.texts)
        assert all(text.count("$") < 2 for text in page.texts)


def test_a_curve_and_its_band_are_in_order_of_time(fit, ax):
    found = fit.transition_matrix(TIMES[::-1])
    (line,) = found.plot(ax, from_=FIRST, to=LAST).lines
    assert_allclose(line.get_xydata(), np.column_stack([TIMES, found.value[::-1, 0, 2]]))
    outline = ax.collections[0].get_paths()[0].vertices
    at_end = outline[outline[:, 0] == 4, 1]
    assert (at_end.min(), at_end.max()) == (found.lower[0, 0, 2], found.upper[0, 0, 2])


def test_impossible_moves_are_left_out(fit, ax):
    found = fit.transition_matrix(TIMES)
    assert_allclose(found.lower[:, 2, 2], 1)
    assert len(found.plot(ax).lines) == 6


def test_estimates_share_their_rows_by_name(ax):
    for name, order in (("one", ["a", "b"]), ("two", ["b", "a"])):
        sj.Estimate.from_se([1, 2], [0.1, 0.1], axes={"state": order}).plot(ax, label=name)
    points = [line.get_xydata().round().tolist() for line in ax.lines]
    assert points == [[[1, 0], [2, 1]], [[1, 1], [2, 0]]]


def test_a_bar_may_miss_its_point_or_have_no_end(ax):
    sj.Estimate([1, 2], [1, 1], [1.5, 1], [3, np.inf]).plot(ax)
    assert [bar[:, 0].tolist() for bar in ax.collections[0].get_segments()] == [[1.5, 3], [1, 2]]
    assert [(arrow.xyann, arrow.xy) for arrow in ax.texts] == [((2, 1), (1, 1))]


def test_a_ratio_without_an_interval_does_not_stretch_the_axis(ax):
    ratios = sj.Estimate([2, 1e-9], [1, np.nan], [1, np.nan], [4, np.nan], name="hazard ratio")
    assert ratios.plot(ax).get_xlim()[0] > 0.5
    assert "1e-09, no interval" in rendered(ax)


def test_each_rate_stands_on_its_own_arrow(ax):
    chain = sj.CTMC({"a": {"b": 1, "c": 2}, "b": {"a": 3, "c": 4}})
    plots.diagram(chain, positions={"a": (0, 0), "b": (5, 0), "c": (0, 5)}, ax=ax)
    arrows, captions = ax.texts[3::2], ax.texts[4::2]
    ends = [(*arrow.xyann, *arrow.xy) for arrow in arrows]
    assert ends == [(0, 0, 1, 0), (0, 0, 0, 1), (1, 0, 0, 0), (1, 0, 0, 1)]
    assert [caption.get_text() for caption in captions] == ["1", "2", "3", "4"]
    middles = [(0.5, 0.125), (0, 0.5), (0.5, -0.125), (0.5, 0.5)]
    assert_allclose([caption.get_position() for caption in captions], middles)


def test_a_diagram_needs_no_values(ax):
    lam = sj.Rate("lam")
    plots.diagram(sj.CTMC({2: {1: 2 * lam}, 1: [0]}, covariates="~ load"), ax=ax)
    assert [text.get_text() for text in ax.texts if text.get_text()] == ["2", "1", "0", "2 lam"]


def test_occupancy_is_stacked(ax):
    plots.occupancy(sj.CTMC({0: {1: 0.5}}), [0, 2], initial=0, ax=ax)
    outline = ax.collections[1].get_paths()[0].vertices
    assert_allclose(np.unique(outline[outline[:, 0] == 2, 1]), [np.exp(-1), 1])


def test_prevalence_shows_its_table(fit, ax):
    table = fit.prevalence([0, 2, 5]).xs(SECOND, level="state")
    plots.prevalence(fit, [5, 0, 2], ax=ax)
    assert_allclose(ax.lines[1].get_ydata(), table["expected"])
    assert_allclose(ax.collections[1].get_offsets()[:, 1], table["observed"])


def test_decoded_colours_the_right_rows(hidden, ax):
    fit, table = hidden
    plots.decoded(fit, subject=2, ax=ax)
    own = table[(table["subject"] == 2) & (fit.model.viterbi(fit.data) == SECOND)]
    assert_allclose(ax.lines[2].get_xydata(), own.dropna().sort_values("time")[["time", "y"]])
    assert ax.lines[-1].get_xdata().tolist() == [7]


def test_residuals_keep_their_rows(hidden):
    fit, table = hidden
    table = table.assign(score=fit.residuals()["y"]).sort_values(["subject", "time"])
    qq, time, acf = (plots.residuals(fit, x, ax=Figure().subplots()) for x in ("qq", "time", "acf"))
    assert_allclose(qq.lines[-1].get_ydata(), np.sort(table["score"].dropna()))
    assert_allclose(np.column_stack(time.lines[-1].get_data()), table[["time", "score"]])
    centred = table["score"] - table["score"].mean()
    first = (centred * centred.groupby(table["subject"]).shift()).mean() / (centred**2).mean()
    assert acf.containers[-1].markerline.get_ydata()[0] == pytest.approx(first)


@pytest.mark.parametrize("show", ["mean", "bias", "rmse", "coverage"])
def test_convergence_shows_its_column(show, ax):
    study = sj.study(sj.progressive.TwoState(p=0.7, q=0.3), [200, 50], replications=5)
    plots.convergence(study, show, ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), study[["n", show]][::-1])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: fit.generator().plot(form=FIRST), "Did you mean 'from_'"),
        (lambda fit: fit.generator().plot(to="x"), "no 'to' label 'x'"),
        (lambda fit: fit.forecast(fit.data, 1).plot(), "row=, state="),
        (lambda fit: plots.occupancy(fit, 5), "two or more"),
        (lambda fit: plots.decoded(fit, subject="x"), "no subject 'x'"),
        (lambda fit: plots.decoded(fit.model), "Give the data"),
        (lambda fit: plots.residuals(fit, outcome="x"), "no outcome 'x'"),
        (lambda fit: plots.prevalence(fit.model), "takes a fit"),
        (lambda fit: plots.diagram(fit, positions={FIRST: (0, 0)}), "every state"),
        (lambda fit: plots.diagram(sj.CTMC(31)), "up to 30"),
        (lambda fit: plots.hazard_ratios(fit), "no covariates"),
        (lambda fit: plots.convergence(fit.params), "sojourn.study"),
    ],
)
def test_mistakes_are_explained(draw, message, fit):
    with pytest.raises((sj.DataError, sj.ModelError), match=message):
        draw(fit)


def test_without_matplotlib_the_error_says_what_to_install(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        fit.generator().plot()


def test_heavy_libraries_are_imported_late():
    code = "import sys, sojourn.cli, sojourn.plots; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "pandas", "scipy", "formulaic", "dask"} & set(modules)
