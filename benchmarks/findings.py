"""Whether `compare` reports only what is there, and the quality of phrases and companions."""

import gzip
import json
import random

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table
from glove_stream.analysis.ratios import top_companions
from tests.harness.site import Site

SHUFFLES, BASKETS = 10, 1500
LISTS = ("changed", "rising", "falling")


class Benchmark:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.table = data, scratch, Table()

    def speeches(self, first, last):
        files = (self.data / "corpus-dated" / f"{year}.jsonl.gz" for year in range(first, last + 1))
        return [
            json.loads(line) for f in files for line in gzip.decompress(f.read_bytes()).splitlines()
        ]

    def trained(self, name, records, tags=(), **counts):
        settings = {
            "input": {"date_field": "date", "tags": tags},
            "training": {"text_vectors": False},
        }
        site = Site(self.scratch / name, counts=counts, **settings)
        site.write("all.jsonl", "\n".join(map(json.dumps, records)))
        site.run("run", "--once")
        return site

    def chance(self):
        """Each deal is a tag, so that one store serves for all."""
        records, rng = self.speeches(2015, 2021), random.Random(0)
        deals = [f"deal{number}" for number in range(SHUFFLES)]
        records.append({"date": "2020-01-01", "text": "zork " * 500})
        for number, distribute in enumerate(deals):  # every other deal is uneven
            for record in records:
                record[distribute] = int(rng.random() < (0.5, 0.2)[number % 2])
        site = self.trained("dealt", records, deals)
        found = [
            site.json("compare", f"{distribute}=0", f"{distribute}=1", "--top", 999)
            for distribute in deals
        ]
        words = [[each["word"] for name in LISTS for each in one[name]] for one in found]
        self.table.note("Findings in each random deal", list(map(len, words)))
        self.table.note(
            "Deals that find one document's word", sum("zork" in each for each in words)
        )

    def periods(self):
        for phrases in (False, True):
            site = self.trained(f"all-{phrases}", self.speeches(1946, 2022), phrases=phrases)
            found = site.json("compare", "2006..2011", "2020..2021", "--top", 9999)
            for word in ("pandemic", "paris", "covid", "paris agreement")[: 3 + phrases]:
                lists = {name: [each["word"] for each in found[name]] for name in LISTS}
                ranks = [
                    f"{n}: {w.index(word) + 1} of {len(w)}" for n, w in lists.items() if word in w
                ]
                self.table.note(
                    f'"{word}", with phrases = {phrases}', "; ".join(ranks) or "not listed"
                )

    def groups(self):
        records = self.speeches(1990, 2022)
        first, second = pd.Series(each["country"] for each in records).value_counts().index[:2]
        by_tag = self.trained("tagged", records, ["country"])
        years = {first: 1901, second: 1902}
        redated = [each | {"date": f"{years.get(each['country'], 1903)}-01-01"} for each in records]
        found = (
            by_tag.json("compare", f"country={first}", f"country={second}"),
            self.trained("redated", redated).json("compare", 1901, 1902),
        )
        is_same = all(found[0][name] == found[1][name] for name in (*LISTS, "noise_floor"))
        sizes = [len(found[0][name]) for name in LISTS]
        self.table.note(
            f"{first} and {second} as tags give what periods do", f"{is_same}; {sizes} rows"
        )

    def phrases(self):
        site = self.trained("phrases", self.speeches(2015, 2021), phrases=True)
        found = [each["phrase"] for each in site.json("phrases", "--top", 50)]
        edged = [p for p in found if {p.split()[0], p.split()[-1]} & ENGLISH_STOP_WORDS]
        self.table.note("The 50 most frequent phrases", ", ".join(found))
        self.table.note("Those with a stop word at an edge", f"{len(edged)}: {', '.join(edged)}")

    def companions(self):
        files = sorted((self.data / "items" / "online-retail").iterdir())
        lines = pd.concat(pd.read_csv(file, dtype=str) for file in files)
        lines = lines[lines["CustomerID"].notna() & ~lines["InvoiceNo"].str.startswith("C")]
        is_early = pd.to_datetime(lines["InvoiceDate"]) < "2011-11-01"
        settings = {"fields": ["StockCode"], "group_by": "InvoiceNo"}
        site = Site(self.scratch / "shop", input=settings, tokens={"lowercase": False})
        site.configure(counts={"weighting": "flat"}, training={"dim": 4, "epochs": 1})
        site.write("early.csv", lines[is_early].to_csv())
        site.run("run", "--once")
        later = lines[~is_early & lines["StockCode"].isin(lines["StockCode"][is_early])]
        baskets = [list(b) for b in later.groupby("InvoiceNo")["StockCode"].unique() if len(b) > 1]
        rng, hits = random.Random(0), []
        with site.store() as (store, txn):
            for basket in rng.sample(baskets, min(BASKETS, len(baskets))):
                hidden, *rest = rng.sample(basket, len(basket))
                found = (top_companions(store, txn, rest, 10, way) for way in (False, True))
                hits.append([hidden in [each.word for each in some] for some in found])
        measured = "{:.1%}; by count {:.1%}".format(*np.mean(hits, axis=0))
        self.table.note("A basket's hidden item is among the top 10", measured)


PARTS = ("chance", "periods", "groups", "phrases", "companions")

if __name__ == "__main__":
    run_parts(Benchmark, parser_for(__doc__, PARTS, "corpus-dated/ and items/").parse_args())
