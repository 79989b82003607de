"""eval, drift and report: how good the vectors are, and how they changed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from glove_stream.analysis.drift import MIN_COUNT, measure_drift
from glove_stream.analysis.report import render
from glove_stream.cli import common
from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    SnapshotOption,
    TopOption,
    VersionArgument,
    VersionOption,
)
from glove_stream.cli.learning import learning_rows
from glove_stream.cli.periods import ByOption, ExamplesOption, WhereOption, dated_text
from glove_stream.evaluation import word_sets
from glove_stream.evaluation.ner import evaluate_ner
from glove_stream.evaluation.text_scores import score_classification, score_search
from glove_stream.evaluation.text_sets import read_labelled_pair, read_search_set
from glove_stream.evaluation.word_scores import ANALOGY_VOCABULARY, Evaluator, Result
from glove_stream.machine.durable import output_file
from glove_stream.snapshots import history, layout
from glove_stream.snapshots.mapped import has_phrases, tokenizer_of
from glove_stream.snapshots.reader import Snapshot, open_vectors

_REPORT_ROWS = 20


def evaluate(
    analogy: Annotated[list[Path] | None, typer.Option(help="Four words a line.")] = None,
    similarity: Annotated[list[Path] | None, typer.Option(help="Word, word, score.")] = None,
    ner: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="TRAIN TEST", help="Two CoNLL files.")
    ] = None,
    search: Annotated[list[Path] | None, typer.Option(help="A folder in BEIR's layout.")] = None,
    classify: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="TRAIN TEST", help="Two tables of text and label."),
    ] = None,
    analogy_words: Annotated[
        int, typer.Option(min=1, help="Analogies use this many of the most frequent words.")
    ] = ANALOGY_VOCABULARY,
    guess: Annotated[
        bool, typer.Option("--guess", help="Guess unknown words' vectors, except in analogies.")
    ] = False,
    as_json: JsonOption = False,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Score a snapshot. With no set named, use the config's, and its own labels and pairs."""
    if not (analogy or similarity or ner or search or classify or source):
        loaded = common.settings(config)
        analogy = list(map(loaded.locate, loaded.evaluation.analogy))
        similarity = list(map(loaded.locate, loaded.evaluation.similarity))
        search = list(map(loaded.locate, loaded.evaluation.search))
    snapshot = common.snapshot_of(config, version, source)
    learned = {part: snapshot.manifest.get(part) for part in ("labels", "pairs")}
    has_sets = analogy or similarity or ner or search or classify
    if not (has_sets or any(learned.values())):
        raise typer.BadParameter(
            "name a set: --search, --classify, --analogy, --similarity or --ner"
        )
    evaluator = Evaluator(
        *(snapshot.words, snapshot.vectors, snapshot.counts),
        guess=snapshot.guess if guess else None,
        has_phrases=has_phrases(snapshot),
        normalize=tokenizer_of(snapshot).normalize,
    )
    results: dict[str, Any] = {
        "version": snapshot.version,
        **learned,
        "analogy": [
            {"file": str(file), **evaluator.analogy(word_sets.read_analogies(file), analogy_words)}
            for file in analogy or []
        ],
        "similarity": [
            {"file": str(file), **evaluator.similarity(word_sets.read_similarities(file))}
            for file in similarity or []
        ],
        "ner": evaluate_ner(evaluator, *map(word_sets.read_conll, ner)) if ner else None,
        "search": [_search_scores(snapshot, folder) for folder in search or []],
        "classify": classify
        and score_classification(snapshot.encode, *read_labelled_pair(*classify)),
    }
    if as_json:
        common.print_json(results)
    else:
        common.print_table(learning_rows(**learned))
        if has_sets:
            common.print_table([("", "score", "coverage"), *_score_rows(results)], right=(1, 2))


def _search_scores(snapshot: Snapshot, folder: Path) -> dict[str, Any]:
    from glove_stream.evaluation.ranking_scores import score_ranking

    by_vectors = score_search(snapshot.encode, task := read_search_set(folder))
    return {"file": str(folder), **by_vectors, "ranking": score_ranking(snapshot, task)}


