"""The sets under `[evaluation]`, on which each version is scored."""

from collections.abc import Callable

from glove_stream.config import Config
from glove_stream.evaluation import word_sets
from glove_stream.evaluation.text_scores import score_search
from glove_stream.evaluation.text_sets import read_search_set
from glove_stream.evaluation.word_scores import Evaluator, Result
from glove_stream.snapshots.encoding.encoder import encoder_of
from glove_stream.snapshots.files import Contents
from glove_stream.storage.header import Header


class EvaluationSets:
    def __init__(self, config: Config) -> None:
        sets, locate = config.evaluation, config.locate
        self._analogies = {name: word_sets.read_analogies(locate(name)) for name in sets.analogy}
        self._pairs = {name: word_sets.read_similarities(locate(name)) for name in sets.similarity}
        self._searches = {name: read_search_set(locate(name)) for name in sets.search}

    def __bool__(self) -> bool:
        return bool(self._analogies or self._pairs or self._searches)

    def scores(
        self, contents: Contents, header: Header, beat: Callable[[], None]
    ) -> dict[str, Result]:
        """The scores, by each set's name in the config."""
        scores: dict[str, Result] = {}
        if self._analogies or self._pairs:
            given = contents.words, contents.vectors, contents.counts
            has_phrases, normalize = (
                bool(header.totals.phrases),
                header.settings.tokenizer.normalize,
            )
            evaluator = Evaluator(*given, beat, has_phrases=has_phrases, normalize=normalize)
            for name, questions in self._analogies.items():
                scores[name] = evaluator.analogy(questions)
                del scores[name]["sections"]
            scores |= {name: evaluator.similarity(pairs) for name, pairs in self._pairs.items()}
        if self._searches and contents.text:
            encoder = encoder_of(contents.words, contents.text, header.settings.tokenizer, beat)
            scores |= {name: score_search(encoder, task) for name, task in self._searches.items()}
        return scores
