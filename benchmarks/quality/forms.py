"""GTrans v2 against post-LN, pre-LN and Admin with the same layers, and the paper's form by the size of its groups.

A run whose scores are in the store is not trained again without --again.
"""

from dataclasses import dataclass, replace
from statistics import mean, stdev

from scipy.stats import ttest_ind

from ..store import Store
from .experiments import DEEP, SEEDS, Experiment, Scores, open_store

_COMMON = """Every model has rotary positions, SwiGLU and normalised queries and keys. They train under Muon, on batches
    of 2,048 tokens, with a rate that rises for 200 updates and falls to 0. NLL is in bits, BLEU is on the test set, and
    training time is processor time."""
_SEEDS = """Each model has its best rate by validation BLEU. A score with ± is the mean and standard deviation of three
    seeds, and p is against GTrans v2, by Welch's t-test."""
TABLES = {
    "forms": f"""Multi30k de-en, test 2016, at width 128/256 in bfloat16. GTrans v2 has fewer updates, so that it takes
        no more time than any other. {_COMMON} {_SEEDS}""",
    "forms-deep": f"Multi30k de-en, test 2016, at width 64/128 in fp32. {_COMMON} {_SEEDS}",
    "forms-news": f"""Global Voices English to Catalan (Softcatalà, CC BY), at 4 + 4 layers in fp32, with one seed. The
        budget is under two epochs, so it shows which model learns faster, not which ends higher. {_COMMON}""",
    "forms-groups": f"""The paper's form at 12 + 12 layers of width 64/128 on Multi30k de-en, with the same size of
        group in both stacks, at a rate of 5e-3, with one seed. {_COMMON}""",
    "forms-rates": "The learning rates that were tried for GTrans v2 and its baselines, with the first seed.",
}
SHARED = "--rotary-positions --swiglu --qk-norm --warmup-updates 200 --validate-interval 1000 --save-interval 1000"


@dataclass(frozen=True)
class Form:
    name: str
    title: str
    flags: str
    rates: tuple[str, ...]  # tried with the first seed
    updates: int = 1000
    is_news: bool = False
    seed_count: int = len(SEEDS)

    def at(self, rate: str, seed: int = 1) -> Experiment:
        return Experiment(f"{self.name}-{rate}", f"{self.flags} {SHARED} --lr {rate}", self.is_news, self.updates, seed)

    def validation_bleu(self, store: Store, rate: str) -> float:
        return self.at(rate).scores(store)["valid"]["BLEU"]

    def seeds(self, store: Store) -> list[Scores]:
        """Returns each seed's scores at the rate that is best on the validation set."""
        best = max(self.rates, key=lambda rate: self.validation_bleu(store, rate))
        return [self.at(best, seed).scores(store) for seed in SEEDS[: self.seed_count]]

    def deep(self, *rates: str, seed_count: int = len(SEEDS)) -> "Form":
        return Form(f"deep-{self.name}", self.title, f"{self.flags} {DEEP}", rates, 500, seed_count=seed_count)

    def in_bf16(self) -> "Form":
        return replace(self, flags=f"{self.flags} --bf16")

    def on_news(self, *rates: str) -> "Form":
        return replace(self, name=f"news-{self.name}", rates=rates, updates=1000, is_news=True, seed_count=1)


def in_groups_of(size: int) -> Form:
    flags = f"--arch gtrans_tiny --encoder-group-layers {size} --decoder-group-layers {size}"
    return Form(f"groups-{size}", str(size), flags, ()).deep("5e-3", seed_count=1)


POST_LN = Form("post", "post-LN", "--arch admin_tiny --residual post", ("5e-3", "1e-2"))
PRE_LN = Form("pre", "pre-LN", "--arch admin_tiny --residual pre", ("1e-2", "2e-2", "4e-2"))
ADMIN = Form("admin", "Admin", "--arch admin_tiny --admin-init analytic", ("5e-3", "1e-2", "2e-2"))
V2 = Form("v2", "GTrans v2", "--arch gtrans_v2_tiny", ("1e-2", "2e-2", "4e-2"), updates=940)
FORMS = {  # by the heading of their table
    "4L-4L": [form.in_bf16() for form in (POST_LN, PRE_LN, ADMIN, V2)],
    "12L-12L": [
        POST_LN.deep("2e-3", seed_count=1),
        PRE_LN.deep("1e-2", "2e-2", "4e-2"),
        ADMIN.deep("1e-2", seed_count=1),
        V2.deep("2e-2", "4e-2"),
    ],
    "Global Voices": [PRE_LN.on_news("5e-3", "1e-2", "2e-2"), V2.on_news("2e-2")],
    "Layers in a group": [in_groups_of(size) for size in (1, 2, 3, 6, 12)],
}


def record_forms(store: Store, table: str, heading: str) -> None:
    """Where there are several seeds, p is against the last form."""

    def bleu(form: Form, split: str) -> list[float]:
        return [one[split]["BLEU"] for one in form.seeds(store)]

    forms = FORMS[heading]
    ours, rows = forms[-1], []
    for form in forms:
        each = form.seeds(store)
        seconds, nll = (mean(one[name] for one in each) for name in ("training seconds", "validation NLL"))
        row = [form.title, form.updates, round(seconds), f"{nll:.3f}"]
        for found in (bleu(form, "valid"), bleu(form, "test")):
            row.append(f"{mean(found):.2f}" + (f" ± {stdev(found):.2f}" if len(found) > 1 else ""))
        if form != ours and form.seed_count > 1:
            row.append(f"{ttest_ind(bleu(form, 'test'), bleu(ours, 'test'), equal_var=False).pvalue:.3f}")
        elif ours.seed_count > 1:
            row.append("")
        rows.append(row)
    header = [heading, "Updates", "Training, s", "Validation NLL", "Validation BLEU", "BLEU"]
    store.record(table, [*header, "p"] if ours.seed_count > 1 else header, rows)


def record_rates(store: Store) -> None:
    tuned = [(title, form) for title, forms in FORMS.items() for form in forms if len(form.rates) > 1]
    rates = sorted({rate for _, form in tuned for rate in form.rates}, key=float)
    rows = [
        [
            f"{title}, {form.title}",
            *(f"{form.validation_bleu(store, rate):.2f}" if rate in form.rates else "" for rate in rates),
        ]
        for title, form in tuned
    ]
    store.record("forms-rates", ["Validation BLEU, seed 1", *rates], rows)


def record_all(store: Store) -> None:
    for table, heading in zip(("forms", "forms-deep", "forms-news", "forms-groups"), FORMS, strict=True):
        record_forms(store, table, heading)
    record_rates(store)


def main() -> None:
    record_all(open_store(__file__, __doc__, TABLES))


if __name__ == "__main__":
    main()
