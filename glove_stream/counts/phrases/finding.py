"""Searching all of the stored text for phrases, and counting those that are found."""

from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.phrases.known import MOST_WORDS, NO_PHRASES
from glove_stream.counts.phrases.search import PhraseSearch
from glove_stream.machine.tracking import Tracker


def find_phrases(counts: CountsEditor, min_count: int, most_rows: int, tracker: Tracker) -> None:
    """The search only reads. The pairs of what it finds are then counted as a backlog."""
    leads, companies = NO_PHRASES.records, None
    for size in range(2, MOST_WORDS + 1):
        if 0 < most_rows <= len(counts.rows):
            break
        tracker.report("finding phrases", (size - 2) / (MOST_WORDS - 1))
        with counts.database.reading() as txn:
            search = PhraseSearch(counts.store, counts.rows, txn, size, min_count, companies)
            found = search.run(leads)
        leads, companies = found.leads, search.companies
        if len(found.records):
            with counts.batch(min_count, most_rows) as batch:
                batch.words.add_phrases(found.records, found.uses)
            counts.count_backlog()
    counts.totals.searched_churn = counts.totals.token_churn
    counts.save_header()
