from contextlib import closing

import numpy as np
import pytest

from glove_stream.config import Training
from glove_stream.errors import DivergedError
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells, pair_keys
from glove_stream.training import kernels, tile_kernels, tiles
from glove_stream.training.kernels import BIAS, BIAS_SUM, VECTOR_SUM
from glove_stream.training.model import LEAST_X_MAX, Model, Progress

ROWS = 64


def random_model(dim, rng):
    model = Model(dim, Progress("space"))
    model.grow(ROWS, seed=0)
    for side in (model.words, model.contexts):
        side[:, :dim] = rng.normal(0, 0.3, (len(side), dim))
        side[:, model.layout.width + BIAS] = rng.normal(0, 0.3, len(side))
    return model


def as_pairs(first, second, counts):
    return np.array(list(zip(first, second, counts, strict=True)), tile_kernels.PAIR)


def level_of(count):
    return np.abs(tile_kernels.LOG_COUNTS - np.log(count)).argmin()


def weights_of(settings):
    return tiles.weights_by_level(LEAST_X_MAX, settings.alpha)


def seen_table(pairs):
    seen = np.zeros(kernels.SEEN_REGIONS * 1024, np.int64)
    kernels.mark_seen(seen, pairs)
    return seen


def run_tile(model, cells, settings, seen, *, flipped=False, seed=1):
    """Train on tile (1, 2) alone."""
    groups = model.layout.groups
    tile, sums = groups + 2, np.zeros((groups * groups, 2))
    starts = len(cells) * (np.arange(groups * groups + 1) > tile)
    kernels.train_tiles(
        *(*model.records, model.layout),
        *(tiles.make_step(settings, model.dim, 1.0, 0), cells, weights_of(settings), starts),
        *(
            flipped,
            np.full(groups * groups, seed),
            seen,
            sums,
            np.array([tile]),
            *kernels.scratch(),
        ),
    )
    return sums[tile]


def twin_batch(visits, settings, dim, width):
    """Some visits (w, c, u, count) in float64, in place on whole rows. `u` is None if it is seen.

    All errors are worked out before any row moves.
    """
    rate, bias, steps = settings.learning_rate, width + BIAS, []
    for w, c, u, count in visits:
        weight = max(settings.sample_floor, min(1, (count / LEAST_X_MAX) ** settings.alpha))
        error = weight * (w[:dim] @ c[:dim] + w[bias] + c[bias] - np.log(count))
        own = [(w, [(error, c)], weight), (c, [(error, w)], weight)]
        if u is not None:
            score = w[:dim] @ u[:dim] + w[bias] + u[bias]
            own[0][1].append((excess := settings.unseen_weight / (1 + np.exp(-score - 2)), u))
            own.append((u, [(excess, w)], 0))
        pushes = [sum((rate * g) ** 2 * (v[:dim] @ v[:dim]) for g, v in step[1]) for step in own]
        steps.append((own, pushes))
    for own, pushes in steps:
        pulls = [sum(g * v[:dim] for g, v in terms) for _, terms, _ in own]
        for (row, terms, decay), push, pull in zip(own, pushes, pulls, strict=True):
            row[width + VECTOR_SUM] += 4 * push / dim
            own_rate = rate / np.sqrt(row[width + VECTOR_SUM])
            row[:dim] = (1 - settings.l2 * decay * own_rate) * row[:dim] - own_rate * pull
            gradient = sum(g for g, _ in terms)
            row[bias] -= 0.5 * gradient / np.sqrt(row[width + BIAS_SUM])
            row[width + BIAS_SUM] += gradient**2