def _score_rows(results: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for result in results["analogy"]:
        yield _score_row(f"analogy accuracy, {Path(result['file']).name}", result)
        for kind in ("semantic", "syntactic"):
            if result[kind]["total"]:
                yield _score_row(f"  {kind}", result[kind])
        for name, section in result["sections"].items():
            yield _score_row(f"    {name}", section)
    for result in results["similarity"]:
        yield _score_row(f"similarity (Spearman), {Path(result['file']).name}", result)
    for result in results["search"]:
        yield _score_row(f"search nDCG@10, {Path(result['file']).absolute().name}", result)
        yield "  recall@100", f"{result['recall']:.1f}", ""
        yield "  nDCG@10 as search ranks, with subwords", f"{result['ranking']['score']:.1f}", ""
        yield "  its recall@100", f"{result['ranking']['recall']:.1f}", ""
    if classified := results["classify"]:
        yield _score_row("accuracy with all labels", classified)
        yield "accuracy with 5 labels a class", f"{classified['score_with_5_labels']:.1f}", ""
    if ner := results["ner"]:
        yield _score_row("entity F1 with the vectors", ner)
        yield "entity F1 without them", f"{ner['score_without_vectors']:.1f}", ""


def _score_row(label: str, result: Result) -> tuple[str, str, str]:
    score, covered, total = result["score"], result["covered"], result["total"]
    coverage = f"{covered:,} of {total:,} ({covered / total:4.0%})"
    return label, "-" if score is None else f"{score:.1f}", coverage


def drift(
    old: VersionArgument,
    new: VersionArgument,
    top: TopOption = 40,
    min_count: Annotated[
        int, typer.Option(min=0, help="Leave out words rarer than this in either version.")
    ] = MIN_COUNT,
    as_json: JsonOption = False,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Rank the words that moved between two versions, and list the new ones."""
    before, after = (common.snapshot_of(config, version, source) for version in (old, new))
    found = measure_drift(before, after, top, min_count)
    if as_json:
        common.print_json(found)
        return
    print(f"Of {found.compared:,} words, these moved most for their frequency:")
    rows = [
        (
            *(mover.word, f"{mover.score:.1f}", f"{mover.cosine:.3f}"),
            f"{mover.old_count:,} -> {mover.new_count:,}",
            *(", ".join(mover.old_neighbours), ", ".join(mover.new_neighbours)),
        )
        for mover in found.movers
    ]
    heading = ("word", "score", "cosine", "count", "neighbours before", "neighbours now")
    common.print_table([heading, *rows], right=(1, 2, 3))
    print(f"\nNew words: {found.new_word_count:,}")
    common.print_table(
        ((each.word, f"{each.count:,}", ", ".join(each.neighbours)) for each in found.new_words),
        right=(1,),
    )


def report(
    out: Annotated[Path, typer.Argument(help="The page to write, or - for stdout.")],
    since: Annotated[
        int | None, typer.Option(min=1, help="Compare with this version. Default: the oldest.")
    ] = None,
    timeline: Annotated[list[str] | None, typer.Option(help="Add this word's timeline.")] = None,
    by: ByOption = "month",
    compare: Annotated[
        tuple[str, str] | None, typer.Option(metavar="OLD NEW", help="Add two periods or groups.")
    ] = None,
    where: WhereOption = None,
    examples: ExamplesOption = 0,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Write one self-contained HTML page on cost, scores, growth and the top movers."""
    snapshot = common.snapshot_of(config, version, source)
    root = common.snapshots_root(config, source)
    entries = [entry for entry in history.read(root) if entry["version"] < snapshot.version]
    entries.append(snapshot.manifest)
    kept = set(layout.list_versions(root)) - {snapshot.version}
    comparable = [e["version"] for e in entries if e["space"] == snapshot.space]
    since = since or min(kept.intersection(comparable), default=None)
    moved = (
        measure_drift(open_vectors(root, since, verify=True), snapshot, _REPORT_ROWS)
        if since
        else None
    )
    timelines, changes = {}, None
    if timeline or compare:  # only these need the store
        from glove_stream.analysis import comparison
        from glove_stream.analysis.selection import read_selection
        from glove_stream.analysis.timeline import timeline as trace

        words = [common.spelled_as_in(snapshot, word) for word in timeline or []]
        with dated_text(config, snapshot) as text:
            text.selector.require_text(chosen := read_selection("..", where or ()))
            timelines = trace(text, words, by, chosen) if words else {}
            if compare:
                old, new = (read_selection(side, where or ()) for side in compare)
                changes = comparison.compare(text, old, new, _REPORT_ROWS, examples)
    page = render(snapshot, entries, moved, timelines, changes, where or [])
    with output_file(out) as file:
        file.write(page.encode())
