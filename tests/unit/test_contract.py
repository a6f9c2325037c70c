"""Runs the contract on every architecture. Registering one in the package is enough to put it here."""

import copy
from argparse import Namespace
from functools import cache
from hashlib import sha256

import pytest
import torch
from fairseq.models import ARCH_MODEL_REGISTRY
from support.building import TASK, build, make_batch, needs_gpu
from torch.testing import assert_close

from gtrans_plugin.contract.cases import config_of, family_of, flag_changes, shrunk, small, train
from gtrans_plugin.contract.checks import CHECKS, devices, flag_takes_effect
from gtrans_plugin.models.transformer import TransformerCore
from gtrans_plugin.models.transformer_config import TransformerConfig

pytestmark = pytest.mark.slow

ARCHITECTURES = [name for name, cls in ARCH_MODEL_REGISTRY.items() if cls.__module__.startswith("gtrans_plugin")]
FAMILIES = {ARCH_MODEL_REGISTRY[name]: name for name in reversed(ARCHITECTURES)}

VARIANTS = [
    "gtrans_tiny --group-mix logit --residual pre --decoder-embed-dim 16",
    "gtrans_tiny --residual admin --encoder-group-type dense --decoder-group-type sparse --share-all-embeddings",
    "gtrans_tiny --decoder-group-type sparse --fade-in 1000",
    "gtrans_tiny --encoder-group-type none --decoder-group-type channels --word-shortcut --value-fusion",
    "admin_tiny --residual pre --rotary-positions --swiglu --qk-norm --decoder-embed-dim 16 --interleaved-decoder",
    "gtrans_tiny --share-all-embeddings --source-fusion lexical --ssru-decoder --residual admin",
    "gtrans_v2_tiny --share-all-embeddings --source-fusion copy --ssru-decoder",
    "imported_t5 --gated-ffn --head-dim 12 --untied-output --output-bias --source-prefix w1 --target-prefix <s>",
    "bytenet_tiny --block multiplicative --unfold-a 1 --share-all-embeddings --embed-ngrams 3 --ngram-rows 50",
    "bytenet_tiny --recurrent decoder",
    "bytenet_tiny --recurrent both --unfold-b 2 --column-step 1.3",
    "gru_encdec_tiny --gru-cell torch --share-all-embeddings",
]
IN_TEST_IMPORT = ("source_prefix", "target_prefix", "language_symbols", "published", "output_bias", "distance_reach")
CLOSE = {"atol": 1e-4, "rtol": 1e-4}

# Most presets differ only in size, so they shrink to the same model. The first of them stands for all.
EVERY_CASE = ARCHITECTURES + VARIANTS
SETTINGS = {case: repr(config_of(shrunk(case))) for case in EVERY_CASE}
FIRST_WITH = {settings: case for case, settings in reversed(SETTINGS.items())}
CASES = [case for case in EVERY_CASE if FIRST_WITH[SETTINGS[case]] == case]
TRANSFORMERS = [case for case in CASES if issubclass(family_of(case), TransformerCore)]


@pytest.fixture(scope="session")
def trained(once):
    """Gives a case's trained model. All of pytest's workers share one training of each."""

    @cache
    def load(case):
        name = f"contract-{sha256(SETTINGS[case].encode()).hexdigest()[:12]}"
        model = build(small(case))
        model.load_state_dict(torch.load(once(name, lambda path: torch.save(train(case).state_dict(), path))))
        return model

    return lambda case: load(FIRST_WITH[SETTINGS[case]])


def pytest_generate_tests(metafunc):
    """Runs a test that has a `device` on the CPU, and on a GPU if there is one or `-m cuda` asks for the list."""
    if "device" in metafunc.fixturenames:
        is_for_gpu = torch.cuda.is_available() or metafunc.config.option.markexpr == "cuda"
        metafunc.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)] if is_for_gpu else ["cpu"])


@pytest.mark.parametrize(
    ("case", "check"),
    [
        (case, name)
        for name, check in CHECKS.items()
        for case in (EVERY_CASE if name == "saving" else CASES)
        if check.applies(case)
    ],
)
def test_the_contract(trained, case, check, device):
    model = copy.deepcopy(trained(case)).to(device)
    torch.manual_seed(0)  # the same, whether or not this test had to train it
    CHECKS[check].run(case, model)


# A loss sees only the groups' features and the way to mix them, so three models stand for all under the second one.
@pytest.mark.parametrize("case", ["gtrans_tiny", "gtrans_tiny --group-mix logit", "gru_encdec_tiny"])
def test_the_mixture_loss_makes_no_tensor_on_the_wrong_device(case):
    devices(case, None, group_loss="mixture")


def flag_cases():
    """Those that need a file are in test_pretrained.py and test_bart.py, and test_counted_embeddings.py has one."""
    for architecture in FAMILIES.values():
        in_admin = TransformerConfig.facts().keys() - {"activation_fn"} if architecture.startswith("imported") else ()
        for case, name, value in flag_changes(architecture, [*IN_TEST_IMPORT, *in_admin]):
            yield pytest.param(case, name, value, id=f"{architecture}-{name}-{value}")


@pytest.mark.parametrize(("case", "name", "value"), list(flag_cases()))
def test_every_flag_takes_effect_and_survives_the_checkpoint(case, name, value):
    flag_takes_effect(case, name, value)


@pytest.mark.parametrize("case", TRANSFORMERS)
@pytest.mark.parametrize(("early_stop", "nbest", "max_length"), [(False, 4, 12), (True, 2, 3)])
def test_the_onnx_graph_finds_the_torch_searchs_hypotheses(trained, case, early_stop, nbest, max_length):
    runtime = pytest.importorskip("onnxruntime")
    from gtrans_plugin.export.onnx.folder import Search, onnx_model

    model = copy.deepcopy(trained(case))
    torch.manual_seed(0)
    batch = make_batch(24)
    generator = TASK.build_generator([model], Namespace(beam=4, max_len_b=max_length, lenpen=0.7))
    generator.stop_after = nbest if early_stop else None
    expected = generator.generate([model], batch)

    search = Search(model, [2], {"beam": 4, "lenpen": 0.7, "max_length": max_length}, 1023, early_stop)
    session = runtime.InferenceSession(onnx_model(search, {}).SerializeToString())
    inputs = {"source": batch["net_input"]["src_tokens"], "nbest": torch.tensor([nbest])}
    tokens, scores = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    found = [[path[: path.index(2) + 1] for path in paths] for paths in tokens.tolist()]
    assert found == [[one["tokens"].tolist() for one in best[:nbest]] for best in expected]
    assert_close(
        torch.tensor(scores), torch.tensor([[one["score"] for one in best[:nbest]] for best in expected]), **CLOSE
    )