@pytest.mark.parametrize("dim", [1, 8, 13, 100])
@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize(
    "settings",
    [Training(sample_floor=0), Training(sample_floor=0, unseen_weight=0, l2=0)],
    ids=["default", "paper"],
)
def test_the_kernel_matches_a_float64_twin(dim, flipped, settings):
    rng = np.random.default_rng(dim)
    model = random_model(dim, rng)
    groups, width = model.layout.groups, model.layout.width
    places = rng.permutation(64)[:30]
    first, second = places // 8 * groups + 1, places % 8 * groups + 2
    counts = np.exp(rng.normal(1, 2, len(places)).round(0) + rng.integers(64, size=30) / 64)
    pairs = as_pairs(first, second, counts)
    cells = np.empty(len(pairs), tile_kernels.CELL)
    cursors = np.zeros(groups * groups, np.int64)
    tile_kernels.scatter(pairs, np.zeros(ROWS, bool), 3, weights_of(settings), cursors, cells)
    words, contexts = model.words.astype(float), model.contexts.astype(float)

    run_tile(model, cells, settings, seen_table(pairs), flipped=flipped, seed=7)

    if flipped:
        first, second = second, first
    stored, unseen, visits = set(zip(first, second, strict=True)), 0, []
    for i, j, other, count in zip(first, second, np.roll(second, -7), counts, strict=True):
        is_unseen = settings.unseen_weight and (i, other) not in stored
        unseen += is_unseen
        u = contexts[model.slots(other)] if is_unseen else None
        visits.append((words[model.slots(i)], contexts[model.slots(j)], u, count))
    for start in range(0, len(visits), kernels.BATCH):
        twin_batch(visits[start : start + kernels.BATCH], settings, dim, width)
    assert bool(unseen) == bool(settings.unseen_weight)
    np.testing.assert_allclose(model.words, words, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(model.contexts, contexts, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("unseen_weight", [0, 2])
def test_a_step_follows_the_numerical_gradient_of_the_loss(unseen_weight):
    dim, count = 10, np.e
    settings = Training(learning_rate=0.01, l2=0, unseen_weight=unseen_weight, sample_floor=0.3)
    model = random_model(dim, np.random.default_rng(0))
    columns, weight = [*range(dim), model.layout.width + BIAS], (count / 10) ** 0.75

    def parameters():
        w, c, u = model.slots(np.array([1, 2, 2 + model.layout.groups]))
        return np.array([model.words[w], model.contexts[c], model.contexts[u]], float)[:, columns]

    def glove_loss(p):
        return weight / 2 * (p[0, :-1] @ p[1, :-1] + p[0, -1] + p[1, -1] - np.log(count)) ** 2

    def loss(p):
        score = p[0, :-1] @ p[2, :-1] + p[0, -1] + p[2, -1]
        return glove_loss(p) + unseen_weight * np.logaddexp(0, score + 2)

    before = parameters()
    nudges = 1e-6 * np.eye(before.size).reshape(-1, *before.shape)
    gradient = np.reshape([(loss(before + d) - loss(before - d)) / 2e-6 for d in nudges], (3, -1))
    # The second cell is too light to be visited. It only lends its column.
    cells = np.array([(0, 0, level_of(count)), (1, 1, 0)], tile_kernels.CELL)
    doubled_loss, visits = run_tile(model, cells, settings, seen_table(as_pairs([1], [2], [1])))
    rates = [*[settings.learning_rate] * dim, 0.5]
    np.testing.assert_allclose((before - parameters()) / rates, gradient, rtol=3e-4, atol=1e-4)
    assert (doubled_loss / 2, visits) == pytest.approx((glove_loss(before), 1), rel=1e-4)


def test_light_cells_are_visited_in_proportion_to_their_weight():
    model = random_model(4, np.random.default_rng(0))
    light, heavy = (0, 0, level_of(0.5)), (0, 0, level_of(3))
    cells = np.array([light] * 20_000 + [heavy] * 1000, tile_kernels.CELL)
    settings = Training(sample_floor=0.25, unseen_weight=0, alpha=1)
    visits = run_tile(model, cells, settings, np.zeros(kernels.SEEN_REGIONS, np.int64))[1]
    assert visits == pytest.approx(20_000 * 0.05 / 0.25 + 1000, rel=0.04)


def test_tiles_hold_each_admitted_cell_once_shuffled_and_either_way_round():
    rng = np.random.default_rng(0)
    keys = np.unique(pair_keys(*rng.integers(400, size=(2, 30_000))))
    cells = Cells(keys, rng.integers(0, 60, len(keys)))
    row_of = np.where(np.arange(400) % 10, np.arange(400), -1).astype(np.int32)
    pairs = tiles.to_pairs(cells, row_of, unit=2, seed=5)
    assert np.mean(pairs["first"] > pairs["second"]) == pytest.approx(0.5, abs=0.02)

    portions, weights = [some.view for some in np.array_split(pairs, 111)], weights_of(Training())
    tiled = tiles.Tiles(portions, np.zeros(400, bool), 8, weights, rng, Workers(2))
    tile = np.repeat(np.arange(128), np.diff(tiled.starts))
    first = tiled.cells["row"].astype(int) * 8 + tile // 8
    second = tiled.cells["column"].astype(int) * 8 + tile % 8
    found = pair_keys(first, second)
    kept = cells.part((cells.majors % 10 > 0) & (cells.minors % 10 > 0) & (cells.values > 0))
    levels = tiled.cells["level"][np.argsort(found)]
    assert (np.sort(found) == kept.keys).all()
    np.testing.assert_allclose(tile_kernels.LOG_COUNTS[levels], np.log(kept.values / 2), atol=5e-4)
    np.testing.assert_allclose(weights[levels], np.minimum(1, kept.values / 20) ** 0.75, 4e-4)
    assert np.mean(np.diff(found) > 0) == pytest.approx(0.5, abs=0.02)


def test_the_running_mean_moves_each_row_by_its_share_of_new_training():
    model, workers = random_model(5, np.random.default_rng(0)), Workers(1)
    slots, column = model.slots(np.arange(ROWS)), model.layout.width + BIAS_SUM
    model.words[slots, column] = 10
    model.blend(workers, least=1.0, gain=0.0)
    old = model.means.vectors.copy()
    model.words[:, :5] += 1
    fresh = np.arange(ROWS) / 10
    model.words[slots, column] += fresh
    model.blend(workers, least=0.0, gain=6.0)
    shares = np.minimum(1, 6 * fresh / (9 + fresh))
    np.testing.assert_allclose(model.means.vectors, old + shares[:, None], atol=1e-5)
    assert (model.means.vectors[0] == old[0]).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e5])
@pytest.mark.parametrize("side", ["words", "contexts"])
@pytest.mark.parametrize("is_bias", [False, True])
def test_a_value_that_has_run_away_is_refused(value, side, is_bias):
    model = random_model(5, np.random.default_rng(0))
    getattr(model, side)[model.slots(7), model.layout.width + BIAS if is_bias else 4] = value
    with pytest.raises(DivergedError):
        model.blend(Workers(1), least=1.0, gain=0.0)


def test_phrases_learn_from_words_and_leave_them_as_they_are():
    rng, is_phrase = np.random.default_rng(0), np.arange(ROWS) >= 40
    first, second = np.nonzero((is_phrase[:, None] != is_phrase) & (rng.random((ROWS, ROWS)) < 0.2))
    pairs = as_pairs([0, *first, 2], [1, *second, 3], np.full(len(first) + 2, 5.0))
    model, seen = random_model(9, rng), seen_table(pairs)
    before = model.get_rows(slice(0, ROWS))
    load = tiles.Tiles([pairs.view], is_phrase, 8, weights_of(Training()), rng, Workers(1))
    step = tiles.make_step(Training(), model.dim, 1.0, 0)
    assert load.train(model, seen, step, with_phrases=True).cells == 2 + 2 * len(first)
    changed = (model.get_rows(slice(0, ROWS)) != before)[:, [0, 9 + kernels.SCALARS]]
    assert changed[is_phrase].all()
    assert np.flatnonzero(changed[~is_phrase].any(axis=1)).tolist() == [0, 1, 2, 3]


def test_any_number_of_threads_gives_the_same_parameters():
    def trained(threads):
        rng, settings = np.random.default_rng(0), Training()
        model = random_model(8, rng)
        # A few tiles are far larger than the rest, so that threads end at different times.
        rows = (ROWS * rng.random((2, 200_000)) ** 8).astype(int)
        pairs = as_pairs(*rows, rng.integers(1, 200, 200_000))
        with closing(Workers(threads)) as workers:
            how = np.zeros(ROWS, bool), model.layout.groups, weights_of(settings), rng, workers
            step = tiles.make_step(settings, model.dim, 1.0, 0)
            loaded = tiles.Tiles([lambda: pairs], *how)
            for _ in range(4):
                loaded.train(model, seen_table(pairs), step, False)
        return model.words.tobytes() + model.contexts.tobytes()

    assert trained(5) == trained(2) == trained(1)
